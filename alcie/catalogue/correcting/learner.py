"""Suggestions from the kind `kernel`, which learns each answer at once."""

from collections.abc import Mapping, Sequence
from heapq import nsmallest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alcie.catalogue.correcting.answers import Suggestion
from alcie.catalogue.correcting.order import typical_first
from alcie.catalogue.correcting.photographs import Photograph, digest_of
from alcie.catalogue.correcting.suggesters import Offer, Suggester
from alcie.catalogue.doubts import Doubter
from alcie.catalogue.restored import Restored
from alcie.catalogue.review import DECIMALS, LOW, Reviewer, is_blank
from alcie.config.runs import run_settings
from alcie.config.schema import Parameters
from alcie.data.cells import split_references
from alcie.data.images import open_reduced
from alcie.methods import build_method
from alcie.models.captioner import Examples
from alcie.models.devices import choose_device
from alcie.models.embedders import Embeddings, unit
from alcie.models.encoding import as_input, captioner_features
from alcie.models.kernel.captioner import KernelCaptioner

ORDERED = 2048
"""So many waiting photographs are put in order, beside as many known ones. Any others follow at random."""
_RATED = 32


def empty_model(parameters: Parameters) -> Restored:
    """The model of their first run, before it has learned anything."""
    settings = run_settings(parameters)[0]
    device = choose_device(parameters.device, settings.training.precision)
    return Restored(settings, device, build_method=build_method)


class Learner(Suggester):
    """The kind `kernel`, which has the run's `stored` photographs, or starts with none and without a `reviewer`."""

    learns, enough = True, 128

    def __init__(
        self,
        model: Restored,
        photographs: Sequence[Photograph],
        cache: Path | None,
        *,
        stored: Mapping[str, Photograph] | None = None,
        reviewer: Reviewer | None = None,
        claims: Sequence[str] = (),
        lowercase: bool = False,
    ) -> None:
        """`stored` goes by the model's ids."""
        captioner, rows = model.captioner, [(one.image, digest_of(one.key), "") for one in photographs]
        assert isinstance(captioner, KernelCaptioner)
        self._model, self._captioner, self._reviewer, self._lowercase = model, captioner, reviewer, lowercase
        self._doubter = reviewer.doubter(claims) if reviewer else Doubter(claims=claims)
        table = pd.DataFrame(rows, columns=["image", "digest", "caption"], dtype=object)
        tower = captioner_features(table, captioner, model.device, cache)
        assert tower
        self._tower = tower
        self._embedder = Embeddings(model.settings.embedder, table, model.device, cache)
        self._rows = {one.key: row for row, one in enumerate(photographs)}
        self._seen: dict[str, tuple[Photograph, np.ndarray]] = {}
        self._blank: set[str] = set()
        self._far: dict[str, np.ndarray] = {}
        """The embedder's vector of each photograph that is unlike the run's."""
        self._held, self._taught = dict(stored or {}), dict[str, Photograph]()
        self._ids = {one.key: name for name, one in self._held.items()}
        self.stored = {one.key: one for one in self._held.values()}
        self._fitted, self._rated = len(captioner.ids), 0
        """How many images it held when it last chose its settings, and when its usual confidence was taken."""

    def prepare(self, photographs: Sequence[Photograph]) -> None:
        rows = np.array([self._rows[one.key] for one in photographs])
        for one, features in zip(photographs, self._tower[rows], strict=True):
            self._seen[one.key] = one, features
        self._blank |= {one.key for one in photographs if is_blank(open_reduced(one.image, 64))}
        if self._reviewer:
            vectors = unit(self._embedder.of_images(rows))
            for at in np.flatnonzero(self._reviewer.unlike(vectors)).tolist():
                self._far[photographs[at].key] = vectors[at]

    def _features(self, photographs: Sequence[Photograph]) -> np.ndarray:
        return np.stack([self._seen[one.key][1] for one in photographs])

    def _inputs(self, photographs: Sequence[Photograph]) -> Any:
        features = as_input(self._features(photographs), self._model.device)
        return self._captioner.knowing(features, [one.facts for one in photographs])

    def order(self, waiting: Sequence[Photograph], answered: Sequence[Photograph]) -> list[Photograph]:
        first, answered = waiting[:ORDERED], _some(answered)
        points, known = np.split(self._features([*first, *answered])[:, 0], [len(first)])
        stored = _some(self._captioner.embeddings).cpu().numpy().reshape(-1, points.shape[1])
        return [*(first[at] for at in typical_first(points, np.vstack([known, stored]))), *waiting[ORDERED:]]

    def teach(self, lessons: Sequence[tuple[Photograph, str]]) -> None:
        """A photograph that the run has stored takes the new caption in place of its own."""
        held, gone = {}, []
        for one, caption in lessons:
            name = self._ids.get(one.key, one.key)
            self._taught.pop(name, None)
            if caption:
                self._taught[name] = one._replace(caption=caption)
                self._doubter.know(caption)
                held[name] = one, [caption.lower() if self._lowercase else caption]
            elif name in self._held:
                held[name] = one, split_references(self._held[name].caption)
            else:
                gone.append(name)
        self._captioner.unlearn(gone)
        if held:
            photographs, captions = zip(*held.values(), strict=True)
            self._captioner.learn(Examples(list(held), self._inputs(photographs), list(captions)))
        self._fitted = min(self._fitted, len(self._captioner.ids))

    def settle(self) -> None:
        """The model chooses its settings again whenever its images have doubled."""
        if (count := len(self._captioner.ids)) >= 2 * self._fitted:
            if self._fitted:  # The first images had it choose already.
                self._captioner.refit()
            self._fitted = count
        if not self._reviewer and abs(count - self._rated) > self._rated / 4:
            self._rate_waiting(count)

    def _rate_waiting(self, count: int) -> None:
        """Where there are no validation images, some waiting ones show what confidence is usual."""
        if keys := nsmallest(_RATED, self._seen.keys() - self._taught.keys()):
            usual = [
                offer.suggestion.confidence for offer in self.offer([self._seen[key][0] for key in keys])
            ]
            self._doubter.least_confidence = float(np.quantile(usual, LOW, method="lower"))
            self._rated = count

    def _is_unlike(self, key: str) -> bool:
        """A photograph that is far from the run's is no longer so once one like it has been taught."""
        if key in self._blank or key not in self._far or not self._reviewer:
            return key in self._blank
        taught = [self._far[one.key] for one in self._taught.values() if one.key in self._far]
        return not taught or (np.stack(taught) @ self._far[key]).max() < self._reviewer.least_similarity

    def offer(self, photographs: Sequence[Photograph]) -> list[Offer]:
        offers = []
        rated = self._model.rate(self._inputs(photographs)) if photographs else []
        for one, (caption, evidence) in zip(photographs, rated, strict=True):
            sure = round(evidence.confidence, DECIMALS)
            doubts = self._doubter(caption, sure, one.facts, self._is_unlike(one.key))
            drew_on = [self._taught.get(name) or self._held[name] for name in evidence.ids]
            offers.append(Offer(Suggestion(caption.text, sure, doubts), drew_on))
        return offers


def _some(rows: Any) -> Any:
    return rows[:: len(rows) // ORDERED + 1]
