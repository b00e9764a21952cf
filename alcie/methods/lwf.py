"""Learning without forgetting (Li and Hoiem 2016)."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from alcie.base.timing import timed
from alcie.memory.selection import Log
from alcie.methods.passes import borrowing, column_ids, filed, under
from alcie.methods.replay import ExperienceReplay
from alcie.models.captioner import Prediction
from alcie.models.weights import evaluating, trained_weights
from alcie.training.method import number
from alcie.training.run import Run
from alcie.training.schedule import TrainingBatch


def distillation(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """-sum_v softmax(teacher / T)_v log softmax(student / T)_v, as a mean over the tokens."""
    return functional.cross_entropy(
        student.float() / temperature, (teacher.float() / temperature).softmax(-1)
    )


class Lwf(ExperienceReplay):
    """L = L(batch) + strength * distillation, from the last domain's model on the new images and captions.

    Both defaults are the paper's. As it distils the old classes alone, this distils the tokens that the teacher
    could predict.
    """

    uses_memory = False

    def __init__(self, strength: float = 1, temperature: float = 2) -> None:
        super().__init__()
        self.strength = number("strength", strength)
        self.temperature = number("temperature", temperature, positive=True)

    def before_domain(self, run: Run, domain: str) -> None:
        if "tokens" in self.kept:
            teacher = {
                name: value.to(run.device.name) for name, value in trained_weights(run.captioner).items()
            }
            self.kept |= filed("teacher", teacher)

    def losses(self, run: Run, batch: TrainingBatch, prediction: Prediction) -> Iterable[Tensor]:
        if not (self.strength and (teacher := under("teacher", self.kept))):
            return
        with timed("method"), torch.no_grad(), evaluating(run.captioner), borrowing(run.captioner, teacher):
            taught = self._old_logits(run, run.predict(batch.rows))
        student = self._old_logits(run, prediction)[
            : len(taught)
        ]  # Any pooled rows come after the batch's own.
        yield self.strength * distillation(student, taught, self.temperature)

    def _old_logits(self, run: Run, prediction: Prediction) -> Tensor:
        return prediction.logits[
            :, torch.searchsorted(column_ids(run, prediction), self.kept["tokens"].long())
        ]

    @torch.no_grad()
    def after_domain(self, run: Run, domain: str, log: Log) -> None:
        with evaluating(run.captioner):
            self.kept = {"tokens": column_ids(run, run.predict(log.ids[:1])).int()}
