"""A dataset as one captioner takes it, so that the loop can speak of rows alone."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from alcie.base.errors import AlcieError
from alcie.base.layout import UNLABELLED
from alcie.base.timing import timed
from alcie.config.runs import RunSettings
from alcie.data import Dataset, split_references
from alcie.data.facts import split_facts
from alcie.metrics.controls import CONSENSUS
from alcie.models.captioner import Captioner, Examples, Inputs
from alcie.models.devices import Device
from alcie.models.embedders import Embeddings
from alcie.models.encoding import as_input, captioner_features, open_inputs
from alcie.training import letters
from alcie.training.state import State


class Samples:
    """The inputs, tokens and embeddings of each row of a dataset.

    Under `labelling`, `dataset` has a training row's caption only once it is revealed. Until then the row's split is
    `UNLABELLED`, and the captioner has never met its text. Nor does it meet that of a held-out row.
    """

    def __init__(
        self,
        dataset: Dataset,
        captioner: Captioner,
        settings: RunSettings,
        device: Device,
        cache: Path | None,
    ) -> None:
        self.whole = self.dataset = dataset
        self._captioner, self._device, self._cache = captioner, device, cache
        self._settings, table = settings, dataset.table
        self.features = captioner_features(table, captioner, device, cache)
        self.facts = [split_facts(cell) for cell in table["facts"]]
        self.room = letters.room(captioner, settings.model)
        self._present = np.flatnonzero(table["image"] != "")
        self._tokens: list[list[list[int]]] = [[] for _ in range(len(table))]
        self.reveal([] if settings.labelling else range(len(table)))

    def reveal(self, rows: Sequence[int]) -> None:
        """Let the run read these rows' captions too."""
        table, new = self.whole.table, [row for row in rows if not self._tokens[row]]
        cells = [split_references(cell) for cell in table["caption"].iloc[new]]
        tokens = iter(
            self._captioner.tokenize([caption for cell in cells for caption in cell]) if new else ()
        )
        for row, cell in zip(new, cells, strict=True):
            self._tokens[row] = [next(tokens) for _ in cell]
        if self._settings.labelling:
            hidden = (table["split"] == "train") & np.array([not own for own in self._tokens])
            table = table.assign(
                caption=table["caption"].mask(hidden, ""), split=table["split"].mask(hidden, UNLABELLED)
            )
            self.dataset = replace(self.whole, table=table)
        train = np.flatnonzero(table["split"] == "train")
        self._train = np.intersect1d(self._present, train)
        self.longest = max(map(len, self.all_tokens(train)), default=self._settings.model.max_tokens)
        """The tokens of the longest training caption."""

    def available(self, domains: Sequence[str]) -> list[int]:
        """How many training images each domain has, with a caption or not."""
        return [len(self.whole.rows(domain, "train")) for domain in domains]

    def readable(self, rows: np.ndarray) -> np.ndarray:
        """Those of the rows whose captions may be read."""
        return rows[[bool(self._tokens[row]) for row in rows]]

    def check_captions(self, new: np.ndarray, advice: str | None = None, others: bool = True) -> None:
        """Stop if a training caption of the rows `new` cannot be learned as written. Warn of the `others`."""
        table, label, model = self.dataset.table, self._settings.model_name, self._settings.model
        table = table.assign(caption=table["caption"].map(split_references), tokens=self._tokens)
        table["new"] = np.isin(np.arange(len(table)), new)
        captions = table[(table["split"] == "train") & (table["new"] | others)].explode(
            ["caption", "tokens"], ignore_index=True
        )
        if captions.empty:
            return
        advice = advice or f"Or reword those captions, or set models.{label}.lose_letters=true"
        letters.check_letters(self._captioner, captions, label, advice, allowed=model.lose_letters)
        letters.check_lengths(captions, label, self.room)

    def rows(self, domains: Sequence[str], split: str) -> np.ndarray:
        """The rows of these domains in a split."""
        return np.concatenate([np.array([], int), *(self.dataset.rows(domain, split) for domain in domains)])

    @timed("features")
    def inputs(self, rows: np.ndarray) -> Inputs:
        """The rows' images and facts as the captioner takes them, on the device."""
        if self.features is None:
            images = open_inputs(
                self.dataset.table["image"].iloc[rows].tolist(), self._captioner, self._device
            )
        else:
            images = as_input(self.features[rows], self._device)
        return self._captioner.knowing(images, [self.facts[row] for row in rows])

    def examples(self, rows: np.ndarray) -> Examples:
        """The rows as a fitted captioner takes them."""
        own = self.dataset.table.iloc[rows]
        return Examples(
            own["id"].tolist(), self.inputs(rows), [list(split_references(cell)) for cell in own["caption"]]
        )

    def tokens(self, rows: np.ndarray, epoch: int) -> list[list[int]]:
        """One caption of each row. An image's captions take turns, each image starting with another.

        One that is longer than the model has room for loses its tail, and its end token with it.
        """
        if not all(self._tokens[row] for row in rows):
            raise AlcieError("Under labelling, a run reads only the training captions that it has bought")
        return [self._tokens[row][(row + epoch) % len(self._tokens[row])][: self.room] for row in rows]

    def all_tokens(self, rows: np.ndarray) -> list[list[int]]:
        """Every caption of these rows."""
        return [ids[: self.room] for row in rows for ids in self._tokens[row]]

    @cached_property
    def embeddings(self) -> Embeddings:
        """What selection and retrieval compare images and captions by."""
        return Embeddings(self._settings.embedder, self.whole.table, self._device, self._cache)

    @timed("embedding")
    def embed(self, rows: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """The joint embeddings of some training rows of one domain, or of some that are `among` those of several."""
        domain = self.dataset.table["domain"].iat[rows[0]]
        return self.embeddings.fused(
            rows, lambda: self.dataset.rows(domain, "train") if among is None else among
        )

    def prepare(self, texts: bool) -> None:
        """Fill the cache: the captioner's features, the image embeddings and, if asked for, those of the texts."""
        if self.features:
            self.features.fill(self._present, "image features")
        self.embeddings.images.fill(self._present, "image embeddings")
        if texts:
            self.embeddings.texts.fill(self._train, "text embeddings")

    def neighbours(self, domains: tuple[str, ...]) -> dict[str, list[str]]:
        """For each held-out image of the domains, the closest of its domain's training images, in order."""
        ids = self.dataset.table["id"].to_numpy()
        found: dict[str, list[str]] = {}
        for domain in domains:
            rows = np.r_[self.dataset.rows(domain, "validation"), self.dataset.rows(domain, "test")]
            # A run that goes on learning has only some of its old training images.
            if len(known := np.intersect1d(self.dataset.rows(domain, "train"), self._train)):
                nearest = self.embeddings.nearest(rows, known, max(CONSENSUS), self.facts)
                found |= dict(zip(ids[rows], ids[nearest].tolist(), strict=True))
        return found

    def charged(self, state: State) -> dict[str, float]:
        """A run's seconds, with the full cost of whatever it shares and none of what it never read."""
        shared = {"features": self.features.seconds(self._present) if self.features else 0.0}
        if "embedding" in state.used:
            images, texts = self.embeddings.images, self.embeddings.texts
            parts = [texts] if self.features and images.recipe == self.features.recipe else [texts, images]
            shared["embedding"] = sum(part.seconds(self._train) for part in parts)
        seconds = {
            part: state.seconds.get(part, 0.0) + shared.get(part, 0.0) for part in state.seconds | shared
        }
        return seconds if "entropy" in state.used else seconds | {"entropy": 0.0}
