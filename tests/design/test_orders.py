"""Orders of the domains as replicates."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import alcie
from alcie.base.files import read_csv, read_json, write_csv, write_json
from alcie.config.orders import domain_orders
from alcie.config.runs import Choice, run_settings
from alcie.metrics.statistics import paired_difference, replicates
from alcie.results.comparing import compare, waiting
from alcie.results.controls import at_the_end
from alcie.results.folders import collect_scores
from alcie.results.pilot import outlook
from alcie.results.sources import source_line
from alcie.results.verdict import verdict_text
from alcie.runner.planning import plan_runs

DECLARED = {"models": ["kernel"], "strategies": ["none"], "seeds": [7]}


@pytest.fixture(scope="module")
def parameters(drawn):
    return drawn("orders", strategies=["none", "random"], seeds=[7], orders=3, confirmatory=DECLARED)


@pytest.fixture(scope="module")
def results(parameters):
    return alcie.load_results(alcie.run(parameters))


def test_drawn_orders_begin_with_the_datas_own_differ_and_only_grow():
    three, every = domain_orders(3, "abc"), domain_orders(6, "abc")
    assert three[1] == ("a", "b", "c") and three.items() <= every.items() and len({*every.values()}) == 6


@pytest.mark.parametrize(
    ("orders", "words"),
    [
        (7, "only 6 order"),
        (0, "give a number"),
        (True, "give a number"),
        (["shoes", "tops"], "a list of domains for each order"),
        ([["shoes", "tops"]], "must name each of the domains once"),
        ([["tops", "shoes", "accessories"]] * 2, "listed twice"),
    ],
)
def test_impossible_orders_are_refused_before_anything_is_written(drawn, orders, words):
    with pytest.raises(alcie.AlcieError, match=words):
        alcie.run(drawn("refused", orders=orders))
    assert not drawn("refused").out.exists()


def test_a_seed_draws_other_numbers_in_each_order_and_its_own_in_the_first(drawn):
    seeds = [own.random_seed for own in run_settings(drawn("x", seeds=[1, 2], orders=3))]
    assert seeds[:2] == [1, 2] and len({*seeds}) == 6


def test_each_run_learns_its_order_and_is_summarised_by_it(results):
    assert results.orders == {number: [*own] for number, own in domain_orders(3, results.domains).items()}
    assert len({own[-1] for own in results.orders.values()}) > 1
    scores = read_csv(results.folder / "scores.csv")
    for (strategy, order), own in scores.groupby(["strategy", "order"]):
        assert own["after_domain"].unique().tolist() == (domains := results.orders[order])
        last = own[own["after_domain"] == domains[-1]].set_index("test_domain")["score"]
        fresh = own[own["after_domain"] == own["test_domain"]].set_index("test_domain")["score"]
        row = results.summaries.set_index(["strategy", "order"]).loc[strategy, order]
        assert (row["ACC"], row["BWT"]) == pytest.approx((last.mean(), (last - fresh)[domains[:-1]].mean()))
    assert at_the_end(results)[0]["shuffled"].notna().all()
    assert results.of_order(3).domains == results.orders[3] and len(results.of_order(3).runs) == 2


@pytest.mark.parametrize("of", ["ACC", "BWT", "just_learned"])
def test_a_comparison_is_the_mean_over_orders(results, of):
    means = results.summaries.groupby("strategy")[of].mean()
    (row,) = compare(results, of=of).to_dict("records")
    assert row["difference"] == pytest.approx(means["none"] - means["random"], abs=1e-5)
    assert (row["orders"], row["exploratory"]) == (3, of != "ACC")


def test_readers_are_told_of_the_orders(results, parameters):
    assert "seed 7 in 3 orders" in source_line(results)
    assert "in order 1 alone" in source_line(results.of_order())
    assert "on 3 seeds" in verdict_text(results.folder)
    lines = outlook(alcie.load_parameters(parameters, {"pilot": results.folder, "orders": 5}))
    assert "Power of 5 orders" in lines[0] and "3 orders" in lines[2]


def test_the_seeds_of_an_order_count_once():
    by_order = np.array([0.02, -0.01, 0.05, 0.03])
    columns = pd.MultiIndex.from_product([range(5), range(4)], names=["seed", "order"])
    index = pd.MultiIndex.from_product([["a"], range(10)], names=["test_domain", "product"])
    found = paired_difference(replicates(pd.DataFrame(np.tile(by_order, (10, 5)), index, columns)))
    assert (found.low, found.high) == pytest.approx(
        tuple(stats.ttest_1samp(by_order, 0).confidence_interval())
    )


def test_a_verdict_waits_for_every_declared_order_and_none_can_be_added(results, parameters, tmp_path):
    with pytest.raises(alcie.AlcieError, match="too late to change confirmatory.orders"):
        alcie.run(alcie.load_parameters(parameters, {"orders": 4}))
    copy = shutil.copytree(results.folder, tmp_path / "copy")
    shutil.rmtree(copy / "runs/kernel-none-7_order2")
    assert waiting(alcie.load_results(copy)).endswith("(7_order2)")


def test_a_folder_from_before_orders_is_the_first_and_is_not_trained_again(results, parameters, tmp_path):
    copy = shutil.copytree(results.folder, tmp_path / "old", ignore=shutil.ignore_patterns("*_order*"))
    for path in copy.glob("runs/*/manifest.json"):
        write_json(path, {key: value for key, value in read_json(path).items() if key != "order"})
    assert set(alcie.load_results(copy).scores["order"]) == {1}
    more = {"out": copy, "confirmatory": None, "orders": 2}
    left = plan_runs(alcie.load_parameters(parameters, more), Choice()).left()
    assert [job.folder.name for job in left] == ["kernel-none-7_order2", "kernel-random-7_order2"]
    with pytest.raises(alcie.AlcieError, match=r"\[accessories, shoes, tops\] as order 1, not \[tops, shoes"):
        alcie.run(alcie.load_parameters(parameters, more | {"orders": [results.domains[::-1]]}))


@pytest.mark.parametrize("edited", [False, True])
def test_scores_from_before_orders_are_set_aside_only_if_a_person_edited_them(results, tmp_path, edited):
    copy = shutil.copytree(results.folder, tmp_path / "old", ignore=shutil.ignore_patterns(".written.json"))
    write_csv(copy / "scores.csv", read_csv(copy / "scores.csv").drop(columns="order")[int(edited) :])
    collect_scores(copy)
    assert "order" in read_csv(copy / "scores.csv") and (copy / "edited").exists() == edited


def test_run_refuses_an_unlisted_model_and_adds_an_unlisted_seed(drawn):
    with pytest.raises(alcie.AlcieError, match="no model 'ofa', only kernel"):
        alcie.run(drawn("chosen"), models=["ofa"])
    assert not drawn("chosen").out.exists()
    out = alcie.run(drawn("chosen"), strategies=["typical"], seeds=[5])
    assert [path.name for path in out.glob("runs/*")] == ["kernel-typical-5"]
