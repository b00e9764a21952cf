"""The model is its memory: embeddings, captions and facts, with the few settings that suit them best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from alcie.models.fact_words import Facts
from alcie.models.kernel.calibration import calibrated
from alcie.models.kernel.choosing import Choice, choose
from alcie.models.kernel.phrases import Chances, text_of
from alcie.models.kernel.ridge import Ridge
from alcie.models.kernel.space import Space
from alcie.models.kernel.targets import Targets
from alcie.models.kernel.writing import Writer


class Written(NamedTuple):
    """A caption, its expected overlap with the true one, and the stored rows that weighed most."""

    text: str
    confidence: float
    rows: list[int]


class Store:
    """It depends on the order of its rows only where two captions tie."""

    def __init__(
        self,
        embeddings: np.ndarray,
        captions: Sequence[Sequence[str]],
        facts: Sequence[Facts],
        choice: Choice | None = None,
    ) -> None:
        self._space, self._targets = Space(embeddings, facts), Targets()
        self._targets.add(captions, facts)
        self._embeddings, self._digests = embeddings, _digests(embeddings)
        points = self._space.place(embeddings, facts)
        self.choice = choice or choose(points, self._targets)
        self._ridge = Ridge(points, self.choice.kernel)

    def add(self, embeddings: np.ndarray, captions: Sequence[Sequence[str]], facts: Sequence[Facts]) -> None:
        """Append rows, with the settings as they are."""
        self._targets.add(captions, facts)
        self._embeddings = np.vstack([self._embeddings, embeddings])
        self._digests, points = np.r_[self._digests, _digests(embeddings)], self._ridge.points
        self._ridge = self._ridge.with_points(points + self._space.place(embeddings, facts), len(points))

    def keep(self, rows: np.ndarray) -> None:
        """Drop all but these rows, which ascend, with the settings as they are."""
        self._targets.keep(rows)
        self._embeddings, self._digests = self._embeddings[rows], self._digests[rows]
        self._ridge = self._ridge.with_points(self._ridge.points[rows], sum(rows == np.arange(len(rows))))

    def anew(self) -> "Store":
        """A store of the same rows, which chooses its settings again."""
        captions = [list(map(text_of, own)) for own in self._targets.phrases]
        return Store(self._embeddings, captions, self._targets.facts)

    def write(self, embeddings: np.ndarray, facts: Sequence[Facts]) -> list[Written]:
        """A caption for each image."""
        weights, nearest = self._ridge.weights(self._space.place(embeddings, facts))
        values, columns = (part.reshape(len(nearest), -1) for part in (weights.data, weights.indices))
        heaviest = np.take_along_axis(columns, np.argsort(-values, kind="stable")[:, :3], 1).tolist()
        cases = zip(self._chances(weights, facts), nearest, facts, heaviest, strict=True)
        return [
            Written(*Writer(chances, self._targets.known(rows, own), own).write(self.choice.context), sources)
            for chances, rows, own, sources in cases
        ]

    def chances(self, embeddings: np.ndarray, facts: Sequence[Facts]) -> list[Chances]:
        """Of each image's words and pairs. A stored image is predicted from the others, as if it were new."""
        same, found = _digests(embeddings)[:, None] == self._digests, dict[int, Chances]()
        for stored in (True, False):
            if (at := np.flatnonzero(same.any(1) == stored)).size:
                own = [facts[one] for one in at.tolist()]
                if stored:
                    weights = self._ridge.left_out[same[at].argmax(1)]
                else:
                    weights = self._ridge.weights(self._space.place(embeddings[at], own))[0]
                found |= zip(at, self._chances(weights, own), strict=True)
        return [found[at] for at in range(len(embeddings))]

    def _chances(self, weights: sparse.csr_array, facts: Sequence[Facts]) -> list[Chances]:
        estimates = self._targets.chances(weights @ self._targets.shares, facts)
        return [calibrated(own, self.choice.curve) for own in estimates]


def _digests(embeddings: np.ndarray) -> np.ndarray:
    return np.array([hash(row.tobytes()) for row in embeddings])
