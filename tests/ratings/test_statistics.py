import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.weightstats import DescrStatsW

from alcie.ratings import statistics
from alcie.ratings.database import DIMENSIONS
from alcie.ratings.simulation import simulated_ratings


def crossed(values):
    return pd.DataFrame(values).rename_axis(index="participant", columns="image").stack()


def test_the_thesis_interval_agrees_with_scipy():
    ratings = simulated_ratings()
    values = ratings.query("strategy == 'random'")[list(DIMENSIONS)].to_numpy().ravel()
    row = statistics.means(ratings, "strategy").iloc[0]
    assert (row["n"], row["mean"]) == (1440, pytest.approx(values.mean()))
    assert (row["low"], row["high"]) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert row["cluster_high"] - row["cluster_low"] > 3 * (row["high"] - row["low"])


def test_intervals_from_two_people_stay_on_the_scale():
    ratings = simulated_ratings(2).assign(fluency=np.repeat([2, 4], 72))
    row = statistics.means(ratings, "strategy", ("fluency",)).iloc[0]
    assert list(row[["mean", "cluster_low", "cluster_high"]]) == [3, 1, 5]


def test_where_only_people_differ_the_tests_are_those_of_their_means():
    people = np.random.default_rng(0).normal(0.02, 0.1, 15)
    estimate = statistics.clustered(crossed(np.repeat(people[:, None], 24, axis=1)))
    plain = stats.ttest_1samp(people, 0)
    assert estimate.interval() == pytest.approx(plain.confidence_interval())
    assert estimate.p_difference == pytest.approx(plain.pvalue)
    assert estimate.p_equivalence == pytest.approx(DescrStatsW(people).ttost_mean(-0.1, 0.1)[0])


def test_the_two_way_error_equals_the_plain_formula():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(15, 1)) + rng.normal(size=(1, 24)) + rng.normal(size=(15, 24))
    variance = stats.sem(values.mean(0)) ** 2 + stats.sem(values.mean(1)) ** 2 - stats.sem(values, None) ** 2
    estimate = statistics.clustered(crossed(values))
    assert (estimate.error, estimate.freedom) == (pytest.approx(variance**0.5), 14)


def test_alpha_agrees_with_the_analysis_of_variance():
    items = simulated_ratings(1)[list(DIMENSIONS)]
    long = items.reset_index().melt("index")
    squares = anova_lm(ols("value ~ C(index) + C(variable)", long).fit())["mean_sq"]
    assert statistics.cronbach_alpha(items) == pytest.approx(1 - squares["Residual"] / squares["C(index)"])


def test_the_thesis_counts_give_its_shares_and_intervals():
    ratings = simulated_ratings()
    chosen = np.repeat(["random", "diversity", "uncertainty"], [125, 119, 116]).repeat(3)
    shares = statistics.preferences(ratings.assign(preferred=ratings["strategy"] == chosen))
    assert list(shares["mean"].round(1)) == [34.7, 33.1, 32.2]
    assert (shares["low"][0] / 100, shares["high"][0] / 100) == pytest.approx(
        stats.binomtest(125, 360).proportion_ci()
    )
    printed = [(29.9, 39.9), (28.3, 38.3), (27.4, 37.4)]
    assert np.allclose(shares[["low", "high"]], printed, atol=0.2)


def test_planted_effects_are_recovered():
    ratings = simulated_ratings(30, {"plain": 0, "better": 0.4}, forgetting=0.6, paired=True)
    late = statistics.at_the_end(ratings)
    pairs = statistics.strategy_differences(late)
    phases = statistics.clustered(statistics.scores(late), statistics.is_late(late))
    # 15 of the 21 images that are shown twice belong to the domains that were forgotten.
    lost = statistics.checkpoint_differences(ratings)["plain"]
    for estimate, planted in ((pairs["better", "plain"], 0.4), (phases, 0.6), (lost, 0.6 * 15 / 21)):
        assert estimate.interval()[0] < planted < estimate.interval()[1]
        assert statistics.verdict([estimate]) == "Different"
    assert statistics.preferences(late).set_index("label")["mean"].idxmax() == "better"


def test_clustered_intervals_cover_the_truth_where_the_thesis_ones_do_not():
    plain = clustered = false_alarms = 0
    for seed in range(50):
        # These ratings centre on 3, so that the ends of the scale do not shift their mean.
        ratings = simulated_ratings(effects={"one": -0.2, "two": -0.2}, seed=seed)
        row = statistics.means(ratings.query("strategy == 'one'"), "strategy").iloc[0]
        plain += row["low"] < 3 < row["high"]
        clustered += row["cluster_low"] < 3 < row["cluster_high"]
        false_alarms += statistics.strategy_differences(ratings)["one", "two"].p_difference < 0.05
    assert clustered >= 45 and plain <= 25 and false_alarms <= 5


@pytest.mark.parametrize(
    ("value", "error", "verdict"),
    [(0.01, 0.02, "Equivalent"), (0.01, 0.2, "Inconclusive"), (-0.5, 0.1, "Different")],
)
def test_verdicts(value, error, verdict):
    assert statistics.verdict([statistics.Estimate(value, error, 14)]) == verdict


def test_a_range_allows_for_its_number_of_pairs():
    just, same, wide = (statistics.Estimate(*pair, 14) for pair in ((0.45, 0.2), (0, 0.01), (0, 1)))
    assert statistics.verdict([just]) == "Different" and statistics.verdict([just, wide]) == "Inconclusive"
    assert (
        statistics.verdict([same, same]) == "Equivalent"
        and statistics.verdict([same, wide]) == "Inconclusive"
    )


@pytest.mark.parametrize("values", [np.zeros((5, 5)), [[1.0, 2, 3]], [[1.0], [2], [3]]])
def test_no_variation_or_one_cluster_gives_no_verdict(values):
    assert statistics.verdict([statistics.clustered(crossed(values))]) == "Cannot be tested"


def test_thresholds_do_not_depend_on_rounding_error():
    values = np.array([0.099, 3.4 - 3.3, 3.5 - 3.4, 3.6 - 3.3, 0.301])
    assert "".join(statistics.band(value, (0.1, 0.3), tuple("abc")) for value in values) == "abbbc"
