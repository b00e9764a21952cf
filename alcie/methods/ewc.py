"""Elastic weight consolidation (Kirkpatrick et al. 2017), online (Schwarz et al. 2018)."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from alcie.memory.selection import Log
from alcie.methods.passes import filed, gradient, under
from alcie.methods.replay import ExperienceReplay
from alcie.models.captioner import Prediction
from alcie.models.weights import evaluating
from alcie.training.method import count, number
from alcie.training.run import Run
from alcie.training.schedule import TrainingBatch

Weights = Mapping[str, Tensor]


def penalty(weights: Weights, anchor: Weights, fisher: Weights) -> Tensor:
    """1/2 sum_i F_i (theta_i - anchor_i)^2."""
    return (
        torch.stack([(own * (weights[k] - anchor[k]).square()).sum() for k, own in fisher.items()]).sum() / 2
    )


class Ewc(ExperienceReplay):
    """L = L(batch) + strength * penalty, around the last domain's weights. Then F <- decay * F + F(domain).

    F(domain) is the empirical Fisher information: the mean, over `samples` training captions, of the squared
    gradient of each one's loss. The papers tune `strength` for each task, and a value holds only for one scale of
    F. So all three defaults are ours: validation images chose 500 over 50 and 5000 in the profile `methods`, a
    `decay` of 1 weighs all domains alike, and 200 samples cost less than an epoch of most domains.
    """

    uses_memory = False

    def __init__(self, strength: float = 500, decay: float = 1, samples: int = 200) -> None:
        super().__init__()
        self.strength, self.decay = number("strength", strength), number("decay", decay, most=1)
        self.samples = count("samples", samples)

    def before_domain(self, run: Run, domain: str) -> None:
        self.kept |= filed("anchor", {name: weight.detach().clone() for name, weight in run.weights.items()})

    def losses(self, run: Run, batch: TrainingBatch, prediction: Prediction) -> Iterable[Tensor]:
        if self.strength and (fisher := under("fisher", self.kept)):
            yield self.strength * penalty(run.weights, under("anchor", self.kept), fisher)

    def after_domain(self, run: Run, domain: str, log: Log) -> None:
        rows = list(dict.fromkeys(log.ids.tolist()))[: self.samples]  # The first epoch's order is random.
        fisher = {name: torch.zeros_like(weight) for name, weight in run.weights.items()}
        fisher |= {name: self.decay * earlier for name, earlier in under("fisher", self.kept).items()}
        with evaluating(run.captioner):
            for row in rows:
                for name, part in gradient(run, run.loss([row], run.predict([row], epoch=0))).items():
                    fisher[name].addcmul_(part, part, value=1 / len(rows))
        self.kept = filed("fisher", fisher)
