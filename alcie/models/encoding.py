"""A catalogue's images as a frozen model's features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL.Image import Image
from torch import Tensor

from alcie.base.errors import AlcieError
from alcie.data.images import inspect, open_image, open_reduced
from alcie.models.captioner import Captioner, Inputs
from alcie.models.devices import Device
from alcie.models.features import Features

BATCH = 16
"""Images go through a tower this many at a time, padded if need be, so that an image's features do not depend on
the company it was in, nor therefore on what the cache already held."""
_DECODERS = 8
"""The most threads that decode, each of which holds a whole photograph."""


def _ahead(load: Callable[[Any], Any], sources: Sequence[Any], batch: int) -> Iterator[list[Any]]:
    """Batches of what `load` makes. Threads prepare the next while the caller works on this one."""
    first = load(sources[0])  # On the caller's thread, since it may load a model or set a tokenizer up.
    with ThreadPoolExecutor(min(_DECODERS, torch.get_num_threads())) as threads:
        coming: Iterable[Any] = chain([first], threads.map(load, sources[1:batch]))
        for start in range(batch, len(sources) + batch, batch):
            ready, coming = list(coming), threads.map(load, sources[start : start + batch])
            yield ready


def encode_images(
    sources: Sequence[Any],
    preprocess: Callable[[Sequence[Image]], Tensor],
    encode: Callable[[Tensor], Tensor],
    device: Device,
    batch: int = BATCH,
    opener: Callable[[Any], Image] = open_image,
) -> np.ndarray:
    """One row of features an image."""
    parts = []
    # One at a time, since a photograph is far larger than its pixels for the tower.
    for pixels in map(torch.cat, _ahead(lambda source: preprocess([opener(source)]), sources, batch)):
        padded = torch.cat([pixels, pixels.new_zeros(batch - len(pixels), *pixels.shape[1:])])
        with torch.no_grad(), device.autocast():
            features = encode(padded.to(device.name))[: len(pixels)]
        if features.is_floating_point():
            if device.kind == "cuda" and device.half:  # A last normalisation gives float32, twice the cache.
                features = features.to(device.half)
            features = features.half() if device.precision == "fp16" else features.float()
        parts.append(features.cpu().numpy())
    return np.concatenate(parts)


def encode_few(
    sources: Sequence[Any], model: Any, encode: Callable[[Tensor], Tensor], device: Device
) -> np.ndarray:
    """The same by a captioner or a tower, of images that are in no cache. A few are not padded."""
    opener = partial(open_reduced, side=model.least_side)
    return encode_images(sources, model.preprocess, encode, device, min(BATCH, len(sources)), opener)


def image_features(
    table: pd.DataFrame,
    key: str,
    preprocess: Callable[[Sequence[Image]], Tensor],
    encode: Callable[[Tensor], Tensor],
    device: Device,
    cache: Path | None,
    least_side: int = 0,
) -> Features:
    """The features of a table's images, by row. With `least_side`, JPEGs are decoded at as little as that."""
    locators, digests = table["image"].tolist(), table["digest"].tolist()

    def opener(row: int) -> Image:
        # Hours may have passed in a queue since the digest was taken.
        if cache and digests[row] not in (inspect(locators[row]).digest, Path(locators[row]).name):
            raise AlcieError(f"The image {locators[row]} has changed since the study started")
        return open_reduced(locators[row], least_side)

    def compute(rows: np.ndarray) -> np.ndarray:
        return encode_images(rows.tolist(), preprocess, encode, device, opener=opener)

    reduced = f" reduced to {least_side}" if least_side else ""
    return Features(digests, f"{key} {device.kind} {device.precision}{reduced}", compute, cache)


def captioner_features(
    table: pd.DataFrame, captioner: Captioner, device: Device, cache: Path | None
) -> Features | None:
    """Those that a captioner takes, unless it takes the images themselves."""
    if (key := captioner.feature_key) is None:
        return None
    return image_features(
        table, key, captioner.preprocess, captioner.encode, device, cache, captioner.least_side
    )


def as_input(features: np.ndarray, device: Device) -> Tensor:
    """Stored features as a model takes them."""
    tensor = torch.from_numpy(features).to(device.name, non_blocking=True)
    return tensor.float() if tensor.is_floating_point() else tensor


def open_inputs(locators: Sequence[str], captioner: Captioner, device: Device) -> Inputs:
    """Images as a captioner takes them, with no cache."""
    if captioner.feature_key is not None:
        return as_input(encode_few(locators, captioner, captioner.encode, device), device)
    [images] = _ahead(open_image, locators, len(locators))
    return image_inputs(images, captioner, device)


@torch.no_grad()
def image_inputs(images: Sequence[Image], captioner: Captioner, device: Device) -> Inputs:
    """A few open images as a captioner takes them."""
    inputs = captioner.preprocess(images)
    if captioner.feature_key is not None:
        with device.autocast():
            return captioner.encode(inputs.to(device.name))
    if isinstance(inputs, Tensor):
        return inputs.to(device.name, non_blocking=True)
    return {
        key: part.to(device.name, non_blocking=True) if isinstance(part, Tensor) else part
        for key, part in inputs.items()
    }
