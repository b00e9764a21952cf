"""Tiny BLIP-2, OpenCLIP and DINOv2 checkpoints in the real formats, written without any download."""

import json
import string

import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from tokenizers import ByteLevelBPETokenizer

WORDS = "a red blue green black white cotton dress shirt bag shoes with and"
QUERIES = 3
_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}


def _opt():
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(
        [WORDS], min_frequency=1, special_tokens=["<s>", "<pad>", "</s>", "<unk>"], show_progress=False
    )
    model = json.loads(pieces.to_str())["model"]
    tokenizer = hf.GPT2Tokenizer(
        vocab=model["vocab"],
        merges=[tuple(pair) for pair in model["merges"]],
        **dict.fromkeys(["bos_token", "eos_token", "unk_token"], "</s>"),
        pad_token="<pad>",
        add_bos_token=True,
    )
    sizes = {"hidden_size": 16, "ffn_dim": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    return tokenizer, {"model_type": "opt", "eos_token_id": model["vocab"]["Ċ"], **sizes}


def _t5():
    pieces = ["<pad>", "</s>", "<unk>", "▁", *(f"▁{word}" for word in WORDS.split()), *string.ascii_lowercase]
    tokenizer = hf.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    flan = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    return tokenizer, {"model_type": "t5", "bos_token_id": 1, "decoder_start_token_id": 0, **sizes, **flan}


def edit_json(path, change):
    value = json.loads(path.read_text())
    change(value)
    path.write_text(json.dumps(value))


def edit_tensors(path, change):
    tensors = {key: value.clone() for key, value in load_file(path).items()}
    change(tensors)
    save_file(tensors, path, {"format": "pt"})


@torch.no_grad()
def _enliven(model):
    """Weights large enough that captions differ from image to image."""
    for weight in model.parameters():
        if weight.ndim > 1:
            weight.normal_(std=1.5 * weight[0].numel() ** -0.5)
    return model


def _as_flan(folder, prefix, config):
    """Flan-T5 has an output layer of its own, which transformers reads but does not write."""

    def untie(tensors):
        table = next(value for key, value in tensors.items() if key.endswith("shared.weight"))
        tensors[f"{prefix}lm_head.weight"] = torch.randn_like(table) / 2
        tensors[f"{prefix}lm_head.weight"][1] *= 2

    edit_tensors(folder / "model.safetensors", untie)
    edit_json(folder / "config.json", lambda stored: config(stored).update(tie_word_embeddings=False))


def write_blip2(folder, kind="opt"):
    """A Blip2ForConditionalGeneration with its processor. `kind` is opt or t5."""
    torch.manual_seed(0)
    tokenizer, text = {"opt": _opt, "t5": _t5}[kind]()
    images = hf.BlipImageProcessor(size={"height": 16, "width": 16})
    hf.Blip2Processor(images, tokenizer, num_query_tokens=QUERIES).save_pretrained(folder)
    config = hf.Blip2Config(
        vision_config={"image_size": 16, "patch_size": 8, **_SIZES},
        qformer_config={"encoder_hidden_size": 16, **_SIZES},
        text_config={"vocab_size": len(tokenizer) + 4, **text},
        num_query_tokens=QUERIES,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    _enliven(hf.Blip2ForConditionalGeneration(config)).save_pretrained(folder)
    if kind == "t5":
        _as_flan(folder, "language_model.", lambda stored: stored["text_config"])
    return folder


def write_t5(folder, flan=True):
    """A Flan-T5, or an original T5, which ties its output layer and scales its last state."""
    torch.manual_seed(0)
    tokenizer, text = _t5()
    tokenizer.save_pretrained(folder)
    text |= {} if flan else {"feed_forward_proj": "relu", "tie_word_embeddings": True}
    config = hf.AutoConfig.for_model(vocab_size=len(tokenizer), **text)
    _enliven(hf.T5ForConditionalGeneration(config)).save_pretrained(folder)
    if flan:
        _as_flan(folder, "", lambda stored: stored)
    return folder


def write_dinov2(folder):
    """A vision tower for the compact BLIP-2 and the small embedder."""
    torch.manual_seed(0)
    config = hf.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    _enliven(hf.Dinov2Model(config)).save_pretrained(folder)
    colours = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
    (folder / "preprocessor_config.json").write_text(json.dumps(colours))
    return folder


def write_clip(folder):
    """An OpenCLIP model as the hub keeps one. Its config does not ask for QuickGELU."""
    import open_clip

    torch.manual_seed(0)
    config = {
        "embed_dim": 8,
        "vision_cfg": {"image_size": 16, "patch_size": 8, "layers": 1, "width": 16, "head_width": 8},
        "text_cfg": {"context_length": 16, "vocab_size": 49408, "layers": 1, "width": 8, "heads": 2},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    return folder
