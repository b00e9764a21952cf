"""Merging by the largest change, MagMax (Marczak et al. 2024)."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from alcie.memory.selection import Log
from alcie.methods.arguments import number
from alcie.methods.passes import filed, under
from alcie.methods.replay import Replay

if TYPE_CHECKING:
    from alcie.training.run import Run


def larger(earlier: Tensor, change: Tensor) -> Tensor:
    """For each weight, whichever change has the greater magnitude."""
    return torch.where(change.abs() >= earlier.abs(), change, earlier)


class Merge(Replay):
    """Tune in sequence, and caption with theta_0 + scale * tau, where tau is each weight's largest theta_t - theta_0.

    A `scale` of 0.5 is that of the authors' code. It presumes a pretrained theta_0: a compact model starts from
    noise, and may need 1. `strength` moves from the tuned weights (0) to the merged ones (1, the paper's).
    Between domains the captioner holds the merged weights, so they are what a run saves and exports.
    """

    uses_memory = False
    shares_first_phase = False

    def __init__(self, scale: float = 0.5, strength: float = 1) -> None:
        super().__init__()
        self.scale, self.strength = (
            number("scale", scale, positive=True),
            number("strength", strength, most=1),
        )

    @torch.no_grad()
    def before_domain(self, run: "Run", domain: str) -> None:
        weights = run.weights
        if not self.kept:
            self.kept = filed("start", {name: weight.clone() for name, weight in weights.items()})
        for name, tuned in under("tuned", self.kept).items():
            weights[name].copy_(tuned)

    @torch.no_grad()
    def after_domain(self, run: "Run", domain: str, log: Log) -> None:
        for name, weight in run.weights.items():
            start = self.kept[f"start/{name}"]
            change = larger(self.kept.get(f"change/{name}", torch.zeros_like(start)), weight - start)
            self.kept |= {f"change/{name}": change, f"tuned/{name}": weight.clone()}
            weight.lerp_(start + self.scale * change, self.strength)
