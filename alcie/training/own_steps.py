"""The steps that a user's loop takes on batches of its own, outside any phase."""

import sys
from dataclasses import dataclass, field

import numpy as np
from torch import nn

from alcie.config.training import Training
from alcie.memory.selection import Log
from alcie.models.devices import Device
from alcie.training.optimiser import Optimiser


def endless_optimiser(model: nn.Module, training: Training, device: Device) -> Optimiser:
    """Nobody knows when a stream ends, so its rate is constant, and it warms up only for a number of steps."""
    steady = {"schedule": "constant", "warmup": training.warmup if training.warmup >= 1 else 0}
    return Optimiser(model, training.model_copy(update=steady), sys.maxsize, device)


@dataclass
class OwnSteps:
    """What those steps have trained on."""

    begun: bool = False
    taken: int = 0
    rows: list[int] = field(default_factory=list)
    """Of the step that is under way."""
    batches: list[tuple[np.ndarray, ...]] = field(default_factory=list)
    """Ids, losses, entropies and lengths, since the buffer was last filled."""

    def log(self, stored: list[int]) -> Log:
        """Those batches, less the `stored` samples that were only replayed."""
        new = [[part[~np.isin(batch[0], stored)] for part in batch] for batch in self.batches]
        new = [batch for batch in new if len(batch[0])]
        ids, losses, entropies, lengths = (np.concatenate([[], *(own[at] for own in new)]) for at in range(4))
        return Log(ids.astype(int), losses, entropies, lengths.astype(int), [len(own[0]) for own in new])
