"""OpenCLIP as an embedder."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from alcie.config import Embedder
from alcie.errors import AlcieError
from alcie.models.hub import locate, revision
from alcie.models.towers import Tower


class Clip(Tower):
    """CLIP's two encoders."""

    def __init__(self, model: Any, transform: Any, tokenizer: Any, key: str) -> None:
        super().__init__(model, lambda images: torch.stack([transform(image) for image in images]), key)
        self.tokenizer = tokenizer

    def forward(self, pixels: Tensor) -> Tensor:
        """[images, 1, width]: the embedding stands where a tower has its class token."""
        return self.model.encode_image(pixels)[:, None]

    def embed_texts(self, captions: list[str], device: str) -> Tensor:
        """[captions, width]."""
        return self.model.encode_text(self.tokenizer(captions).to(device))


def clip_key(settings: Embedder) -> str:
    """Names the weights and preprocessing."""
    return f"openclip {revision(settings.clip)}"


def load_clip(settings: Embedder) -> Clip:
    """Load strictly. OpenCLIP would go on with random weights if the folder had none."""
    import open_clip

    folder: Path = locate(settings.clip)
    name = f"local-dir:{folder}"
    try:
        model, transform = open_clip.create_model_from_pretrained(name)
        return Clip(model, transform, open_clip.get_tokenizer(name), clip_key(settings))
    except (RuntimeError, OSError, ValueError) as error:
        raise AlcieError(
            f"The OpenCLIP model '{settings.clip}' cannot be loaded: {' '.join(str(error).split()):.400}"
        ) from error
