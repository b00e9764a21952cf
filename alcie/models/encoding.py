"""A catalogue's images as a frozen model's features."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL.Image import Image
from torch import Tensor

from alcie.base.errors import AlcieError
from alcie.data.images import inspect, open_image
from alcie.models.captioner import Captioner, Inputs
from alcie.models.devices import Device
from alcie.models.features import Features

BATCH = 16
"""Images go through a tower this many at a time, padded if need be, so that an image's features do not depend on
the company it was in, nor therefore on what the cache already held."""


def encode_images(
    locators: Sequence[str],
    preprocess: Callable[[Sequence[Image]], Tensor],
    encode: Callable[[Tensor], Tensor],
    device: Device,
    batch: int = BATCH,
) -> np.ndarray:
    """One row of features an image."""
    parts = []
    for start in range(0, len(locators), batch):
        # One at a time, since a photograph is far larger than its pixels for the tower.
        pixels = torch.cat([preprocess([open_image(locator)]) for locator in locators[start : start + batch]])
        padded = torch.cat([pixels, pixels.new_zeros(batch - len(pixels), *pixels.shape[1:])])
        with torch.no_grad(), device.autocast():
            features = encode(padded.to(device.name))[: len(pixels)]
        if features.is_floating_point():
            features = features.half() if device.precision == "fp16" else features.float()
        parts.append(features.cpu().numpy())
    return np.concatenate(parts)


def image_features(
    table: pd.DataFrame,
    key: str,
    preprocess: Callable[[Sequence[Image]], Tensor],
    encode: Callable[[Tensor], Tensor],
    device: Device,
    cache: Path | None,
) -> Features:
    """The features of a table's images, by row."""
    locators, digests = table["image"].tolist(), table["digest"].tolist()

    def compute(rows: np.ndarray) -> np.ndarray:
        for row in rows if cache else ():  # Hours may have passed in a queue since the digest was taken.
            if digests[row] not in (inspect(locators[row]).digest, Path(locators[row]).name):
                raise AlcieError(f"The image {locators[row]} has changed since the study started")
        return encode_images([locators[row] for row in rows], preprocess, encode, device)

    return Features(digests, f"{key} {device.kind} {device.precision}", compute, cache)


def as_input(features: np.ndarray, device: Device) -> Tensor:
    """Stored features as a model takes them."""
    tensor = torch.from_numpy(features).to(device.name)
    return tensor.float() if tensor.is_floating_point() else tensor


def open_inputs(locators: Sequence[str], captioner: Captioner, device: Device) -> Inputs:
    """Images as a captioner takes them, with no cache."""
    if captioner.feature_key is not None:
        size = min(BATCH, len(locators))
        return as_input(encode_images(locators, captioner.preprocess, captioner.encode, device, size), device)
    return image_inputs([open_image(locator) for locator in locators], captioner, device)


@torch.no_grad()
def image_inputs(images: Sequence[Image], captioner: Captioner, device: Device) -> Inputs:
    """A few open images as a captioner takes them."""
    inputs = captioner.preprocess(images)
    if captioner.feature_key is not None:
        with device.autocast():
            return captioner.encode(inputs.to(device.name))
    if isinstance(inputs, Tensor):
        return inputs.to(device.name)
    return {key: part.to(device.name) if isinstance(part, Tensor) else part for key, part in inputs.items()}
