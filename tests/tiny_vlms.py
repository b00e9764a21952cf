"""Tiny vision-language checkpoints in the real formats, written without any download."""

import json
import string

import torch
import transformers as hf
from tiny_checkpoints import _SIZES, WORDS, _enliven, write_blip2
from tokenizers import ByteLevelBPETokenizer

_LLAMA = {**_SIZES, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
_VISION = {"image_size": 16, "patch_size": 4, **_SIZES}
_SQUARE = {"height": 16, "width": 16}
_PARTS = "{% for part in message.content %}{{ 'IMAGE' if part.type == 'image' else part.text }}{% endfor %}"


def _template(start, turn, image, asking):
    turns = "{% for message in messages %}" + turn.replace("PARTS", _PARTS.replace("IMAGE", image))
    return start + turns + "{% endfor %}{% if add_generation_prompt %}" + asking + "{% endif %}"


def _bytes(special, kind=hf.GPT2Tokenizer, **named):
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator([f" {WORDS}"], min_frequency=1, special_tokens=special, show_progress=False)
    model = json.loads(pieces.to_str())["model"]
    tokenizer = kind(vocab=model["vocab"], merges=list(map(tuple, model["merges"])), **named)
    tokenizer.add_tokens(special, special_tokens=True)
    return tokenizer


def _pieces(kind, special, **named):
    """SentencePiece's letters, with bytes to fall back on, as Llama and Gemma have."""
    pieces = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *string.ascii_letters, "▁a"]
    return kind(vocab={piece: at for at, piece in enumerate(pieces)}, merges=[("▁", "a")], **named)


def _bert():
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    pieces = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[DEC]", *WORDS.split(), *letters])
    return hf.BertTokenizer(vocab={piece: at for at, piece in enumerate(pieces)})


def _smolvlm():
    end, start, pad = "<end_of_utterance>", "<|im_start|>", "<|im_end|>"
    special = ["<|endoftext|>", start, pad, "<global-img>", "<fake_token_around_image>", "<image>", end]
    tokenizer = _bytes(special, bos_token=start, eos_token=end, pad_token=pad)
    turn = (
        "{{ message.role | capitalize }}:{{ ' ' if message.role == 'assistant' else '' }}PARTS" + end + "\n"
    )
    images = hf.Idefics3ImageProcessor(size={"longest_edge": 32}, max_image_size={"longest_edge": 16})
    processor = hf.Idefics3Processor(images, tokenizer, 4, _template(start, turn, "<image>", "Assistant:"))
    text = {"model_type": "llama", "vocab_size": len(tokenizer), "pad_token_id": 2, **_LLAMA}
    config = hf.Idefics3Config(
        vision_config=_VISION, text_config=text, scale_factor=2, image_token_id=5, pad_token_id=2
    )
    return processor, config


def _smolvlm2():
    first, config = _smolvlm()
    tokenizer = first.tokenizer
    images = hf.SmolVLMImageProcessor(size={"longest_edge": 32}, max_image_size={"longest_edge": 16})
    processor = hf.SmolVLMProcessor(images, tokenizer, hf.SmolVLMVideoProcessor(), 4, first.chat_template)
    text = config.text_config.to_dict()
    return processor, hf.SmolVLMConfig(
        vision_config=_VISION, text_config=text, scale_factor=2, image_token_id=5, pad_token_id=2
    )


def _llava():
    special = ["<unk>", "<s>", "</s>", "<image>", "<pad>"]
    named = {"pad_token": "<pad>", "extra_special_tokens": {"image_token": "<image>"}}
    tokenizer = _pieces(hf.LlamaTokenizer, special, add_bos_token=True, **named)
    images = hf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=_SQUARE)
    template = _template("", "{{ message.role | upper }}: PARTS ", "<image>\\n", "ASSISTANT:")
    processor = hf.LlavaProcessor(images, tokenizer, 4, "default", template, num_additional_image_tokens=1)
    config = hf.LlavaConfig(
        vision_config={"model_type": "clip_vision_model", **_VISION},
        text_config={"model_type": "llama", "vocab_size": len(tokenizer), **_LLAMA},
        image_token_index=3,
    )
    return processor, config


