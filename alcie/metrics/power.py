"""What a number of seeds can show, given the spread of a paired difference."""

from bisect import bisect_left

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, ndtr, stdtrit

from alcie.metrics.statistics import Spread

POWER = 0.8
MOST_SEEDS = 1000
_QUANTILES = (np.arange(2000) + 0.5) / 2000


def power(spread: Spread, seeds: int, effect: float, tail: float) -> float:
    """The chance that a one-sided test at level `tail` shows a difference that lies `effect` past its null.

    It is averaged over the chi-squared distribution of the seeds' estimated variance. Where the products add
    nothing, this is the noncentral t.
    """
    estimated = spread.by_seed * chdtri(seeds - 1, _QUANTILES) / (seeds - 1)
    needed = stdtrit(spread.degrees(seeds), 1 - tail) * np.sqrt(estimated / seeds + spread.shared)
    return float(ndtr((effect - needed) / max(spread.error(seeds), 1e-12)).mean())


def detectable(spread: Spread, seeds: int, tail: float) -> float:
    """The smallest difference that so many seeds show with the chance `POWER`."""
    ample = 10 * (1 + stdtrit(spread.degrees(seeds), 1 - tail)) * spread.error(seeds) + 1e-9
    return float(brentq(lambda effect: power(spread, seeds, effect, tail) - POWER, 0, ample))


def seeds_needed(spread: Spread, effect: float, tail: float) -> int | None:
    """The fewest seeds that show `effect` with the chance `POWER`. None if `MOST_SEEDS` do not."""
    counts = range(2, MOST_SEEDS + 1)
    found = bisect_left(counts, POWER, key=lambda seeds: power(spread, seeds, effect, tail))
    return counts[found] if found < len(counts) else None
