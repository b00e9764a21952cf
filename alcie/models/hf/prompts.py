"""How an architecture is asked for a caption, and how its answer begins and ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from alcie.base.errors import AlcieError

REQUEST = "Write a short caption for this image."
_ANSWER = "ALCIE0ANSWER"


@dataclass(frozen=True)
class Prompt:
    """The text around a caption."""

    text: str
    """What the processor is given with each image."""
    end: int
    """The token that closes a caption."""
    lead: str = ""
    """What stands between the prompt and a caption: a space, or nothing."""
    anchor: str = ""
    """A caption is tokenised as it would be after this text, the last of the prompt."""
    special_tokens: bool = True
    """Whether the tokenizer adds its own, which a chat template may have written already."""

    def encode(self, tokenizer: Any, captions: Sequence[str]) -> list[list[int]]:
        """The captions' ids, with no end token. A caption that spells out "<image>" or "</s>" is text."""

        def encode(texts: list[str]) -> list[list[int]]:
            return tokenizer(texts, add_special_tokens=False, split_special_tokens=True).input_ids

        texts = [self.lead + " ".join(caption.split()) for caption in captions]
        before, *anchored = encode([self.anchor, *(self.anchor + text for text in texts)])
        return [
            ids[len(before) :] if ids[: len(before)] == before else encode([text])[0]
            for ids, text in zip(anchored, texts, strict=True)
        ]


def _chat(processor: Any, request: str) -> Prompt:
    tokenizer = processor.tokenizer
    question = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": request}]}
    answer = {"role": "assistant", "content": [{"type": "text", "text": _ANSWER}]}
    text = processor.apply_chat_template([question], add_generation_prompt=True, tokenize=False)
    before, _, after = processor.apply_chat_template([question, answer], tokenize=False).partition(_ANSWER)
    closing = tokenizer.encode(after.strip(), add_special_tokens=False)
    ends = [token for token in closing if token in tokenizer.added_tokens_decoder]
    return Prompt(
        text,
        end=ends[0] if ends else tokenizer.eos_token_id,
        lead=" " if before.endswith(" ") and not text.endswith(" ") else "",
        anchor=text[-1],
        special_tokens=not (tokenizer.bos_token and text.startswith(tokenizer.bos_token)),
    )


def request_of(processor: Any, config: Any, request: str | None) -> str:
    """The instruction that was given, or else the usual one."""
    if request is not None:
        return request
    if getattr(processor, "chat_template", None):
        return REQUEST
    return "caption en" if config.model_type == "paligemma" else ""


def make_prompt(processor: Any, config: Any, request: str | None) -> Prompt:
    """The prompt that carries `request`, by the checkpoint's chat template or else its architecture's custom."""
    tokenizer, kind, text = processor.tokenizer, config.model_type, request_of(processor, config, request)
    image = str(getattr(processor, "image_token", ""))
    if image and image in text:
        raise AlcieError(f"The prompt must not hold {image}: the image is put in for you")
    if getattr(processor, "chat_template", None):
        return _chat(processor, text)
    if kind == "paligemma":
        return Prompt(image + text, tokenizer.eos_token_id)
    language = config.get_text_config().model_type
    if language == "opt":  # BLIP-2's OPT ends a caption with a line break, and starts one with </s>.
        end = tokenizer.encode("\n", add_special_tokens=False)[-1]
    else:  # BLIP and GIT have BERT's tokenizer.
        end = tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
    placed = kind in ("blip-2", "instructblip")  # Their processors put the image in themselves.
    return Prompt(text if placed else image + text, end, lead=" " if text and language != "t5" else "")
