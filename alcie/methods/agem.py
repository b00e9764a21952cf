"""Averaged gradient episodic memory, A-GEM (Chaudhry et al. 2019)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from alcie.base.timing import timed
from alcie.methods.passes import gradient
from alcie.training.method import Method, number
from alcie.training.run import Run
from alcie.training.schedule import TrainingBatch


def _dot(left: Sequence[Tensor], right: Sequence[Tensor]) -> Tensor:
    return torch.stack([(one * other).sum() for one, other in zip(left, right, strict=True)]).sum()


def project(step: Sequence[Tensor], reference: Sequence[Tensor], strength: float = 1) -> None:
    """In place, g <- g - strength * (g . r) / (r . r) * r, if g . r < 0. All the weights make one vector."""
    agreement = _dot(step, reference)
    share = (strength * agreement / _dot(reference, reference)).where(
        agreement < 0, 0
    )  # An `if` waits for a GPU.
    for own, other in zip(step, reference, strict=True):
        own.sub_(share * other)


class Agem(Method):
    """Never train on the memory, but take from each gradient the part that would raise the memory's loss.

    The reference r is the gradient on the samples that replay would have used, so `replay.per_domain` sets its
    size. The paper's projection is whole, which is a `strength` of 1.
    """

    uses_memory = True
    shares_first_phase = True

    def __init__(self, strength: float = 1) -> None:
        super().__init__()
        self.strength = number("strength", strength, most=1)
        self._due: list[int] = []

    def after_batch(self, run: Run, batch: TrainingBatch) -> None:
        self._due += batch.replayed.tolist()

    def before_step(self, run: Run) -> None:
        rows, self._due = self._due, []
        if rows and self.strength:
            with timed("replay"):
                reference = gradient(run, run.loss(rows))
                step = {name: weight.grad for name, weight in run.weights.items() if weight.grad is not None}
                project(list(step.values()), [reference[name] for name in step], self.strength)
