"""Does one strategy differ from another? Intervals over seeds and test products, and their verdicts.

Seeds and products are crossed, as readers and cases are in Obuchowski and Rockette's model. Nothing is drawn at random.
A study with several orders of its domains has those in the place of its seeds: see `replicates`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

LEVEL = 0.95
FEWEST_PRODUCTS = 6
"""Five products all fall on one side by chance once in 16 times, so fewer than six show nothing at this level."""
TIE = 1e-9
"""Scores that differ by less are equal, but for the order of a sum."""

_LEVELS = ("test_domain", "product")

Verdict = Literal["better", "worse", "equivalent", "undecided"]


@dataclass(frozen=True)
class Spread:
    """What a mean paired difference varies by."""

    by_seed: float
    """The variance of the seeds' means, which more seeds average away."""
    shared: float
    """Their covariance from being tested on the same products, which only more products reduce."""
    freedom: int
    """The products' degrees of freedom."""

    def error(self, seeds: int) -> float:
        """The standard error of the mean over so many seeds."""
        return float(np.sqrt(self.by_seed / seeds + self.shared))

    def degrees(self, seeds: int) -> int:
        """The fewer of the two parts' degrees of freedom. Satterthwaite's would be too many with few seeds."""
        return min(seeds - 1, self.freedom) if seeds > 1 else self.freedom


@dataclass(frozen=True)
class Difference:
    """A mean paired difference. Its interval is NaN where there is too little evidence for one."""

    mean: float
    low: float
    high: float
    seeds: int
    products: int
    seeds_lower: int = 0
    """On how many seeds it is below zero."""
    spread: Spread | None = None

    def reading(self, margin: float) -> Verdict:
        """One seed decides nothing: its interval is about two trained models, not about two strategies."""
        if self.seeds < 2:
            return "undecided"
        if self.low > -margin and self.high < margin:
            return "equivalent"
        return "better" if self.low > 0 else "worse" if self.high < 0 else "undecided"

    def below(self, value: float) -> float:
        """The one-sided p-value for "the true difference is below `value`"."""
        if self.spread is None or self.seeds < 2:
            return 1.0
        error = self.spread.error(self.seeds)
        return float(stdtr(self.spread.degrees(self.seeds), (self.mean - value) / error))

    def differs(self) -> float:
        """The two-sided p-value for "the true difference is not zero"."""
        if self.spread is None or self.seeds < 2:
            return 1.0
        return 2 * min(self.below(0), 1 - self.below(0))


def _sums(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(groups, column) for column in values.T], axis=1)


def replicates(differences: pd.DataFrame) -> pd.DataFrame:
    """From a column for each `seed` and `order`, independent columns: the seeds of one order, or else the orders.

    The runs of an order share its effect, and so are averaged. Those of a seed share nothing, since a seed draws other
    random numbers in each order.
    """
    if len(differences.columns.unique("order")) == 1:
        return differences
    return differences.T.groupby(level="order").mean().T


def paired_difference(differences: pd.DataFrame) -> Difference:
    """The mean over seeds and domains, with its interval.

    `differences` has a column a seed and a row an image, and is indexed by `test_domain` and `product`.
    Each domain weighs the same, and a product's images count as one observation.
    With one seed, the interval covers products alone.
    There is none where too few products differ, or where nothing varies and so the spread is unknown.
    """
    domain, product = (differences.index.get_level_values(key).factorize()[0] for key in _LEVELS)
    values, sizes = differences.to_numpy(float), np.bincount(domain)[:, None]
    by_domain = _sums(values, domain) / sizes
    by_seed = by_domain.mean(axis=0)
    # A domain of few products cannot show its own spread, so they are measured from the mean of all domains.
    few = pd.Series(product).groupby(domain).nunique().to_numpy() < FEWEST_PRODUCTS
    centres = np.where(few[:, None], by_seed, by_domain)
    # A product's share in the error of the mean.
    shares = _sums((values - centres[domain]) / sizes[domain] / len(sizes), product)
    mean, (products, seeds), lower = float(by_seed.mean()), shares.shape, int((by_seed < 0).sum())
    unknown = Difference(mean, np.nan, np.nan, seeds, products, lower)
    freedom = products - int((~few).sum() + few.any())
    differing = len(set(product[(np.abs(values) > TIE).any(axis=1)]))
    if differing < FEWEST_PRODUCTS or freedom < 1:
        return unknown
    covariances = shares.T @ shares * products / freedom
    if seeds == 1:
        spread = Spread(0.0, float(covariances[0, 0]), freedom)
    else:
        # The diagonal is left out: noise of one product under one seed already shows in the seeds' variance.
        shared = covariances[~np.eye(seeds, dtype=bool)].mean()
        spread = Spread(float(by_seed.var(ddof=1)), max(float(shared), 0.0), freedom)
    if spread.error(seeds) < TIE:
        return unknown
    reach = float(stdtrit(spread.degrees(seeds), (1 + LEVEL) / 2)) * spread.error(seeds)
    return Difference(mean, mean - reach, mean + reach, seeds, products, lower, spread)


@dataclass(frozen=True)
class Decision:
    """A declared comparison's two answers, with their p-values after Holm's correction."""

    verdict: Verdict
    p_differs: float
    gain_ruled_out: bool
    p_gain: float


def decide(family: Sequence[Difference], margin: float, alpha: float) -> list[Decision]:
    """Ask of each difference whether it is not zero, and whether it is below the margin.

    Both questions are in one family, so that `alpha` bounds the chance of any false answer to either.
    """
    from statsmodels.stats.multitest import multipletests

    raw = [p for found in family for p in (found.differs(), found.below(margin))]
    corrected = multipletests(raw, method="holm")[1].reshape(-1, 2).tolist()
    return [
        Decision(
            "undecided" if differs > alpha else "better" if found.mean > 0 else "worse",
            differs,
            gain <= alpha,
            gain,
        )
        for found, (differs, gain) in zip(family, corrected, strict=True)
    ]
