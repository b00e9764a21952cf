"""Notebooks 17 and 18 on the drawn study that comes with ALCIE, and the simulation of studies with orders."""

import numpy as np
import pytest
from cells import run_cells
from drawing import draw

import alcie
from alcie.config.loading import sweep_studies
from alcie.config.runs import run_settings
from alcie.results.loading import FIGURES

REHEARSAL = FIGURES / "rehearsal"


def final_means(sweep):
    """By value and strategy, straight from the scores, which this study has only of its runs' last phases."""
    studies = alcie.load_results(REHEARSAL).sweeps[sweep]
    return {int(value): own.scores.groupby("strategy")["score"].mean() for value, own in studies.items()}


def test_the_gain_at_each_capacity_is_that_of_the_scores():
    drawn, means = draw(REHEARSAL, "17"), final_means("capacity")
    assert {own.origin for own in drawn.values()} == {"Synthetic"} and len(drawn) == 3
    rows = drawn["remember_gain"].data
    expected = [
        means[row.capacity][row.strategy] - means[row.capacity]["reservoir"] for row in rows.itertuples()
    ]
    assert rows["difference"].tolist() == pytest.approx(expected, abs=1e-5) and len(rows) == 6
    assert (rows["low"] < rows["difference"]).all() and not rows["exploratory"].any()


def test_the_captions_needed_lie_where_each_curve_meets_the_baselines_score():
    drawn, means = draw(REHEARSAL, "18"), final_means("budget")
    assert {own.origin for own in drawn.values()} == {"Synthetic"} and len(drawn) == 3
    curves = {(row.budget, row.strategy): row.ACC for row in drawn["label_curves"].data.itertuples()}
    assert curves == pytest.approx(
        {(size, name): own[name] for size, own in means.items() for name in own.index}
    )
    rows = drawn["label_needed"].data
    assert len(rows) == 6
    for row in rows.itertuples():
        curve, target = (
            [own[row.strategy] for own in means.values()],
            means[row.baseline_budget]["buy_random"],
        )
        if row.needed == 0:
            assert curve[0] > target
        elif row.needed == np.inf:
            assert max(curve) < target
        else:
            assert np.interp(np.log(row.needed), np.log(list(means)), curve) == pytest.approx(target)


def test_counting_runs_as_replicates_gives_false_verdicts_and_counting_orders_does_not(monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # statsmodels collects after every correction.
    names = run_cells("appendix/false_verdicts.ipynb", "definitions")
    world = names["World"](seeds=6, products=36, by_seed=0.002, by_product=0, noise=0.01)
    rates = names["false_rates"](world, 5, 0.02, [0.0], 100)
    assert rates["order"] <= 0.05 and rates["run"] > 0.2


@pytest.mark.parametrize(
    ("profile", "runs"), [("remember", 320), ("remember_aerial", 320), ("label", 192), ("remember_blip2", 36)]
)
def test_a_declared_study_runs_what_it_declares_and_shares_one_alpha(profile, runs):
    studies = sweep_studies(alcie.load_parameters(profile))
    for study in studies:
        planned = {(own.model_name, own.strategy, own.seed, own.order) for own in run_settings(study)}
        assert planned == set(study.declared.runs())
    assert sum(len(study.declared.runs()) for study in studies) == runs
    assert sum(study.declared.alpha for study in studies) == pytest.approx(0.05)
