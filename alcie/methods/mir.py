"""Maximally interfered retrieval, MIR (Aljundi et al. 2019)."""

import numpy as np
import torch
from torch import Tensor

from alcie.base.timing import timed
from alcie.methods.passes import borrowing, draw_stored
from alcie.methods.replay import ExperienceReplay
from alcie.models.losses import caption_means, token_losses
from alcie.models.weights import evaluating
from alcie.training.method import count
from alcie.training.run import Run
from alcie.training.schedule import TrainingBatch


def _losses(run: Run, rows: np.ndarray) -> Tensor:
    size = 4 * run.settings.training.batch_size
    predictions = (run.predict(rows[start : start + size]) for start in range(0, len(rows), size))
    return torch.cat([caption_means(token_losses(one), one.lengths) for one in predictions])


@torch.no_grad()
def interference(run: Run, rows: np.ndarray) -> Tensor:
    """s(x) = L(x; trial) - L(x; theta), where trial = theta - learning_rate * sign(gradient).

    The paper trains by SGD, and tries a step of it. This is AdamW's step from a fresh start, which has the size
    of the real ones whatever the gradient's scale.
    """
    rate = run.settings.training.learning_rate
    trial = {name: own - rate * own.grad.sign() for name, own in run.weights.items() if own.grad is not None}
    with evaluating(run.captioner):
        before = _losses(run, rows)
        with borrowing(run.captioner, trial):
            return _losses(run, rows) - before


class Mir(ExperienceReplay):
    """Replay as many samples as `replay` plans, but those of `candidates` random ones that interfere most.

    50 candidates is the default of the authors' code, and 0 is plain replay. The choice needs the batch's gradient,
    so the chosen always get a pass of their own, at `replay.weight`.
    """

    def __init__(self, candidates: int = 50) -> None:
        super().__init__()
        self.candidates = count("candidates", candidates, least=0)

    def pooled(self, run: Run, batch: TrainingBatch) -> np.ndarray:
        return batch.rows[:0] if self.candidates else super().pooled(run, batch)

    def after_batch(self, run: Run, batch: TrainingBatch) -> None:
        if not self.candidates:
            super().after_batch(run, batch)
        elif due := len(batch.replayed):
            with timed("method"):
                rows = draw_stored(run, max(self.candidates, due), batch.rng)
                worst = interference(run, rows).argsort(descending=True, stable=True)[:due]
            with timed("replay"):
                run.backward(run.loss(rows[worst.tolist()]), run.settings.replay.weight)
