"""The statistics of Section 6.3.5, and intervals and tests that treat participants and images as clusters."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.sandwich_covariance import cov_cluster_2groups

from alcie.ratings.database import DIMENSIONS
from alcie.ratings.ratings import PAGE
from alcie.results.theme import in_order

MARGIN = 0.1
"""Points within which the thesis calls two means practically equivalent."""


@dataclass(frozen=True)
class Estimate:
    """A mean or a difference. `error` is NaN where the ratings cannot give one."""

    value: float
    error: float
    freedom: int

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Student's interval."""
        half = float(stats.t.ppf((1 + level) / 2, self.freedom)) * self.error
        return self.value - half, self.value + half

    @property
    def p_difference(self) -> float:
        """The two-sided p-value against a true value of zero."""
        return float(2 * stats.t.sf(abs(self.value) / self.error, self.freedom))

    @property
    def p_equivalence(self) -> float:
        """The larger p-value of two one-sided tests against -MARGIN and +MARGIN."""
        return float(stats.t.sf((MARGIN - abs(self.value)) / self.error, self.freedom))


def independent(values: pd.Series) -> Estimate:
    """A mean as the thesis takes it, as if every rating came from another person and image."""
    return Estimate(values.mean(), values.sem() if values.nunique() > 1 else math.nan, len(values) - 1)


def clustered(values: pd.Series, contrast: pd.Series | None = None) -> Estimate:
    """The mean of `values`, or how far those where `contrast` holds exceed the rest.

    `values` is indexed by participant and image, and the error is clustered by both (Cameron, Gelbach and
    Miller, 2011). That variance can come out too small, even negative, so it is held to at least either
    one-way variance. The degrees of freedom are those of the scarcer kind of cluster.
    """
    people, images = (pd.factorize(values.index.get_level_values(name))[0] for name in PAGE[:2])
    design = np.ones((len(values), 1))
    value, scarcest = values.mean(), min(len(set(people)), len(set(images)))
    freedom = scarcest - 1
    if contrast is not None:
        side = contrast.to_numpy()
        design = np.column_stack([design, side])
        value = values[side].mean() - values[~side].mean()
        scarcest = min(len(set(group[half])) for group in (people, images) for half in (side, ~side))
        freedom = min(freedom, len(set(images)) - 2)
    if scarcest < 2:
        return Estimate(value, math.nan, freedom)
    fit = OLS(values.to_numpy(float), design).fit()
    variance = max(covariance[-1, -1] for covariance in cov_cluster_2groups(fit, people, images))
    # With no variation, as when two strategies always wrote the same caption, there is nothing to test.
    return Estimate(value, math.sqrt(variance) if variance > 1e-20 else math.nan, freedom)


def cronbach_alpha(items: pd.DataFrame) -> float:
    """Cronbach's alpha, with an item a column."""
    count, total = items.shape[1], items.sum(axis=1).var()
    return count / (count - 1) * (1 - items.var().sum() / total) if total > 0 else math.nan


def band(value: float, limits: tuple[float, float], names: tuple[str, str, str]) -> str:
    """Read a value against the thesis's thresholds. Both limits belong to the middle band."""
    value = round(value, 9)  # 3.5 - 3.4 and 3.4 - 3.3 must fall on the same side of 0.1
    return names[0] if value < limits[0] else names[1] if value <= limits[1] else names[2]


def verdict(estimates: Collection[Estimate]) -> str:
    """What the tests at 5% say of one difference, or of the range over several.

    A range is the largest of its pairs' differences, so their p-values are multiplied by their number.
    """
    if all(math.isnan(one.error) for one in estimates):
        return "Cannot be tested"
    unsettled = [one for one in estimates if not one.p_equivalence < 0.05]
    if not unsettled:
        return "Equivalent"
    return (
        "Different" if any(one.p_difference * len(estimates) < 0.05 for one in unsettled) else "Inconclusive"
    )


def tested(estimates: Mapping[str, Estimate]) -> pd.DataFrame:
    """A row for each named difference, with its interval, both p-values and its verdict."""
    rows = [
        (name, e.value, e.error, e.freedom, *e.interval(), e.p_difference, e.p_equivalence, verdict([e]))
        for name, e in estimates.items()
    ]
    numbers = ["points", "error", "freedom", "low", "high", "p_difference", "p_equivalence"]
    return pd.DataFrame(rows, columns=["comparison", *numbers, "verdict"])


