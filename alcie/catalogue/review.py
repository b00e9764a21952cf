"""Which captions a person should check, and why. The thresholds come from the run's validation images."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL.Image import Image

from alcie.base.bars import counted
from alcie.catalogue.doubts import Doubter
from alcie.catalogue.restored import Restored, opened
from alcie.data.facts import split_facts
from alcie.data.images import inspect
from alcie.data.splits import lots
from alcie.metrics.text import words
from alcie.models.captioner import Caption, Evidence
from alcie.models.embedders import Embeddings, unit
from alcie.models.encoding import as_input, captioner_features
from alcie.models.fact_words import Facts
from alcie.models.features import Features
from alcie.results.approved import read_approved
from alcie.results.held import stored_data

LOW = 0.2
"""A confidence is low if it would be among this share of the validation images' lowest."""
UNLIKE = 0.05
"""An image is unlike any domain if at most this share of the validation images are as far from the known ones."""
DECIMALS = 4
_RATED, _KNOWN = 256, 100
"""The most validation images that are captioned; the most images of each domain and split that are compared with."""
_BATCH = 32
_FLAT = 8
"""An image is blank if its levels, of 256, lie this close together."""


def is_blank(image: Image) -> bool:
    """Whether it has one colour all over."""
    levels = np.asarray(image.resize((64, 64))).reshape(-1, 3)
    return bool(np.ptp(levels, axis=0).max() <= _FLAT)