def _qwen():
    marks = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", *marks]
    tokenizer = _bytes(special, hf.Qwen2Tokenizer, eos_token="<|im_end|>")
    shape = {"patch_size": 4, "size": {"shortest_edge": 64, "longest_edge": 1024}}
    turn, image = "<|im_start|>{{ message.role }}\nPARTS<|im_end|>\n", marks[0] + marks[2] + marks[1]
    processor = hf.Qwen2_5_VLProcessor(
        hf.Qwen2VLImageProcessor(**shape),
        tokenizer,
        hf.Qwen2VLVideoProcessor(**shape),
        _template("", turn, image, "<|im_start|>assistant\n"),
    )
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
    vision = {"depth": 2, "hidden_size": 16, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 16}
    config = hf.Qwen2_5_VLConfig(
        vision_config={**vision, "patch_size": 4, "window_size": 16, "fullatt_block_indexes": [1]},
        text_config={
            "vocab_size": len(tokenizer),
            "num_key_value_heads": 1,
            "rope_parameters": rope,
            **_SIZES,
        },
        vision_start_token_id=3,
        vision_end_token_id=4,
        image_token_id=5,
        video_token_id=6,
    )
    return processor, config


def _paligemma():
    tokenizer = _pieces(hf.GemmaTokenizer, ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "\n"])
    written = len(tokenizer)
    processor = hf.PaliGemmaProcessor(hf.SiglipImageProcessor(size=_SQUARE, image_seq_length=16), tokenizer)
    config = hf.PaliGemmaConfig(
        vision_config={"model_type": "siglip_vision_model", "vision_use_head": False, **_VISION},
        text_config={"model_type": "gemma", "vocab_size": len(tokenizer), **_LLAMA},
        image_token_index=written,
        projection_dim=16,
        hidden_size=16,
    )
    return processor, config


def _blip():
    tokenizer = _bert()
    text = {"vocab_size": len(tokenizer), "encoder_hidden_size": 16, "bos_token_id": 4, "sep_token_id": 3}
    config = hf.BlipConfig(vision_config=_VISION, text_config={**text, **_SIZES})
    return hf.BlipProcessor(hf.BlipImageProcessor(size=_SQUARE), tokenizer), config


def _git():
    tokenizer, images = _bert(), hf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=_SQUARE)
    config = hf.GitConfig(
        vision_config=_VISION, vocab_size=len(tokenizer), bos_token_id=2, eos_token_id=3, **_SIZES
    )
    return hf.GitProcessor(images, tokenizer), config


_MAKERS = {
    "smolvlm": _smolvlm,
    "smolvlm2": _smolvlm2,
    "llava": _llava,
    "qwen": _qwen,
    "paligemma": _paligemma,
    "blip": _blip,
    "git": _git,
}
ARCHITECTURES = [*_MAKERS, "blip2_opt", "blip2_t5"]


def write_vlm(folder, architecture):
    """One of `ARCHITECTURES`, with its processor."""
    if architecture.startswith("blip2"):
        return write_blip2(folder, architecture.partition("_")[2])
    torch.manual_seed(0)
    processor, config = _MAKERS[architecture]()
    processor.save_pretrained(folder)
    _enliven(hf.AutoModelForImageTextToText.from_config(config)).save_pretrained(folder)
    return folder


def write_siglip(folder):
    """A SiglipModel, whose tokenizer pads with its end token."""
    torch.manual_seed(0)
    pieces = ["<pad>", "</s>", "<unk>", "▁", *(f"▁{word}" for word in WORDS.split())]
    tokenizer = hf.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0, pad_token="</s>")
    tokenizer.save_pretrained(folder)
    hf.SiglipImageProcessor(size=_SQUARE).save_pretrained(folder)
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": 12, **_SIZES}
    _enliven(hf.SiglipModel(hf.SiglipConfig(text_config=text, vision_config=_VISION))).save_pretrained(folder)
    return folder
