"""Experience replay, the thesis's method: stored samples are trained on again."""

import numpy as np

from alcie.base.timing import timed
from alcie.training.method import Method
from alcie.training.run import Run
from alcie.training.schedule import TrainingBatch


class ExperienceReplay(Method):
    """L = L(batch) + weight * L(replayed) (4.18), or one mean over both where `replay.mode` is pooled.

    `batch.replayed` holds the stored rows that are due with a batch. With no memory, it is always empty.
    """

    uses_memory = True
    shares_first_phase = True

    def pooled(self, run: Run, batch: TrainingBatch) -> np.ndarray:
        return batch.replayed if run.settings.replay.mode == "pooled" else batch.rows[:0]

    def after_batch(self, run: Run, batch: TrainingBatch) -> None:
        if len(batch.replayed) and run.settings.replay.mode == "periodic":
            with timed("replay"):
                run.backward(run.loss(batch.replayed), run.settings.replay.weight)
