"""Models that embed images and texts in one space, such as CLIP and SigLIP, through OpenCLIP or transformers."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

from alcie.base.errors import AlcieError
from alcie.base.files import read_json
from alcie.config.models import Embedder, TowerPrecision
from alcie.models.hub import loading, locate, revision
from alcie.models.int8 import quantise
from alcie.models.packing import keyed, pack
from alcie.models.towers import Tower, load_part, load_strictly

_REDUCED = 512
"""Pixels a side that a JPEG keeps in int8: at least what a tower takes."""


class Clip(Tower):
    """CLIP's two encoders."""

    _at_once: int | None = None

    def __init__(self, model: Any, transform: Any, tokenizer: Any, key: str) -> None:
        super().__init__(model, lambda images: torch.stack([transform(image) for image in images]), key)
        self.tokenizer = tokenizer

    def forward(self, pixels: Tensor) -> Tensor:
        """[images, 1, width]: the embedding stands where a tower has its class token."""
        parts = pixels.split(self._at_once) if self._at_once and pixels.is_cpu else [pixels]
        return torch.cat([self._embed_images(part) for part in parts])[:, None]

    def _embed_images(self, pixels: Tensor) -> Tensor:
        return self.model.encode_image(pixels)

    def _image_encoder(self) -> Any:
        return self.model.visual

    def to_int8(self) -> None:
        """Embed images in less time, and a little less exactly. Texts stay as they are."""
        quantise(self._image_encoder())
        self._at_once = (
            2  # What is left to do is mostly reading memory, so it should fit the processor's cache.
        )

    def embed_texts(self, ids: Tensor) -> Tensor:
        """[captions, width]."""
        return self.model.encode_text(ids)


class TransformersClip(Clip):
    """The same, in transformers' format."""

    def _embed_images(self, pixels: Tensor) -> Tensor:
        return self.model.get_image_features(pixel_values=pixels).pooler_output

    def _image_encoder(self) -> Any:
        return self.model.vision_model

    def embed_texts(self, ids: Tensor) -> Tensor:
        return self.model.get_text_features(input_ids=ids).pooler_output


def clip_settings(name: str, precision: TowerPrecision = "fp32") -> Embedder:
    """The embedder that reads a model, by the format of its files."""
    theirs = (locate(name) / "open_clip_config.json").is_file()
    return Embedder(kind="openclip" if theirs else "transformers", clip=name, precision=precision)


def clip_key(settings: Embedder) -> str:
    """Names the weights, preprocessing and arithmetic behind an image's embedding."""
    return keyed(f"{settings.kind} {revision(settings.clip)} {settings.precision}")


def least_side(settings: Embedder) -> int:
    """How small a JPEG may be decoded. In float32 not at all, since its embedding would change."""
    return _REDUCED if settings.precision == "int8" else 0


def text_key(settings: Embedder) -> str:
    """Names the weights, and how texts are prepared for them."""
    cased = " cased as configured" if settings.kind == "transformers" else ""
    return keyed(f"{settings.kind} {revision(settings.clip)}{cased}")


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


def _from_openclip(settings: Embedder) -> Clip:
    """OpenCLIP's other constructors would go on with random weights if the folder had none."""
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


def load_clip(settings: Embedder) -> Clip:
    """Load strictly."""
    theirs = settings.kind == "transformers"
    clip = _from_transformers(settings.clip, clip_key(settings)) if theirs else _from_openclip(settings)
    clip.least_side = least_side(settings)
    if settings.precision == "int8":
        clip.to_int8()
    pack(clip, copy=False)
    return clip
