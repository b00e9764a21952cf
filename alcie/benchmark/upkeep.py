"""The cost of selection and buffer upkeep, on simulated logs. No model is trained."""

import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from alcie.base.errors import AlcieError
from alcie.config.memory import STRATEGIES, Memory, Replay
from alcie.memory.buffer import Buffer
from alcie.memory.replay import plan_replay
from alcie.memory.selection import Log, Selector
from alcie.memory.strategies import SELECTIONS

DOMAIN, CAPACITY, BATCH, WIDTH = 9_000, 10_000, 32, 512
"""The thesis's sizes. Selection picks half of each batch."""


def _simulate(
    first: int, size: int, rng: np.random.Generator
) -> tuple[Log, Callable[[np.ndarray], np.ndarray]]:
    """One epoch over a domain whose ids start at `first`, and its embeddings."""
    sizes = [min(BATCH, size - start) for start in range(0, size, BATCH)]
    log = Log(
        first + rng.permutation(size), rng.random(size), rng.random(size), rng.integers(5, 40, size), sizes
    )
    embeddings = rng.standard_normal((size, WIDTH), dtype=np.float32)
    return log, lambda ids: embeddings[ids - first]


def upkeep_seconds(strategy: str, scale: int) -> float:
    """CPU seconds, on one thread, to select, store, delete and draw replays at `scale` times the thesis's size.

    Domains of one epoch each follow until the buffer has deleted, and holds its capacity.
    Making up the logs is not counted. `diversity_whole` and `hybrid_whole` compare every sample with every pick,
    so their cost grows with the square of the scale.
    """
    named = STRATEGIES.get(strategy, {})
    if named.get("selection") not in SELECTIONS:
        raise AlcieError(f"'{strategy}' is not a built-in strategy with a memory")
    size, capacity = DOMAIN * scale, CAPACITY * scale
    memory = Memory(**{"capacity": capacity, **named.get("memory", {})})
    select, replay = SELECTIONS[named["selection"]], Replay(**named.get("replay", {}))
    buffer = Buffer(capacity if memory.capacity else None, memory.policy == "balanced")
    rng, phase, seconds = np.random.default_rng(0), 0, 0.0
    with threadpool_limits(1):
        while phase < 2 or len(buffer) < capacity:
            log, embed = _simulate(phase * size, size, rng)
            phase, start = phase + 1, time.process_time()
            buffer.enter(phase)
            plan_replay(buffer.others(str(phase)), log.sizes, replay, rng)
            Selector(strategy, select, {}, memory, embed).fill(buffer, str(phase), log, rng)
            seconds += time.process_time() - start
    return seconds
