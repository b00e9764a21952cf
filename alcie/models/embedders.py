"""Joint image and text embeddings for selection, and the nearest-neighbour control."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers import AutoModel

from alcie.base.errors import AlcieError
from alcie.config.models import Embedder
from alcie.models.clip import clip_key, least_side, load_clip, text_key
from alcie.models.devices import Device
from alcie.models.encoding import encode_few, image_features
from alcie.models.fact_words import Facts, fact_vectors
from alcie.models.features import Features
from alcie.models.hub import revision
from alcie.models.packing import keyed, pack
from alcie.models.sentences import token_states
from alcie.models.towers import load_strictly, load_tokenizer, small_tower, tower_key

_TEXTS = 8


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1."""
    vectors = vectors.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def fuse(image: np.ndarray, text: np.ndarray) -> np.ndarray:
    """The mean of the image and text embeddings (4.4), each of length 1."""
    if image.shape != text.shape:
        raise AlcieError(f"embedder: images are {image.shape[1]} wide but texts {text.shape[1]}")
    return (unit(image) + unit(text)) / 2


def _by_length(tokens: Sequence[Sequence[int]], embed: Callable[[torch.Tensor], torch.Tensor]) -> np.ndarray:
    """Embed sequences of one length together, always `_TEXTS` at once, so that none depends on the others."""
    lengths = np.array([len(ids) for ids in tokens])
    vectors: dict[int, np.ndarray] = {}
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for at in np.split(alike, range(_TEXTS, len(alike), _TEXTS)):
            embedded = embed(torch.tensor([tokens[i] for i in np.resize(at, _TEXTS).tolist()]))
            vectors.update(zip(at, embedded.float().cpu().numpy(), strict=False))
    return np.stack([vectors[i] for i in range(len(tokens))])


class _Encoders:
    """An embedder's models, each loaded when it is first needed."""

    def __init__(self, settings: Embedder, device: str) -> None:
        self._settings, self._device = settings, device

    @cached_property
    def tower(self) -> Any:
        """The image encoder. CLIP's holds its text encoder too."""
        if self._settings.kind != "small":
            return load_clip(self._settings).to(self._device)
        return small_tower(self._settings.vision, self._settings.image_size).to(self._device)

    @cached_property
    def _text_model(self) -> tuple[Any, Any]:
        model = load_strictly(AutoModel, self._settings.text).to(self._device).eval()
        pack(model.requires_grad_(False))
        return model, load_tokenizer(self._settings.text)

    @torch.no_grad()
    def embed_texts(self, captions: list[str]) -> np.ndarray:
        """A row for each caption."""
        if self._settings.kind != "small":
            clip, device = self.tower, self._device
            return _by_length(clip.tokenizer(captions).tolist(), lambda ids: clip.embed_texts(ids.to(device)))
        model, tokenizer = self._text_model
        states = dict(token_states(model, tokenizer(captions, truncation=True).input_ids))
        return torch.stack([states[at].mean(0) for at in range(len(captions))]).cpu().numpy()


class Embeddings:
    """A table's embeddings, by row. A model is loaded only if the cache lacks something."""

    def __init__(self, settings: Embedder, table: pd.DataFrame, device: Device, cache: Path | None) -> None:
        if settings.kind == "small":
            image_key = tower_key(settings.vision, settings.image_size)
            reader = keyed(f"{revision(settings.text)} end to end")
        else:
            image_key, reader = clip_key(settings), text_key(settings)
        self._device, captions = Device(device.name), table["caption"].tolist()
        # The functions below do not refer to `self`, so the models are freed as soon as it is.
        self._encoders = encoders = _Encoders(settings, device.name)
        self.images = image_features(
            table,
            image_key,
            lambda images: encoders.tower.preprocess(images),
            lambda pixels: encoders.tower(pixels),
            self._device,
            cache,
            least_side(settings),
        )
        self.texts = Features(
            captions,
            f"text {reader} {device.kind}",
            lambda rows: encoders.embed_texts([captions[row] for row in rows]),
            cache,
        )
        self._fused: dict[int, np.ndarray] = {}

    def of_images(self, rows: np.ndarray) -> np.ndarray:
        """The class token of each image."""
        return np.concatenate([self.images[rows[at : at + 128]][:, 0] for at in range(0, len(rows), 128)])

    def of_others(self, images: Sequence[Any]) -> np.ndarray:
        """The same of images that are not in the table. Nothing is cached."""
        return self.encode(images)[:, 0]

    def encode(self, images: Sequence[Any]) -> np.ndarray:
        """All that the cache would hold of them."""
        tower = self._encoders.tower
        return encode_few(images, tower, tower, self._device)

    def prepare(self, rows: np.ndarray) -> None:
        """Hold one domain's embeddings in memory, since selection reads each of them once an epoch."""
        self.images.fill(rows, "image embeddings")
        self.texts.fill(rows, "text embeddings")
        texts = np.concatenate([self.texts[rows[at : at + 128]] for at in range(0, len(rows), 128)])
        self._fused = dict(zip(rows.tolist(), fuse(self.of_images(rows), texts), strict=True))

    def fused(self, rows: np.ndarray, domain: Callable[[], np.ndarray]) -> np.ndarray:
        """The joint embeddings of `rows`, which are among those that `domain` gives."""
        if not self._fused.keys() >= {*rows.tolist()}:
            self.prepare(domain())
        return np.stack([self._fused[row] for row in rows.tolist()])

    def nearest(
        self, queries: np.ndarray, candidates: np.ndarray, k: int, facts: Sequence[Facts]
    ) -> np.ndarray:
        """For each query row, the k closest candidate rows in order: by the cosine of images plus that of facts."""
        vectors = fact_vectors(stored := [facts[row] for row in candidates])
        known, words, found = unit(self.of_images(candidates)), vectors(stored), []
        for rows in np.split(queries, range(512, len(queries), 512)):
            likeness = unit(self.of_images(rows)) @ known.T
            likeness += (vectors([facts[row] for row in rows]) @ words.T).toarray()
            found.append(candidates[np.argsort(-likeness.round(5), kind="stable")[:, :k]])
        return np.concatenate(found)
