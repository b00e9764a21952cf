import gc

import numpy as np
import pandas as pd
import pytest
from cells import run_cells
from scipy import stats
from statsmodels.stats.power import TTestPower

from alcie.metrics import statistics
from alcie.metrics.power import POWER, detectable, power, seeds_needed
from alcie.metrics.statistics import Difference, Spread, decide, paired_difference


def table(values, domains="bags", products=None):
    values = np.asarray(values, dtype=float)
    index = {"test_domain": domains, "product": range(len(values)) if products is None else products}
    return pd.DataFrame(values, pd.MultiIndex.from_frame(pd.DataFrame(index)))


def planted(generator, effect=0.0, seeds=3, products=60, by_seed=0.0, by_product=0.0, noise=0.0):
    values = effect + generator.normal(0, noise, (products, seeds))
    values += generator.normal(0, by_seed, seeds) + generator.normal(0, by_product, (products, 1))
    return table(values, np.arange(products) % 3)


def assert_interval(found, expected, share=1e-9):
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=share * (found.high - found.low))


@pytest.mark.parametrize("seeds", [2, 3, 6])
def test_where_only_seeds_vary_the_interval_is_students(seeds):
    means = np.random.default_rng(seeds).normal(0.02, 0.01, seeds)
    found = paired_difference(table([means] * 10))
    assert_interval(found, stats.ttest_1samp(means, 0).confidence_interval(0.95))
    assert found.differs() == pytest.approx(stats.ttest_1samp(means, 0).pvalue)
    assert found.below(0.01) == pytest.approx(stats.ttest_1samp(means, 0.01, alternative="less").pvalue)


def test_the_error_is_that_of_a_two_way_analysis_of_variance():
    values = planted(np.random.default_rng(0), seeds=5, by_seed=0.01, by_product=0.1, noise=0.1).to_numpy()
    by_product, by_seed = values.mean(axis=1, keepdims=True), values.mean(axis=0)
    residual = ((values - by_product - by_seed + values.mean()) ** 2).sum() / (59 * 4)
    squares = 60 * by_seed.var(ddof=1) + 5 * by_product.var(ddof=1) - residual
    assert paired_difference(table(values)).spread.error(5) == pytest.approx(np.sqrt(squares / values.size))


def test_with_one_seed_the_interval_is_close_to_scipys_bootstrap():
    generator = np.random.default_rng(1)
    bags, shoes = generator.normal(0.3, 0.1, 300), generator.exponential(0.2, 100)
    expected = stats.bootstrap(
        (bags, shoes),
        lambda a, b, axis: (a.mean(axis) + b.mean(axis)) / 2,
        method="percentile",
        rng=generator,
    )
    found = paired_difference(table(np.r_[bags, shoes], ["bags"] * 300 + ["shoes"] * 100))
    assert found.mean == pytest.approx((bags.mean() + shoes.mean()) / 2)
    assert_interval(found, expected.confidence_interval, 0.04)


def test_more_views_of_a_product_are_no_more_evidence():
    once = planted(np.random.default_rng(2), by_product=0.1, noise=0.1)
    single, repeated = paired_difference(once), paired_difference(pd.concat([once] * 4))
    assert repeated.products == 60
    assert_interval(repeated, (single.low, single.high))


def test_an_interval_repeats_whatever_the_order_of_the_images():
    differences = planted(np.random.default_rng(3), noise=0.1)
    found = paired_difference(differences)
    assert paired_difference(differences) == found
    assert_interval(paired_difference(differences[::-1]), (found.low, found.high))


@pytest.mark.slow
@pytest.mark.parametrize(
    "spread",
    [
        {"by_seed": 0.02, "noise": 0.05},
        {"by_product": 0.1, "noise": 0.02, "products": 18, "seeds": 18},
        {"by_seed": 0.01, "by_product": 0.08, "noise": 0.15, "seeds": 6},
    ],
)
def test_intervals_hold_the_planted_effect_about_as_often_as_they_say(spread, monkeypatch):
    """At a level of 80%, so that few trials can tell an interval that is too wide as well as too narrow."""
    monkeypatch.setattr(statistics, "LEVEL", 0.8)
    generator = np.random.default_rng(4)
    found = [paired_difference(planted(generator, 0.03, **spread)) for _ in range(150)]
    assert 0.74 <= np.mean([one.low < 0.03 < one.high for one in found]) <= 0.92


@pytest.mark.parametrize(
    ("verdict", "plant"),
    [
        ("better", {"effect": 0.05, "seeds": 6, "noise": 0.1}),
        ("worse", {"effect": -0.2, "noise": 0.1}),
        ("equivalent", {"effect": 0.002, "seeds": 6, "noise": 0.03}),
        ("undecided", {}),
        ("undecided", {"noise": 0.2}),
        ("undecided", {"effect": 0.03, "by_seed": 0.05}),
        ("undecided", {"effect": 0.5, "seeds": 1, "noise": 0.01}),
        ("undecided", {"seeds": 1}),
    ],
)
def test_planted_effects_get_their_verdicts(verdict, plant):
    assert (
        paired_difference(planted(np.random.default_rng(5), products=480, **plant)).reading(0.01) == verdict
    )


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.001, 0.009, "equivalent"),
        (0.001, 0.011, "better"),
        (-0.011, -0.001, "worse"),
        (-0.001, 0.011, "undecided"),
        (-0.01, 0.0, "undecided"),
    ],
)
def test_the_verdict_follows_from_the_interval(low, high, verdict):
    assert Difference((low + high) / 2, low, high, seeds=3, products=9).reading(0.01) == verdict


