"""Merging by the largest change, MagMax (Marczak et al. 2024)."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from alcie.memory.selection import Log
from alcie.methods.passes import filed, under
from alcie.methods.replay import ExperienceReplay
from alcie.models.weights import Norm, adapters, learning_norms, set_weights, trained_weights
from alcie.training.method import number
from alcie.training.run import Run

Weights = Mapping[str, Tensor]


def larger(earlier: Tensor, change: Tensor) -> Tensor:
    """For each weight, whichever change has the greater magnitude."""
    return torch.where(change.abs() >= earlier.abs(), change, earlier)


def products(weights: Weights) -> dict[str, Tensor]:
    """The weights as the model applies them: a LoRA adapter is the product B A, under its layer's name."""
    applied = dict(weights)
    for layer, (down, up) in adapters(weights).items():
        applied[layer] = applied.pop(up) @ applied.pop(down)
    return applied


def factors(applied: Weights, pairs: Mapping[str, tuple[str, str]]) -> dict[str, Tensor]:
    """Undo `products`. A merged product has full rank, so one factor is the product and the other the identity."""
    weights = dict(applied)
    for layer, (down, up) in pairs.items():
        product = weights.pop(layer)
        identity = torch.eye(min(product.shape), device=product.device)
        tall = len(product) > len(identity)
        weights[down], weights[up] = (identity, product) if tall else (product, identity)
    return weights


class Merge(ExperienceReplay):
    """Tune in sequence, and caption with theta_0 + scale * tau, where tau is each weight's largest theta_t - theta_0.

    A `scale` of 0.5 is that of the authors' code. It presumes a pretrained theta_0: a compact model starts from
    noise, and may need 1. `strength` moves from the tuned weights (0) to the merged ones (1, the paper's).
    Between domains the captioner holds the merged weights, so they are what a run saves and exports.
    """

    uses_memory = False
    shares_first_phase = False

    def __init__(self, scale: float = 0.5, strength: float = 1) -> None:
        super().__init__()
        self.scale = number("scale", scale, positive=True)
        self.strength = number("strength", strength, most=1)

    @torch.no_grad()
    def before_domain(self, run: Run, domain: str) -> None:
        if not self.kept:
            self.kept = filed("start", {name: weight.clone() for name, weight in run.weights.items()})
        _put(run, under("tuned", self.kept))

    @torch.no_grad()
    def after_domain(self, run: Run, domain: str, log: Log) -> None:
        if not self.strength:
            return
        norms = learning_norms(run.captioner.train())
        statistics = {key: own for name, norm in norms.items() for key, own in norm.named_buffers(name)}
        self.kept |= filed("tuned", {name: own.clone() for name, own in (run.weights | statistics).items()})
        start, largest, merged = products(under("start", self.kept)), self._largest(), {}
        for name, tuned in products(run.weights).items():
            largest[name] = larger(largest.get(name, torch.zeros_like(tuned)), tuned - start[name])
            merged[name] = tuned.lerp(start[name] + self.scale * largest[name], self.strength)
        self.kept = {key: own for key, own in self.kept.items() if not key.startswith("change/")}
        self.kept |= filed("change", largest)
        _put(run, factors(merged, adapters(run.weights)))
        run.captioner.eval()
        if norms:
            _measure_statistics(run, log, list(norms.values()))

    def _largest(self) -> dict[str, Tensor]:
        """tau so far. A run of format 2 holds the changes of A and B apart, which stand for their product's."""
        changes = under("change", self.kept)
        return products(
            changes | {a: changes[a] + self.kept[f"start/{a}"] for a, _ in adapters(changes).values()}
        )


def _put(run: Run, weights: Weights) -> None:
    set_weights(run.captioner, trained_weights(run.captioner, copy=False) | dict(weights), "of the merge")


def _measure_statistics(run: Run, log: Log, norms: list[Norm]) -> None:
    """BatchNorm's statistics are those of the tuned weights. Take the merged ones', on the images at hand."""
    others = (
        run.samples.rows(run.domains, "validation") if run.update else ()
    )  # An update may have one image.
    rows = np.unique([*log.ids, *others, *(row for row, *_ in run.buffer)])
    momenta, count = [norm.momentum for norm in norms], -(-len(rows) // run.settings.training.batch_size)
    for norm in norms:
        norm.train().reset_running_stats()
        norm.momentum = None  # All batches weigh the same.
    for first in range(count):
        run.predict(rows[first::count])
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.eval().momentum = momentum
