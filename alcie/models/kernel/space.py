"""Where a product lies among the stored ones: by its image, and by the words of its facts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from alcie.models.fact_words import Facts, fact_vectors

FEW = 30
"""Fewer stored images than this say too little about the others."""


@dataclass(frozen=True)
class Points:
    """Rows of length 1, or 0 for a product without facts."""

    images: np.ndarray
    facts: sparse.csr_array

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Any) -> "Points":
        return Points(self.images[rows], self.facts[rows])

    def __add__(self, more: "Points") -> "Points":
        return Points(np.vstack([self.images, more.images]), sparse.vstack([self.facts, more.facts], "csr"))


class Space:
    """Images lose what all stored ones have in common, so that one range of gamma suits any tower."""

    def __init__(self, embeddings: np.ndarray, facts: Sequence[Facts]) -> None:
        self._centre = _unit(embeddings).mean(0) if len(embeddings) >= FEW else 0
        self._vectors = fact_vectors(facts)

    def place(self, embeddings: np.ndarray, facts: Sequence[Facts]) -> Points:
        """The points of some products, stored or new."""
        return Points(_unit(_unit(embeddings) - self._centre), self._vectors(facts))


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float32, copy=False)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)
