"""Filling the buffer from a phase's log.

Selection runs after training, not inside it. The result is the same as selecting at every step, because replay
never reads the current domain and a newcomer displaces only its own. So the loop is free of strategies.
"""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.config.memory import Memory
from alcie.memory.batch import Batch, Selection, nameless
from alcie.memory.buffer import Buffer

_TRIAL_DOMAIN = 256
"""A whole-domain strategy is tried on at most so many samples."""


@dataclass(frozen=True)
class Log:
    """Every sample that a phase trained on, in order. `sizes` cuts the arrays into batches."""

    ids: np.ndarray
    losses: np.ndarray
    entropies: np.ndarray
    lengths: np.ndarray
    sizes: list[int]

    def batches(self) -> Iterable[np.ndarray]:
        """The positions of each batch, in order of id."""
        for positions in np.split(np.arange(len(self.ids)), np.cumsum(self.sizes)[:-1]):
            yield positions[np.argsort(self.ids[positions])]

    def latest(self) -> np.ndarray:
        """The position of each sample's last appearance, in order of id."""
        return len(self.ids) - 1 - np.unique(self.ids[::-1], return_index=True)[1]

    @cached_property
    def _histories(self) -> tuple[np.ndarray, np.ndarray]:
        ids, rows, times = np.unique(self.ids, return_inverse=True, return_counts=True)
        losses = np.full((len(ids), times.max()), np.nan)
        losses[rows, pd.Series(rows).groupby(rows).cumcount()] = self.losses
        return ids, losses

    def history(self, ids: np.ndarray) -> np.ndarray:
        """[ids, epochs]: their losses at each appearance."""
        known, losses = self._histories
        return losses[np.searchsorted(known, ids)]


@dataclass(frozen=True)
class Selector:
    """A strategy's selection, with what it may ask for."""

    label: str
    select: Selection
    arguments: dict[str, Any]
    memory: Memory
    embed: Callable[[np.ndarray], np.ndarray]
    used: set[str] = field(default_factory=set)
    """Which of `entropy` and `embedding` the strategy has read, and so is charged for."""
    columns: Callable[[np.ndarray], pd.DataFrame] = nameless

    def fill(self, buffer: Buffer, domain: str, log: Log, rng: np.random.Generator) -> None:
        """Fold the log into the buffer. A stored sample's score is refreshed each time it is seen."""
        room = buffer.room()
        if room == 0 and not buffer.holds(domain):
            logging.getLogger(__name__).warning(
                "%s: the buffer has no room for %s, which will never be replayed; raise memory.capacity",
                self.label,
                domain,
            )
        draws = rng.random(log.ids.max() + 1)
        whole = self.memory.scope == "domain"
        for at in [log.latest()] if whole else log.batches():
            ids = log.ids[at]
            batch = Batch(
                ids,
                log.losses[at],
                log.lengths[at],
                draws[ids],
                rng,
                log.entropies[at],
                self.embed,
                self.used,
                self.columns,
                log.history,
            )
            k = room if whole else self.memory.per_batch
            k = min(len(ids), (len(ids) + 1) // 2 if k is None else k)
            if k == 0:
                continue
            chosen, scores = self.choose(batch, k)
            score_of = dict(zip(ids.tolist(), scores.round(6).tolist(), strict=True))
            for sample, score in score_of.items():
                buffer.refresh(sample, domain, score)
            for sample in sorted(chosen):
                buffer.offer(sample, domain, score_of[sample])

    def example(self, log: Log) -> dict[str, list[Any]]:
        """The log's last full batch as plain values, with embeddings if the strategy reads them."""
        at = max(reversed(list(log.batches())), key=len)
        arrays = {name: getattr(log, name)[at] for name in ("ids", "losses", "entropies", "lengths")}
        if "embedding" in self.used:
            arrays["embeddings"] = self.embed(log.ids[at]).astype(float)
        return {name: values.round(6).tolist() for name, values in arrays.items()}

    def choose(self, batch: Batch, k: int) -> tuple[set[int], np.ndarray]:
        """Call the strategy, and hold it to its interface."""
        ids = batch.ids.tolist()
        result = self.select(batch, k, **self.arguments)
        try:
            chosen, scores = result
            chosen, scores = set(np.asarray(list(chosen)).tolist()), np.asarray(scores, dtype=float)
        except (TypeError, ValueError):
            raise AlcieError(f"The strategy '{self.label}' must return (chosen ids, scores)") from None
        if not chosen <= set(ids) or any(isinstance(sample, bool) for sample in chosen):
            raise AlcieError(
                f"The strategy '{self.label}' must choose among batch.ids, not positions or a mask"
            )
        if scores.shape != (len(ids),) or not np.isfinite(scores).all():
            raise AlcieError(f"The strategy '{self.label}' must give one finite score for each of batch.ids")
        return {int(sample) for sample in chosen}, scores


def try_selection(
    label: str,
    select: Selection,
    arguments: dict[str, Any],
    memory: Memory,
    batch_size: int,
    domain_sizes: Iterable[int],
    columns: Callable[[np.ndarray], pd.DataFrame] = nameless,
    epochs: int = 1,
) -> set[str]:
    """Try a strategy on made-up batches of each size that the study has, so that a mistake shows before training.

    Returns what the strategy used.
    """
    rng = np.random.default_rng(0)
    selector = Selector(
        label, select, arguments, memory, lambda ids: rng.normal(size=(len(ids), 384)), columns=columns
    )
    if memory.scope == "domain":
        sizes = {min(size, _TRIAL_DOMAIN) for size in domain_sizes}
    else:
        sizes = {size for whole in domain_sizes for size in (min(whole, batch_size), whole % batch_size)}
    for size in sorted(sizes - {0}, reverse=True):
        ids = np.tile(size + 100 + np.arange(size), epochs)  # No position is an id.
        log = Log(
            ids, rng.random(len(ids)), rng.random(len(ids)), rng.integers(5, 15, len(ids)), [size] * epochs
        )
        try:
            selector.fill(Buffer(None), "trial", log, rng)
        except AlcieError as error:
            raise AlcieError(f"{error} (on a trial batch of {size})") from None
        except Exception as error:
            given = f" with the arguments {arguments}" if arguments else ""
            raise AlcieError(
                f"The strategy '{label}' fails on a trial batch of {size}{given}: {error!r}"
            ) from error
    return selector.used
