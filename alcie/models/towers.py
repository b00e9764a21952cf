"""Pretrained transformers: strict loading, and frozen vision towers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from PIL.Image import Image, Resampling
from torch import Tensor, nn

from alcie.base.errors import AlcieError
from alcie.base.files import read_json
from alcie.models.hub import loading, locate, refuse_mismatch, revision
from alcie.models.packing import keyed, pack


def load_part(loader: Any, name: str, **options: Any) -> Any:
    """`loader.from_pretrained`, which runs no code that came with the files unless `options` say so."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = locate(name)
    with loading(name):
        return loader.from_pretrained(folder, **{"trust_remote_code": False} | options)


def load_tokenizer(name: str) -> Any:
    """A model's tokenizer."""
    return check_tokenizer(load_part(transformers.AutoTokenizer, name), name)


def check_tokenizer(tokenizer: Any, name: str) -> Any:
    """Where a tokenizer's files are missing, transformers makes up one that knows no text."""
    if "a" not in tokenizer.decode(tokenizer.encode("a"), skip_special_tokens=True):
        raise AlcieError(f"The model '{name}' lacks its tokenizer's files")
    return tokenizer


def load_strictly(loader: Any, name: str, dtype: torch.dtype = torch.float32, **options: Any) -> Any:
    """Load a checkpoint, and refuse one whose keys are not the model's."""
    model, found = load_part(
        loader, name, dtype=dtype, output_loading_info=True, ignore_mismatched_sizes=True, **options
    )
    misshapen = [key for key, *_ in found["mismatched_keys"]]
    refuse_mismatch(name, found["missing_keys"], found["unexpected_keys"], misshapen)
    return model


class Tower(nn.Module):
    """A frozen vision transformer with its preprocessing."""

    least_side = 0
    """As a captioner's."""

    def __init__(self, model: nn.Module, preprocess: Callable[[Sequence[Image]], Tensor], key: str) -> None:
        super().__init__()
        self.model = model.requires_grad_(False).eval()
        self.preprocess = preprocess
        self.key = key

    def forward(self, pixels: Tensor) -> Tensor:
        """Pixels to [images, 1 + patches, width]; the class token comes first."""
        return self.model(pixel_values=pixels).last_hidden_state


class SiglipTower(Tower):
    """SigLIP has no class token, so its pooled embedding stands in that place."""

    def forward(self, pixels: Tensor) -> Tensor:
        seen = self.model(pixel_values=pixels, interpolate_pos_encoding=True)
        return torch.cat([seen.pooler_output[:, None], seen.last_hidden_state], dim=1)


def tower_key(name: str, size: tuple[int, int]) -> str:
    """Names the weights, preprocessing and kind of product of `small_tower`."""
    return keyed(f"tower {revision(name)} bicubic {size[0]}x{size[1]}")


def small_tower(name: str, size: tuple[int, int]) -> Tower:
    """A tower that takes any image size, such as DINOv2 or SigLIP. Images are resized whole, with no crop."""
    model = load_strictly(transformers.AutoModel, name)
    description = locate(name) / "preprocessor_config.json"
    if not description.is_file():
        raise AlcieError(f"The vision model '{name}' has no {description.name}")
    mean, std = (
        torch.tensor(read_json(description)[key]).view(3, 1, 1) for key in ("image_mean", "image_std")
    )

    def preprocess(images: Sequence[Image]) -> Tensor:
        resized = np.stack([np.asarray(image.resize(size[::-1], Resampling.BICUBIC)) for image in images])
        return (torch.from_numpy(resized).permute(0, 3, 1, 2) / 255 - mean) / std

    pack(model.requires_grad_(False))
    if model.config.model_type == "siglip":
        return SiglipTower(model.vision_model, preprocess, tower_key(name, size))
    return Tower(model, preprocess, tower_key(name, size))
