"""OpenCLIP as an embedder."""

from typing import Any

import torch
from torch import Tensor

from alcie.models.hub import loading, locate, revision
from alcie.models.settings import Embedder
from alcie.models.towers import Tower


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


def clip_key(settings: Embedder) -> str:
    """Names the weights and preprocessing."""
    return f"openclip {revision(settings.clip)}"


def _needs_quick_gelu(name: str) -> bool:
    """Whether OpenCLIP lists these hub weights as trained with QuickGELU, as OpenAI's were.

    With plain GELU they load without complaint and give other embeddings.
    """
    import open_clip

    listed = (open_clip.get_pretrained_cfg(*entry) for entry in open_clip.list_pretrained())
    return any(entry.get("quick_gelu") and entry.get("hf_hub", "").strip("/") == name for entry in listed)


def load_clip(settings: Embedder) -> Clip:
    """Load strictly. OpenCLIP's other constructors would go on with random weights if the folder had none."""
    import open_clip

    source, quick = f"local-dir:{locate(settings.clip)}", _needs_quick_gelu(settings.clip)
    with loading(settings.clip):
        model, transform = open_clip.create_model_from_pretrained(source, force_quick_gelu=quick)
        tokenizer = open_clip.get_tokenizer(source)
    return Clip(model, transform, tokenizer, clip_key(settings))