def at_the_end(ratings: pd.DataFrame) -> pd.DataFrame:
    """The rows about the final checkpoint, which are the thesis's design, by phase and then by strategy."""
    late = ratings[ratings["checkpoint"] == "late"]
    order = in_order(late["strategy"])
    return late.assign(place=late["strategy"].map(order.index)).sort_values(["phase", "place"], kind="stable")


def scores(ratings: pd.DataFrame, dimensions: tuple[str, ...] = DIMENSIONS) -> pd.Series:
    """Each row's mean over the dimensions, indexed by page and strategy."""
    return ratings.set_index([*PAGE, "strategy"])[list(dimensions)].mean(axis=1)


def means(ratings: pd.DataFrame, by: str, dimensions: tuple[str, ...] = DIMENSIONS) -> pd.DataFrame:
    """For each value of `by`, in order of appearance: the mean rating, with both kinds of interval."""
    rows = []
    for label, group in ratings.groupby(by, sort=False):
        values = group.set_index(PAGE)[list(dimensions)].stack()
        bounds = np.clip([*independent(values).interval(), *clustered(values).interval()], 1, 5)
        rows.append((label, values.mean(), values.std(), len(values), *bounds))
    return pd.DataFrame(
        rows, columns=["label", "mean", "sd", "n", "low", "high", "cluster_low", "cluster_high"]
    )


def _votes(ratings: pd.DataFrame) -> pd.DataFrame:
    """Strategies that wrote the chosen caption split its vote. Pages with none or all chosen are left out."""
    chosen = ratings.pivot(index=PAGE, columns="strategy", values="preferred").astype(float)
    chosen = chosen[chosen.nunique(axis=1) > 1]
    return chosen.div(chosen.sum(axis=1), axis=0)


def preferences(ratings: pd.DataFrame) -> pd.DataFrame:
    """Each strategy's share of the choices, in per cent, with an exact binomial and a clustered interval."""
    votes, rows = _votes(ratings), []
    for label in ratings["strategy"].unique() if len(votes) else []:
        count = votes[label].sum()
        exact = proportion_confint(count, len(votes), method="beta")
        shares = np.clip([count / len(votes), *exact, *clustered(votes[label]).interval()], 0, 1)
        rows.append((label, count, len(votes), *100 * shares))
    columns = ["label", "choices", "n", "mean", "low", "high", "cluster_low", "cluster_high"]
    return pd.DataFrame(rows, columns=columns)


def preference_differences(ratings: pd.DataFrame) -> list[Estimate]:
    """For each pair of strategies, the difference between their shares, scaled so that MARGIN is 5 points."""
    votes = _votes(ratings) * MARGIN / 0.05
    pairs = itertools.combinations(votes.columns if len(votes) else [], 2)
    return [clustered(votes[first] - votes[second]) for first, second in pairs]


def strategy_differences(
    ratings: pd.DataFrame, dimensions: tuple[str, ...] = DIMENSIONS
) -> dict[tuple[str, str], Estimate]:
    """For each pair of strategies, the first's score less the second's on the same page."""
    table = scores(ratings, dimensions).unstack("strategy")
    pairs = itertools.combinations(ratings["strategy"].unique(), 2)
    return {(first, second): clustered(table[first] - table[second]) for first, second in pairs}


def phase_differences(ratings: pd.DataFrame) -> dict[tuple[int, int], Estimate]:
    """For each pair of phases, the later one's score less the earlier one's."""
    values, phases = scores(ratings), ratings["phase"]
    differences = {}
    for pair in itertools.combinations(sorted(phases.unique()), 2):
        both = phases.isin(pair).to_numpy()
        differences[pair] = clustered(values[both], phases[both] == pair[1])
    return differences


def is_late(ratings: pd.DataFrame) -> pd.Series:
    """Whether a row's phase is in the later half of the rated ones. An odd middle phase counts as late."""
    phases = sorted(ratings["phase"].unique())
    return ratings["phase"] >= phases[len(phases) // 2]


def checkpoint_differences(ratings: pd.DataFrame) -> dict[str, Estimate]:
    """For each strategy, the early checkpoint's score less the late one's, on the same person and image."""
    table = scores(ratings).unstack("checkpoint").reindex(columns=["early", "late"]).dropna()
    lost = table["early"] - table["late"]
    strategies = in_order(ratings["strategy"]) if len(lost) else []
    return {strategy: clustered(lost.xs(strategy, level="strategy")) for strategy in strategies}
