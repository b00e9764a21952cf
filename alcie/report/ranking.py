"""Which of a model's strategies leads. Two strategies are only ever compared on the seeds that both have."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from alcie.report.drawing import over_seeds, pick
from alcie.results.loading import JOINT

ENOUGH_SEEDS = 3


@dataclass(frozen=True)
class Gap:
    """How far the leader is ahead of `rival`: a 95% paired t interval over their shared `seeds`."""

    rival: str
    seeds: int
    low: float = np.nan
    high: float = np.nan


def ranked(runs: pd.DataFrame, value: str) -> pd.DataFrame:
    """The runs of one model that can be ranked: not the joint reference, nor a lone seed beside several."""
    means = over_seeds(runs, ["strategy"], [value]).dropna(subset=value)
    if (means["strategy"] != JOINT).any():
        means = means[means["strategy"] != JOINT]
    if means["seeds"].max() > 1:
        means = means[means["seeds"] > 1]
    return pick(runs, strategy=list(means["strategy"]))


def _shared(runs: pd.DataFrame, pair: list[str]) -> pd.DataFrame:
    both = pick(runs, strategy=pair)
    return both[both.duplicated("seed", keep=False)]


def leader(runs: pd.DataFrame, value: str) -> str:
    """Of `ranked` runs, the strategy that fewest others beat. Among equals, the highest mean."""
    means = over_seeds(runs, ["strategy"], [value]).sort_values(value, ascending=False, kind="stable")
    strategies, defeats = list(means["strategy"]), {}
    for strategy in strategies:
        pairs = (_shared(runs, [strategy, rival]) for rival in strategies if rival != strategy)
        both = (
            over_seeds(pair, ["strategy"], [value]).set_index("strategy")[value]
            for pair in pairs
            if len(pair)
        )
        defeats[strategy] = sum(pair[strategy] < pair.max() for pair in both)
        if not defeats[strategy]:
            break
    return min(defeats, key=defeats.__getitem__)


def least_gap(runs: pd.DataFrame, value: str, first: str) -> Gap | None:
    """The least certain of the leader's gaps. A lead is established only if even this one lies above zero.

    Every gap has to pass, so the number of rivals needs no correction.
    """
    from scipy import stats

    by_seed, gaps = runs.pivot(index="seed", columns="strategy", values=value), []
    for rival in by_seed.mean().sort_values(ascending=False).index.drop(first):
        ahead = (by_seed[first] - by_seed[rival]).dropna()
        if len(ahead) < ENOUGH_SEEDS:
            gaps.append(Gap(rival, len(ahead)))
        else:
            reach = stats.t.ppf(0.975, len(ahead) - 1) * ahead.sem()
            gaps.append(Gap(rival, len(ahead), ahead.mean() - reach, ahead.mean() + reach))
    failed = [gap for gap in gaps if gap.low <= 0] or [gap for gap in gaps if np.isnan(gap.low)]
    return failed[0] if failed else min(gaps, key=lambda gap: gap.low, default=None)
