"""Does one strategy differ from another? Intervals over seeds and test products, and their verdicts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

# These three were fixed in advance. They are not parameters, so that no result can choose them.
PRIMARY_METRIC = "rouge_l"
MARGIN = 0.01
"""A difference in the primary metric that is too small to matter."""
LEVEL = 0.95
"""How often all the intervals of a family hold their true values together."""

RESAMPLES = 10_000
# Student's tails need far more draws than products need resamples, so each resample is used many times.
_DRAWS = 20 * RESAMPLES
_RESAMPLES_AT_ONCE = 100

Verdict = Literal["better", "worse", "equivalent", "undecided"]


@dataclass(frozen=True)
class Difference:
    """A mean paired difference. Its interval is NaN where no domain has two test products."""

    mean: float
    low: float
    high: float
    seeds: int
    products: int

    @property
    def verdict(self) -> Verdict:
        """One seed decides nothing: its interval is about two trained models, not about two strategies."""
        if self.seeds < 2:
            return "undecided"
        if self.low > -MARGIN and self.high < MARGIN:
            return "equivalent"
        return "better" if self.low > 0 else "worse" if self.high < 0 else "undecided"


def _resampled(shares: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The sum of the products' shares, in each bootstrap resample of the products."""
    size = (_RESAMPLES_AT_ONCE, len(shares))
    chunks = range(RESAMPLES // _RESAMPLES_AT_ONCE)
    return np.concatenate([shares[generator.integers(len(shares), size=size)].sum(axis=1) for _ in chunks])


def _errors(by_seed: np.ndarray, shares: np.ndarray, freedom: int) -> np.ndarray:
    """Draws of the estimate's error, from each seed's mean and the [products, seeds] shares of the scatter.

    Dividing by a chi-squared draw allows for a spread that is itself estimated, as Student's t does.
    """
    generator, (products, seeds) = np.random.default_rng(0), shares.shape
    errors = np.resize(_resampled(shares.mean(axis=1), generator), _DRAWS)
    errors *= np.sqrt(products / generator.chisquare(freedom, _DRAWS))
    if seeds > 1:
        # Resampled, a few seeds never leave their own range, so their part is drawn from a normal model.
        between = by_seed.var(ddof=1) / seeds * (seeds - 1) / generator.chisquare(seeds - 1, _DRAWS)
        # Noise that belongs to one product under one seed shows in both parts, and is counted once.
        counted = shares.var(axis=1, ddof=1).sum() / seeds * products / freedom
        errors += np.sqrt(np.maximum(between - counted, 0)) * generator.standard_normal(_DRAWS)
    return errors


def paired_difference(differences: pd.DataFrame, comparisons: int = 1) -> Difference:
    """The mean over seeds and domains, with an interval that is Bonferroni-corrected for `comparisons`.

    `differences` has a column a seed and a row an image, and is indexed by `test_domain` and `product`.
    Each domain weighs the same. A product's images are resampled together.
    """
    domains = differences.groupby(level="test_domain")
    by_seed = domains.mean().mean().to_numpy()
    # An image's share in the error of the mean. Each domain's shares sum to zero.
    scatter = (differences - domains.transform("mean")) / domains.transform("count") / domains.ngroups
    shares = scatter.groupby(level="product").sum().to_numpy()
    mean, (products, seeds) = float(by_seed.mean()), shares.shape
    if (freedom := products - domains.ngroups) < 1:
        return Difference(mean, np.nan, np.nan, seeds, products)
    tail = (1 - LEVEL) / comparisons / 2
    low, high = mean + np.quantile(_errors(by_seed, shares, freedom), [tail, 1 - tail])
    return Difference(mean, float(low), float(high), seeds, products)