class Reviewer:
    """Judges a finished run's captions by the images that its folder holds. Test images play no part."""

    def __init__(self, model: Restored, folder: Path, cache: Path | None) -> None:
        self._model, self._folder, self._cache = model, folder, cache
        table = stored_data(folder)[0]
        trained = table[table["split"] == "train"]
        stated = (value for cell in set(trained["facts"]) for value in split_facts(cell).values())
        texts = {*trained["caption"], *read_approved(folder)["caption"], *stated}
        self._words = {word for text in texts for word in words(text)}
        table = table.query("split != 'test' and image != ''")
        table = table.iloc[lots(table["id"], 0).argsort()].groupby(["domain", "split"]).head(_KNOWN)
        self._table = table.reset_index(drop=True)
        self._validation = np.flatnonzero(self._table["split"] == "validation")
        self._embeddings = model.embeddings = Embeddings(
            model.settings.embedder, self._table, model.device, cache
        )
        self._features = captioner_features(self._table, model.captioner, model.device, cache)

    @cached_property
    def _known(self) -> np.ndarray:
        rows = np.arange(len(self._table))
        self._embeddings.images.fill(rows, "embeddings of the run's images")
        return unit(self._embeddings.of_images(rows))

    @cached_property
    def least_similarity(self) -> float:
        """From each validation image's likeness to the closest known image of another product."""
        rows, similar = self._validation, self._known[self._validation] @ self._known.T
        for column in ("product", "digest"):
            codes = pd.factorize(self._table[column])[0]
            similar[codes[rows, None] == codes] = -1
        return float(np.quantile(similar.max(1), UNLIKE, method="lower"))

    @cached_property
    def least_confidence(self) -> float:
        """From the validation images' captions, which are made once for these weights and this decoding."""
        model, rows = self._model, self._validation[:_RATED]
        digest = hashlib.sha256(f"{model.settings.parameters()} {model.decoding} {model.device}".encode())
        for path in sorted(self._folder.glob("m*.safetensors")):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        keys = self._table["digest"] + self._table["facts"].map(
            lambda cell: hashlib.sha256(cell.encode()).hexdigest()
        )
        rated = Features(keys, f"confidence {digest.hexdigest()}", self._rate, self._cache)
        if self._features:
            self._features.fill(rows, "features of the run's validation images")
        rated.fill(rows, "confidence on the run's validation images")
        return float(np.quantile(rated[rows], LOW, method="lower").round(DECIMALS))

    def _rate(self, rows: np.ndarray) -> np.ndarray:
        parts = np.split(rows, range(self._size, len(rows), self._size))
        return np.array([[own.confidence] for part in parts for _, own in self._rate_held(part)])

    @torch.no_grad()
    def _rate_held(self, rows: np.ndarray) -> list[tuple[Caption, Evidence]]:
        model, features = self._model, self._features
        facts = list(map(split_facts, self._table["facts"].iloc[rows]))
        knowing = model.captioner.knowing
        if features is None:
            batches = opened(self._table["image"].iloc[rows], len(rows))
            return model.each(batches, facts, lambda inputs, known, _: model.rate(knowing(inputs, known)))
        return model.method.route(
            model,
            len(rows),
            lambda: self._embeddings.of_images(rows),
            lambda at: model.rate(
                knowing(as_input(features[rows[at]], model.device), [facts[one] for one in at])
            ),
        )

    @property
    def _size(self) -> int:
        return min(_BATCH, self._model.decoding.batch_size)

    def _batches(self, images: Sequence[Any], title: str) -> Iterator[list[Image]]:
        return counted(opened(images, self._size), title, len(images))

    def unlike(self, embeddings: np.ndarray) -> np.ndarray:
        """Whether each image is far from all the known ones, by the embedder's vectors."""
        return (unit(embeddings) @ self._known.T).max(1) < self.least_similarity

    def doubter(self, claims: Iterable[str] = ()) -> Doubter:
        """What finds the reasons to doubt this run's captions."""
        return Doubter(self._words, self.least_confidence, claims)

    @property
    def _one_tower(self) -> bool:
        """Whether the captioner's features are the embedder's."""
        return bool(self._features and self._features.recipe == self._embeddings.images.recipe)

    def _cached(self, images: Sequence[Any]) -> Features | None:
        """Embeddings are small, so the cache keeps those of a table that will be learned, or captioned again."""
        many = len(images) >= _BATCH and all(type(one) is str for one in images)
        if not (self._cache and self._one_tower and many):
            return None
        digests, model = [inspect(one).digest for one in images], self._model
        table = pd.DataFrame({"image": images, "digest": digests}, dtype=object)
        if features := captioner_features(table, model.captioner, model.device, self._cache):
            features.fill(np.arange(len(table)), "images to embed")
        return features

    def _judge(
        self, inputs: Any, facts: list[Facts], images: list[Image]
    ) -> list[tuple[Caption, Evidence, bool]]:
        """Each image's caption, its confidence, and whether the image is unlike the known ones."""
        far = self.unlike(
            inputs[:, 0].cpu().numpy() if self._one_tower else self._embeddings.of_others(images)
        )
        cases = zip(self._model.rate(self._model.captioner.knowing(inputs, facts)), far, images, strict=True)
        return [(*rated, bool(unlike) or is_blank(image)) for rated, unlike, image in cases]

    def review(
        self,
        images: Sequence[Any],
        claims: Iterable[str] = (),
        facts: Sequence[Facts] | None = None,
        quiet: bool = False,
    ) -> pd.DataFrame:
        """A row an image: `caption`, `confidence`, `review` (empty where nothing was found) and `suggested`.

        A captioner that names the training images behind its captions adds `drew_on`.
        An approved caption has the confidence 1, and is not doubted. `quiet` shows no progress.
        """
        doubts, facts, rows = self.doubter(claims), facts or [{}] * len(images), []
        features = None if quiet else self._cached(images)
        batches = opened(images, self._size) if quiet else self._batches(images, "images to caption")
        judged = self._model.each(batches, facts, self._judge, features)
        for image, known, (caption, evidence, unlike) in zip(images, facts, judged, strict=True):
            if approved := self._model.approved.caption(image, known):
                rows.append((approved, 1.0, "", approved, ""))
            else:
                sure, text = round(evidence.confidence, DECIMALS), caption.text
                rows.append((text, sure, doubts(caption, sure, known, unlike), text, "; ".join(evidence.ids)))
        table = pd.DataFrame(rows, columns=["caption", "confidence", "review", "suggested", "drew_on"])
        return table if (table["drew_on"] != "").any() else table.drop(columns="drew_on")

    def domains(self, images: Sequence[Any]) -> list[str]:
        """The domain of the known image that each is most like."""
        batches = map(self._embeddings.of_others, self._batches(images, "images to give a domain"))
        closest = [row for own in batches for row in (unit(own) @ self._known.T).argmax(1)]
        return self._table["domain"].iloc[closest].tolist()
