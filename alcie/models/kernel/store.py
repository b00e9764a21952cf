"""The model is its memory: embeddings and captions, with the few settings that suit them best."""

import zlib
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import sparse

from alcie.models.kernel.phrases import Chances, Phrase, Phrases, phrase_of, runs_of
from alcie.models.kernel.ridge import Ridge
from alcie.models.kernel.writing import write

GAMMAS = (0.5, 1.0, 2.0, 4.0, 8.0)
PENALTIES = (0.03, 0.1, 0.3, 1.0)
CONTEXTS = (None, 3, 2, 1)
"""From the safest for the language to the freest. None picks a stored caption whole."""
_KNOWN = 128
"""The nearest images' captions from which one is written."""
_HELD_OUT = 160
_FEW = 30


class Choice(NamedTuple):
    """The settings that a store chooses for itself. One of very few captions keeps these."""

    gamma: float = 2.0
    penalty: float = 0.1
    context: int | None = None


class Written(NamedTuple):
    """A caption, its expected overlap with the true one, and the stored rows that weighed most."""

    text: str
    confidence: float
    rows: list[int]


class Store:
    """Embeddings and their captions. It depends on the order of its rows only where two captions tie."""

    def __init__(
        self, embeddings: np.ndarray, captions: Sequence[Sequence[str]], choice: Choice | None = None
    ) -> None:
        self._captions, self._phrases = captions, Phrases(captions)
        self._centre = _unit(embeddings.astype(np.float32)).mean(0) if len(embeddings) >= _FEW else 0
        self._points = self._place(embeddings)
        self.choice = choice or self._choose()
        self._ridge = Ridge(self._points, self.choice.gamma, self.choice.penalty)

    def _place(self, embeddings: np.ndarray) -> np.ndarray:
        """Less what all stored images have in common, so that one range of gamma suits any tower."""
        return _unit(_unit(embeddings.astype(np.float32)) - self._centre)

    def write(self, embeddings: np.ndarray) -> list[Written]:
        """A caption for each image."""
        weights, nearest = self._ridge.weights(self._place(embeddings))
        values, columns = (part.reshape(len(nearest), -1) for part in (weights.data, weights.indices))
        heaviest = np.take_along_axis(columns, np.argsort(-values, kind="stable")[:, :3], 1).tolist()
        chances = self._chances(weights)
        return [
            Written(*write(own, self._known(rows), self.choice.context), sources)
            for own, rows, sources in zip(chances, nearest, heaviest, strict=True)
        ]

    def chances(self, embeddings: np.ndarray) -> list[Chances]:
        """Of each image's words and pairs. A stored image is predicted from the others, as if it were new."""
        points, found = self._place(embeddings), dict[int, Chances]()
        rows = np.array([self._row_of.get(hash(point.tobytes()), -1) for point in points])
        if (stored := np.flatnonzero(rows >= 0)).size:
            found |= zip(stored, self._chances(self._ridge.left_out[rows[stored]]), strict=True)
        if (new := np.flatnonzero(rows < 0)).size:
            found |= zip(new, self._chances(self._ridge.weights(points[new])[0]), strict=True)
        return [found[at] for at in range(len(points))]

    def _chances(self, weights: sparse.csr_array) -> list[Chances]:
        return self._phrases.chances(weights @ self._phrases.targets)

    @cached_property
    def _row_of(self) -> dict[int, int]:
        return {hash(point.tobytes()): row for row, point in enumerate(self._points)}

    def _known(self, rows: np.ndarray) -> list[Phrase]:
        distinct = dict.fromkeys(
            phrase for row in rows[:_KNOWN].tolist() for phrase in self._phrases.of_row[row]
        )
        return list(distinct)[:_KNOWN]

    def _choose(self) -> Choice:
        """Hold some rows out, with all that share their captions, and see what predicts and writes them best."""
        lots = np.array([zlib.crc32("\n".join(own).encode()) for own in self._captions])
        out = lots <= np.sort(lots)[min(_HELD_OUT, len(lots) // 5)]
        held, kept = np.flatnonzero(out)[: 2 * _HELD_OUT], np.flatnonzero(~out)
        if len(kept) < _FEW:
            return Choice()
        points, targets = self._points[kept], self._phrases.targets[kept]

        def error(choice: Choice) -> float:
            estimates = Ridge(points, choice.gamma, choice.penalty).weights(self._points[held])[0] @ targets
            estimates.data = estimates.data.clip(0, 1)
            return round((estimates - self._phrases.targets[held]).power(2).sum(), 6)

        choice = min((Choice(gamma) for gamma in GAMMAS), key=error)
        choice = min((choice._replace(penalty=penalty) for penalty in PENALTIES), key=error)
        weights, nearest = Ridge(points, choice.gamma, choice.penalty).weights(self._points[held])
        chances, known = self._phrases.chances(weights @ targets), list(map(self._known, kept[nearest]))
        references, best = [self._phrases.of_row[row] for row in held], None
        for context in CONTEXTS:
            texts = [write(*case, context)[0] for case in zip(chances, known, strict=True)]
            scores = np.array(list(map(_overlap, texts, references)))
            # A freer way of writing must gain more than its standard error.
            if best is None or (scores - best).mean() > (scores - best).std() / len(scores) ** 0.5:
                best, choice = scores, choice._replace(context=context)
        return choice


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)


def _overlap(text: str, references: Sequence[Phrase]) -> float:
    """The mean F1 of runs of one to three words. Longer runs count against a caption that does not read well."""
    ours = runs_of(phrase_of(text))
    pairs = (pair for phrase in references for pair in zip(ours, runs_of(phrase), strict=True))
    return fmean(2 * len(own & theirs) / max(len(own) + len(theirs), 1) for own, theirs in pairs)