def test_one_product_a_domain_gives_no_interval():
    found = paired_difference(table([[0.5, 0.5]] * 3, ["bags", "bags", "shoes"], ["a", "a", "b"]))
    assert (found.mean, found.reading(0.01)) == (0.5, "undecided") and np.isnan([found.low, found.high]).all()


@pytest.mark.parametrize(
    "values",
    [
        [[0.30], [0.31]],
        [[0.30, 0.31], [0.32, 0.31], [0.29, 0.30], [0.31, 0.30], [0.30, 0.32]],
        [[0.5, 0.5]] * 100,
        [[1.0]] * 5 + [[0.0]] * 15,
    ],
    ids=["two products", "five products", "nothing varies", "five differ"],
)
def test_too_little_evidence_gives_no_interval_and_no_decision(values):
    found = paired_difference(table(values))
    assert found.mean > 0.2 and np.isnan([found.low, found.high]).all()
    assert decide([found], 0.01, 0.05)[0].verdict == "undecided"


@pytest.mark.parametrize("lucky", [1, 2])
def test_a_lucky_product_in_a_domain_of_its_own_proves_nothing(lucky):
    gains = np.r_[np.random.default_rng(6).normal(0, 0.05, 100), [0.8] * lucky]
    found = paired_difference(table(gains, ["bags"] * 100 + ["hats"] * lucky))
    assert found.high - found.low > 0.5


def known(mean, error=0.005, seeds=9):
    return Difference(mean, np.nan, np.nan, seeds, 480, spread=Spread(seeds * error**2, 0, 474))


def test_the_two_questions_are_answered_apart():
    decisions = decide([known(mean) for mean in (-0.05, -0.008, 0.004, 0.05)], margin=0.01, alpha=0.05)
    answers = [(said.verdict, said.gain_ruled_out) for said in decisions]
    assert answers == [("worse", True), ("undecided", True), ("undecided", False), ("better", False)]
    # The smallest of the eight p-values is multiplied by eight, and the next by seven.
    assert decisions[0].p_gain == pytest.approx(8 * stats.t.cdf(-12, 8))
    assert decisions[0].p_differs == pytest.approx(7 * 2 * stats.t.cdf(-10, 8))


def test_identical_runs_and_one_seed_show_nothing():
    same, alone = (
        paired_difference(table(np.zeros((9, 3)))),
        paired_difference(table(-0.5 + np.arange(9) / 100)),
    )
    answers = [(said.verdict, said.gain_ruled_out) for said in decide([same, alone], 0.01, 0.05)]
    assert answers == [("undecided", False)] * 2


@pytest.mark.parametrize("seeds", [3, 9, 40])
def test_where_only_seeds_vary_the_power_is_statsmodels(seeds):
    spread, theirs = Spread(0.02**2, 0, 474), TTestPower()
    assert power(spread, seeds, 0.015, 0.01) == pytest.approx(
        theirs.power(0.75, seeds, 0.01, alternative="larger"), abs=1e-3
    )
    smallest = detectable(spread, seeds, 0.01)
    assert theirs.power(smallest / 0.02, seeds, 0.01, alternative="larger") == pytest.approx(POWER, abs=1e-3)
    assert seeds_needed(spread, smallest * 1.001, 0.01) == seeds


def test_no_number_of_seeds_makes_up_for_few_products():
    assert seeds_needed(Spread(1e-6, 0.01**2, 474), 0.01, 0.025) is None


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.setattr(gc, "collect", lambda: 0)  # statsmodels collects after every correction.
    return run_cells("appendix/false_verdicts.ipynb", "definitions")


@pytest.mark.slow
@pytest.mark.parametrize("effects", [[0, 0], [0.01, 0.01], [-0.1, 0.01]])
def test_simulated_studies_seldom_give_a_false_verdict(simulation, effects):
    world = simulation["World"](seeds=9, products=60, by_seed=0.005, by_product=0.02, noise=0.03)
    assert 0 < simulation["false_rate"](world, effects, 400) <= 0.05


@pytest.mark.slow
def test_simulated_studies_have_the_power_that_a_dry_run_gives(simulation):
    world = simulation["World"](seeds=9, products=120, by_seed=0.004, by_product=0.01, noise=0.03)
    for said, simulated in simulation["powers"](world, 2, 300).values():
        assert 0.3 < said < 0.9 and simulated == pytest.approx(said, abs=0.07)
