"""Models that embed images and texts in one space, such as CLIP and SigLIP, through OpenCLIP or transformers."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

from alcie.base.errors import AlcieError
from alcie.base.files import read_json
from alcie.config.models import Embedder
from alcie.models.hub import loading, locate, revision
from alcie.models.towers import Tower, load_part, load_strictly


class Clip(Tower):
    """CLIP's two encoders."""

    def __init__(self, model: Any, transform: Any, tokenizer: Any, key: str) -> None:
        super().__init__(model, lambda images: torch.stack([transform(image) for image in images]), key)
        self.tokenizer = tokenizer

    def forward(self, pixels: Tensor) -> Tensor:
        """[images, 1, width]: the embedding stands where a tower has its class token."""
        return self.model.encode_image(pixels)[:, None]

    def embed_texts(self, ids: Tensor) -> Tensor:
        """[captions, width]."""
        return self.model.encode_text(ids)


class TransformersClip(Clip):
    """The same, in transformers' format."""

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model.get_image_features(pixel_values=pixels).pooler_output[:, None]

    def embed_texts(self, ids: Tensor) -> Tensor:
        return self.model.get_text_features(input_ids=ids).pooler_output


def clip_settings(name: str) -> Embedder:
    """The embedder that reads a model, by the format of its files."""
    theirs = (locate(name) / "open_clip_config.json").is_file()
    return Embedder(kind="openclip" if theirs else "transformers", clip=name)


def clip_key(settings: Embedder) -> str:
    """Names the weights and preprocessing."""
    return f"{settings.kind} {revision(settings.clip)}"


def text_key(settings: Embedder) -> str:
    """Names the weights, and how texts are prepared for them."""
    return clip_key(settings) + (" cased as configured" if settings.kind == "transformers" else "")


def needs_quick_gelu(name: str) -> bool:
    """Whether OpenCLIP lists these hub weights as trained with QuickGELU, as OpenAI's were.

    With plain GELU they load without complaint and give other embeddings.
    """
    import open_clip

    listed = (open_clip.get_pretrained_cfg(*entry) for entry in open_clip.list_pretrained())
    return any(entry.get("quick_gelu") and entry.get("hf_hub", "").strip("/") == name for entry in listed)


def _from_transformers(name: str, key: str) -> Clip:
    model = load_strictly(transformers.AutoModel, name)
    if not (hasattr(model, "get_image_features") and hasattr(model, "get_text_features")):
        raise AlcieError(f"The model '{name}' does not embed both images and texts, as CLIP and SigLIP do")
    images = load_part(transformers.AutoImageProcessor, name)
    # From tokenizer.json, since SigLIP's own class needs sentencepiece.
    tokenizer = load_part(transformers.PreTrainedTokenizerFast, name)
    length = model.config.text_config.max_position_embeddings
    lower = tokenizer.init_kwargs.get(
        "do_lower_case"
    )  # SigLIP 2 asks for it, and its tokenizer.json does not do it.

    def tokenize(captions: Sequence[str]) -> Tensor:
        # SigLIP reads its last position, and was trained on unmasked padding of this length.
        options = {"padding": "max_length", "max_length": length, "truncation": True, "return_tensors": "pt"}
        return tokenizer([text.lower() if lower else text for text in captions], **options).input_ids

    return TransformersClip(
        model, lambda image: images(image, return_tensors="pt").pixel_values[0], tokenize, key
    )


def load_clip(settings: Embedder) -> Clip:
    """Load strictly. OpenCLIP's other constructors would go on with random weights if the folder had none."""
    if settings.kind == "transformers":
        return _from_transformers(settings.clip, clip_key(settings))
    import open_clip

    if (locate(settings.clip) / "config.json").is_file() and clip_settings(settings.clip).kind != "openclip":
        raise AlcieError(
            f"The model '{settings.clip}' is in transformers' format. Set embedder.kind=transformers"
        )
    description = locate(settings.clip) / "open_clip_config.json"
    if description.is_file() and "trust_remote_code" in str(
        read_json(description)
    ):  # OpenCLIP 3 passes it on.
        raise AlcieError(f"The model '{settings.clip}' asks to run its own code, which is never done")
    source, quick = f"local-dir:{locate(settings.clip)}", needs_quick_gelu(settings.clip)
    with loading(settings.clip):
        model, transform = open_clip.create_model_from_pretrained(source, force_quick_gelu=quick)
        tokenizer = open_clip.get_tokenizer(source)
    return Clip(model, transform, tokenizer, clip_key(settings))
