"""The appendix notebook on the penalties of EWC and LwF, on plain colours."""

from pathlib import Path

import pandas as pd
import pytest
from cells import run_cells

import alcie

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def notebook():
    return run_cells("appendix/penalties.ipynb", "definitions")


@pytest.fixture(scope="module")
def table(notebook, toy):
    tries = {"ewc": (500, 0), "lwf": (30, 0)}
    return notebook["measure"](toy("none", training__epochs=10), tries).set_index(["method", "strength"])


def test_the_committed_figures_are_of_the_strengths_that_the_profile_tries(notebook):
    stored = pd.read_csv(ROOT / "figures/methods/penalties.csv").query("strength > 0")
    tried = stored.groupby("method")["strength"].agg(tuple).to_dict()
    assert notebook["declared"](alcie.load_parameters("methods")) == tried


def test_every_try_starts_from_the_same_weights_and_batches(table):
    assert table.loc[("before", 0), ["squared_distance", "ewc_penalty", "kl_on_new"]].tolist() == [0, 0, 0]
    for name in ("ewc", "lwf"):
        assert table.loc[(name, 0)].tolist() == table.loc[("none", 0)].tolist()


@pytest.mark.parametrize(("one", "held"), [(("ewc", 500), "ewc_penalty"), (("lwf", 30), "kl_on_new")])
def test_a_penalty_lowers_what_it_names(table, one, held):
    assert 0 < table.loc[one, held] < table.loc[("none", 0), held] / 5
