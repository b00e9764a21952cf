"""Image and text embeddings for CLIPScore, each made once and shared through the feature cache."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from alcie.metrics.seam import Images
from alcie.models.clip import Clip, clip_key, clip_settings, load_clip, text_key
from alcie.models.devices import Device, choose_device
from alcie.models.embedders import unit
from alcie.models.encoding import image_features
from alcie.models.features import Features

_TEXTS = 8
"""Texts are embedded this many at a time, repeated if need be, so that none depends on its company."""


class JointEncoder:
    """Embeddings of length 1. The model is loaded only if the cache lacks something."""

    def __init__(self, model: str, cache: Path | None, device: str) -> None:
        self._settings, self._cache = clip_settings(model), cache
        self._key, self._device = clip_key(self._settings), Device(choose_device(device).name)
        self._texts: dict[str, np.ndarray] = {}
        self._images: dict[str, np.ndarray] = {}

    @cached_property
    def _model(self) -> Clip:
        return load_clip(self._settings).to(self._device.name)

    @torch.no_grad()
    def _embed(self, texts: list[str]) -> np.ndarray:
        ids, parts = self._model.tokenizer(texts).to(self._device.name), []
        for batch in ids.split(_TEXTS):
            parts.append(self._model.embed_texts(batch[torch.arange(_TEXTS) % len(batch)])[: len(batch)])
        return torch.cat(parts).float().cpu().numpy()

    def texts(self, texts: Sequence[str]) -> list[np.ndarray]:
        """One for each text."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._texts]:
            name = f"text {text_key(self._settings)} {self._device.kind}"
            features = Features(new, name, lambda rows: self._embed([new[row] for row in rows]), self._cache)
            features.fill(rows := np.arange(len(new)), "CLIPScore")
            self._texts.update(zip(new, unit(features[rows]), strict=True))
        return [self._texts[text] for text in texts]

    def images(self, images: Images) -> list[np.ndarray]:
        """One for each image."""
        table = pd.DataFrame({"image": images.locators, "digest": images.digests})
        if len(new := table[[digest not in self._images for digest in images.digests]]):
            features = image_features(
                new,
                self._key,
                lambda opened: self._model.preprocess(opened),
                lambda pixels: self._model(pixels),
                self._device,
                self._cache,
            )
            self._images.update(zip(new["digest"], unit(features[np.arange(len(new))][:, 0]), strict=True))
        return [self._images[digest] for digest in images.digests]
