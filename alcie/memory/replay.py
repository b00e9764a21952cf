"""Which stored samples are replayed, and when."""

from collections.abc import Sequence

import numpy as np

from alcie.config.memory import Replay


def replay_due(processed: int, every: int) -> bool:
    """The trigger (4.13): enough samples have passed since the last replay."""
    return processed >= every


def stratified(stored: Sequence[Sequence[int]], counts: Sequence[int], rng: np.random.Generator) -> list[int]:
    """So many random samples from each earlier domain (4.14), or all that it has."""
    return [
        ids[position]
        for ids, count in zip(stored, counts, strict=True)
        for position in rng.choice(len(ids), min(count, len(ids)), replace=False)
    ]


def spread(total: int, domains: int, step: int) -> list[int]:
    """Deal `total` samples to the domains in turn, going on where the last step stopped."""
    return np.bincount((step * total + np.arange(total)) % domains, minlength=domains).tolist()


def pooled_share(progress: float, replay: Replay) -> float:
    """Replayed samples for each new one, at a `progress` through the phase from 0 to 1."""
    return replay.share * (replay.ramp + 1) * progress**replay.ramp


def plan_replay(
    stored: Sequence[Sequence[int]], sizes: Sequence[int], replay: Replay, rng: np.random.Generator
) -> list[list[int]]:
    """For each batch of a phase, given its size, the stored samples that go with it."""
    plan: list[list[int]] = []
    processed = 0
    for step, size in enumerate(sizes):
        processed += size
        counts = [0] * len(stored)
        if stored and replay.mode == "pooled":
            share = pooled_share((step + 0.5) / len(sizes), replay)
            counts = spread(max(1, round(share * size)), len(stored), step)
        elif replay_due(processed, replay.every):
            counts, processed = [replay.per_domain] * len(stored), 0
        plan.append(stratified(stored, counts, rng))
    return plan
