"""What a selection strategy sees."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

TOLERANCE = 1e-6
"""Scores this close are ties."""


def top(scores: np.ndarray, k: int) -> np.ndarray:
    """The positions of the k highest scores. A tie goes to the earlier position, and so to the lower id."""
    order = np.argsort(-scores, kind="stable")
    level = np.cumsum(np.r_[False, -np.diff(scores[order]) > TOLERANCE])
    return order[np.lexsort((order, level))][:k]


def nameless(ids: np.ndarray) -> pd.DataFrame:
    """The columns of made-up samples."""
    return pd.DataFrame({"caption": "", "domain": ""}, index=range(len(ids)))


@dataclass(frozen=True)
class Batch:
    """One training batch, or a whole domain. Every array has a row for each sample, in order of id."""

    ids: np.ndarray
    """Integers that name the samples."""
    losses: np.ndarray
    """Each sample's mean token loss."""
    lengths: np.ndarray
    """Each caption's tokens."""
    draws: np.ndarray
    """A uniform number for each sample, which is the same in every epoch."""
    rng: np.random.Generator
    """The run's random stream for selection."""
    _entropies: np.ndarray = field(repr=False)
    _embed: Callable[[np.ndarray], np.ndarray] = field(repr=False)
    _used: set[str] = field(repr=False, default_factory=set)
    _columns: Callable[[np.ndarray], pd.DataFrame] = field(repr=False, default=nameless)
    _history: Callable[[np.ndarray], np.ndarray] | None = field(repr=False, default=None)

    def __post_init__(self) -> None:
        self.ids.flags.writeable = False  # Shuffled in place, they would no longer match the other arrays.

    @property
    def entropies(self) -> np.ndarray:
        """Each sample's mean token entropy (3.59), from the training logits."""
        self._used.add("entropy")
        return self._entropies

    @cached_property
    def epoch_losses(self) -> np.ndarray:
        """[samples, epochs]: each sample's loss every time that the phase trained on it, later times included.

        A sample that came fewer times than another has NaN at the end of its row.
        """
        return self._history(self.ids) if self._history else self.losses[:, None]

    @cached_property
    def embeddings(self) -> np.ndarray:
        """The mean of each sample's image and text embeddings (4.4). Computed only if asked for."""
        self._used.add("embedding")
        return self._embed(self.ids).astype(np.float64)

    @cached_property
    def columns(self) -> pd.DataFrame:
        """Each sample's id, caption, category, domain and product, and its table's other columns, as text."""
        return self._columns(self.ids)

    @property
    def captions(self) -> np.ndarray:
        """Each sample's caption. Several references are a line each."""
        return self.columns["caption"].to_numpy(dtype=object)

    @property
    def domains(self) -> np.ndarray:
        """Each sample's domain."""
        return self.columns["domain"].to_numpy(dtype=object)

    def top(self, scores: np.ndarray, k: int) -> np.ndarray:
        """The ids of the k highest scores; a tie goes to the lower id."""
        return self.ids[top(np.asarray(scores, dtype=float), k)]


Selection = Callable[..., tuple[Any, Any]]
"""`select(batch, k, **arguments)` returns the chosen ids, and a score for every sample of the batch."""
