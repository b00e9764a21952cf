import numpy as np
import pandas as pd
import pytest
from scipy import stats

from alcie.metrics import statistics
from alcie.metrics.statistics import Difference, paired_difference


def table(values, domains="bags", products=None):
    values = np.asarray(values, dtype=float)
    index = {"test_domain": domains, "product": range(len(values)) if products is None else products}
    return pd.DataFrame(values, pd.MultiIndex.from_frame(pd.DataFrame(index)))


def planted(generator, effect=0.0, seeds=3, products=60, by_seed=0.0, by_product=0.0, noise=0.0):
    values = effect + generator.normal(0, noise, (products, seeds))
    values += generator.normal(0, by_seed, seeds) + generator.normal(0, by_product, (products, 1))
    return table(values, np.arange(products) % 3)


def assert_interval(found, expected, share=0.04):
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=share * (found.high - found.low))


@pytest.mark.parametrize("seeds", [2, 3, 6])
@pytest.mark.parametrize("comparisons", [1, 5])
def test_where_only_seeds_vary_the_interval_is_students(seeds, comparisons):
    means = np.random.default_rng(seeds).normal(0.02, 0.01, seeds)
    found = paired_difference(table([means] * 10), comparisons)
    assert_interval(found, stats.ttest_1samp(means, 0).confidence_interval(1 - 0.05 / comparisons))


def test_with_one_seed_the_interval_is_scipys_bootstrap():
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
    assert_interval(found, expected.confidence_interval)


def test_more_views_of_a_product_are_no_more_evidence():
    once = planted(np.random.default_rng(2), by_product=0.1, noise=0.1)
    single, repeated = paired_difference(once), paired_difference(pd.concat([once] * 4))
    assert repeated.products == 60
    assert_interval(repeated, (single.low, single.high), 1e-9)


def test_an_interval_repeats_whatever_the_order_of_the_images():
    differences = planted(np.random.default_rng(3), noise=0.1)
    found = paired_difference(differences)
    assert paired_difference(differences) == found
    assert_interval(paired_difference(differences[::-1]), (found.low, found.high), 1e-9)


@pytest.mark.parametrize(
    "spread",
    [
        {"by_seed": 0.02, "noise": 0.05},
        {"by_product": 0.1, "noise": 0.02, "products": 9},
        {"by_seed": 0.01, "by_product": 0.08, "noise": 0.15, "seeds": 6},
    ],
)
def test_intervals_hold_the_planted_effect_about_as_often_as_they_say(spread, monkeypatch):
    """At a level of 80%, so that few trials can tell an interval that is too wide as well as too narrow."""
    monkeypatch.setattr(statistics, "LEVEL", 0.8)
    monkeypatch.setattr(statistics, "RESAMPLES", 500)
    monkeypatch.setattr(statistics, "_DRAWS", 2000)
    generator = np.random.default_rng(4)
    found = [paired_difference(planted(generator, 0.03, **spread)) for _ in range(150)]
    assert 0.74 <= np.mean([one.low < 0.03 < one.high for one in found]) <= 0.92


@pytest.mark.parametrize(
    ("verdict", "plant"),
    [
        ("better", {"effect": 0.05, "seeds": 6, "noise": 0.1}),
        ("worse", {"effect": -0.2, "noise": 0.1}),
        ("equivalent", {"effect": 0.002, "seeds": 6, "noise": 0.03}),
        ("equivalent", {}),
        ("undecided", {"noise": 0.2}),
        ("undecided", {"effect": 0.03, "by_seed": 0.05}),
        ("undecided", {"effect": 0.5, "seeds": 1, "noise": 0.01}),
        ("undecided", {"seeds": 1}),
    ],
)
def test_planted_effects_get_their_verdicts(verdict, plant):
    assert paired_difference(planted(np.random.default_rng(5), products=480, **plant), 5).verdict == verdict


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
    assert Difference((low + high) / 2, low, high, seeds=3, products=9).verdict == verdict


def test_one_product_a_domain_gives_no_interval():
    found = paired_difference(table([[0.5, 0.5]] * 3, ["bags", "bags", "shoes"], ["a", "a", "b"]))
    assert (found.mean, found.verdict) == (0.5, "undecided") and np.isnan([found.low, found.high]).all()
