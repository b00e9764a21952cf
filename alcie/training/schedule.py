"""Everything about a phase that is known before it starts: its batches, and what is replayed with each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from alcie.config.labelling import Labelling
from alcie.config.memory import Replay
from alcie.config.training import Training
from alcie.memory.replay import plan_replay


class Stream(IntEnum):
    """Each purpose has its own random numbers, so one seed gives every strategy the same batches."""

    ORDER = 1
    DROPOUT = 2
    SELECTION = 3
    REPLAY = 4
    METHOD = 5
    LABELLING = 6


def stream(seed: int, purpose: Stream, phase: int, step: int = 0) -> np.random.Generator:
    """The generator for one purpose at one point of a run."""
    return np.random.default_rng([seed, purpose, phase, step])


@dataclass(frozen=True, eq=False)
class TrainingBatch:
    """A batch of the current domain, and the stored samples that are due with it, if any."""

    rows: np.ndarray
    replayed: np.ndarray
    epoch: int = 0
    place: tuple[int, int, int] = (0, 0, 0)
    """The seed, the phase, and the batch's number in it."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def rng(self) -> np.random.Generator:
        """Random numbers for a method, which are the same when a run resumes."""
        return stream(self.place[0], Stream.METHOD, *self.place[1:])


@dataclass(frozen=True)
class Schedule:
    """A phase's optimiser steps, each with the batches that it accumulates."""

    steps: list[list[TrainingBatch]]
    per_epoch: int
    """The steps between two validations. Rounds of labelling have none, so there it is all of the phase's."""
    keep_best: bool
    """Whether the phase ends with its best epoch, or its last."""

    @property
    def batches(self) -> list[TrainingBatch]:
        """Every batch, in order."""
        return [batch for step in self.steps for batch in step]

    def counts(self) -> dict[str, int]:
        """The phase's work. Only the last two depend on the memory."""
        return {
            "steps": len(self.steps),
            "samples": sum(len(batch.rows) for batch in self.batches),
            "replay_events": sum(len(batch.replayed) > 0 for batch in self.batches),
            "replayed": sum(len(batch.replayed) for batch in self.batches),
        }


def round_sizes(available: Sequence[int], labelling: Labelling | None) -> list[int]:
    """The samples of each round of a phase whose domains have so many. Without labelling there is one round."""
    return np.sum([labelling.bought(size) if labelling else [size] for size in available], axis=0).tolist()


def step_count(sizes: Sequence[int], training: Training) -> int:
    """The optimiser steps of a phase whose rounds have so many samples."""
    return training.epochs * sum(
        math.ceil(size / training.batch_size / training.accumulation) for size in sizes
    )


def plan_phase(
    rows: np.ndarray,
    stored: Sequence[Sequence[int]],
    training: Training,
    replay: Replay,
    seed: int,
    phase: int,
) -> Schedule:
    """Shuffle `rows` into batches for each epoch, and draw the replays from the earlier domains' `stored` ids."""
    order = stream(seed, Stream.ORDER, phase)
    cuts = range(training.batch_size, len(rows), training.batch_size)
    batches = [batch for _ in range(training.epochs) for batch in np.split(order.permutation(rows), cuts)]
    replays = plan_replay(
        stored, [len(batch) for batch in batches], replay, stream(seed, Stream.REPLAY, phase)
    )
    size, group = len(cuts) + 1, training.accumulation
    planned = [
        TrainingBatch(batch, np.array(ids, dtype=int), number // size, (seed, phase, number))
        for number, (batch, ids) in enumerate(zip(batches, replays, strict=True))
    ]
    epochs = [planned[start : start + size] for start in range(0, len(planned), size)]
    steps = [epoch[start : start + group] for epoch in epochs for start in range(0, size, group)]
    keep_best = training.keep_best and not (stored and replay.keep_last)
    return Schedule(steps, len(steps) // training.epochs, keep_best)
