"""A report divides two runs' times only where the ratio measures the runs, and not their machines."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from drawing import draw
from report.simulated import write_run, write_study

import alcie

pytestmark = pytest.mark.slow
SMALL = Path(__file__).parents[1] / "core/small.yaml"
HERE = {"processor": "One make", "device": "cpu", "threads": 1}
GPU = HERE | {"device": "A GPU"}
PLAIN = {"training": 90.0, "validation": 10.0}
REPLAYING = PLAIN | {"replay": 50.0}


def times(factor, seconds=REPLAYING):
    return {part: factor * own for part, own in seconds.items()}


# For each model and strategy: the clock's seconds, then each machine with its CPU seconds.
RUNS = {
    ("blip2", "none"): (PLAIN, [(HERE, PLAIN)]),
    ("blip2", "alike"): (REPLAYING, [(HERE, REPLAYING)]),
    ("blip2", "waiting_for_a_core"): (times(3), [(HERE, REPLAYING)]),
    ("blip2", "with_cached_embeddings"): (REPLAYING | {"embedding": 999.0}, [(HERE, REPLAYING)]),
    ("blip2", "another_load"): (times(0.69), [(HERE, times(0.69))]),
    ("blip2", "another_processor"): (REPLAYING, [(HERE | {"processor": "Another make"}, REPLAYING)]),
    ("blip2", "more_threads"): (REPLAYING, [(HERE | {"threads": 2}, REPLAYING)]),
    ("blip2", "with_a_gpu"): (REPLAYING, [(GPU, REPLAYING)]),
    ("blip2", "moved"): (REPLAYING, [(HERE, REPLAYING), (HERE | {"processor": "Another make"}, times(0.1))]),
    ("blip2", "begun_unnamed"): (REPLAYING, [({"processor": None}, {}), (HERE, REPLAYING)]),
    ("blip2", "unnamed"): (REPLAYING, []),
    ("ofa", "none"): (PLAIN, [(GPU, times(0.1, PLAIN))]),
    ("ofa", "alike"): (REPLAYING, [(GPU, times(0.1, PLAIN))]),
    ("ofa", "sharing_the_gpu"): (times(2), [(GPU, times(0.1, PLAIN))]),
}


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    study = write_study(tmp_path_factory.mktemp("timed"), strategies=[])
    for (model, strategy), (clock, machines) in RUNS.items():
        run = write_run(study, model, strategy, 1)
        (run / "timings.json").write_text(json.dumps(clock))
        (run / "machines.json").unlink(missing_ok=True)
        if machines:
            records = [machine | {"cpu_seconds": seconds} for machine, seconds in machines]
            (run / "machines.json").write_text(json.dumps(records))
    draw(study, ("14", "15"), out=study)
    return study / "figures"


@pytest.mark.parametrize("name", ["cost", "scorecard", "retention_against_time"])
def test_a_ratio_is_given_only_for_one_machine_under_one_load(figures, name):
    ratios = pd.read_csv(figures / f"{name}.csv").set_index(["model", "strategy"])["relative"]
    assert len(ratios) == len(RUNS)
    assert ratios.dropna().to_dict() == {
        ("blip2", "none"): 1,
        ("blip2", "alike"): 1.5,
        ("blip2", "waiting_for_a_core"): 1.5,
        ("blip2", "with_cached_embeddings"): 1.5,
        ("ofa", "none"): 1,
        ("ofa", "alike"): 1.5,
    }


def test_the_table_prints_a_dash_for_the_others(figures):
    rows = [line.strip("| ").split("|") for line in (figures / "cost.md").read_text("utf-8").splitlines()]
    printed = {row[1].strip(): [entry.strip() for entry in row] for row in rows if len(row) > 2}
    assert "1.50" in printed["Waiting for a core"]
    assert printed["Another load"][-1] == printed["unnamed"][-1] == "–"


def test_a_run_names_each_machine_that_worked_on_it_and_is_the_same_run_on_another(tmp_path, monkeypatch):
    def train(strategy, processor):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities | {"cpu_name": processor})
        alcie.run(parameters, strategies=[strategy])
        path = tmp_path / f"runs/ofa-{strategy}-42/machines.json"
        return json.loads(path.read_text()) if path.exists() else []

    capabilities = dict(torch.cpu.get_capabilities())
    settings = {"strategies": ["none", "random"], "data.order": ["bottoms", "dresses"], "training.epochs": 1}
    parameters = alcie.load_parameters(SMALL, {"out": tmp_path, **settings})
    plain, replaying = train("none", "One make"), train("random", "Another make")
    assert [{key: own[key] for key in HERE} for own in plain] == [HERE]
    assert min(plain[0]["cpu_seconds"][part] for part in ("training", "validation", "captioning")) > 0
    # The first phase is shared, so it was timed on the first machine.
    assert [own["processor"] for own in replaying] == ["One make", "Another make"]
    assert ["replay" in own["cpu_seconds"] for own in replaying] == [False, True]
    assert train("none", "Another make") == plain
