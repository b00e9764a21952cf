"""A user's own strategies in a real study: one typed into a notebook, and one beside the parameter file."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import yaml

import alcie
from alcie.base.bundled import bundled

pytestmark = pytest.mark.slow

BESIDE = """
SCALE = 2

def helper(batch):
    return SCALE * batch.ids

def by_id(batch, k, sign=1):
    print("a strategy may print")
    return batch.top(sign * helper(batch), k), sign * helper(batch)

def positions(batch, k):
    return range(k), batch.losses
"""
CELLS = [
    "import alcie\nSIGN = -1",
    "def lowest(batch):\n    return SIGN * batch.ids",
    "def typed(batch, k):\n    return batch.top(lowest(batch), k), lowest(batch)",
]
RUN = """
parameters = alcie.load_parameters("work/study.yaml")
try:
    alcie.run(alcie.load_parameters(parameters, {"strategies": [*parameters.strategies, typed]}))
    print("answer: done")
except alcie.AlcieError as error:
    print("answer:", error)
"""
SHELL = """
import json, sys
from IPython import InteractiveShell
for cell in json.loads(sys.argv[1]):
    InteractiveShell.instance().run_cell(cell).raise_error()
"""


def in_a_new_notebook(folder, cells):
    command = [sys.executable, "-P", "-c", SHELL, json.dumps(cells)]
    printed = subprocess.check_output(command, cwd=folder, text=True)
    return [line.removeprefix("answer: ") for line in printed.splitlines() if line.startswith("answer: ")]


def weights(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("out/runs/*/model.safetensors")}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    values = yaml.safe_load((bundled("parameters") / "tiny.yaml").read_text()) | {
        "out": "out",
        "strategies": [
            "random",
            "mine:by_id",
            {"label": "reversed", "selection": "mine.py:by_id", "arguments": {"sign": -1}},
        ],
        "training": {"epochs": 1, "batch_size": 16},
        "memory": {"capacity": 8},
        "evaluation": {"validation": False},
        "metrics": ["rouge_l"],
        "sweeps": {},
        "launcher": {"workers": 2, "threads": 1},
    }
    values["data"] |= {"order": ["accessories", "bottoms"], "train_per_domain": 16}
    (folder / "work").mkdir()
    (folder / "work" / "study.yaml").write_text(yaml.safe_dump(values))
    (folder / "work" / "mine.py").write_text(BESIDE)
    assert in_a_new_notebook(folder, [*CELLS, RUN]) == ["done"]
    return folder


@pytest.fixture
def moved(trained, tmp_path, forget, monkeypatch):
    """A copy of it, as the working directory."""
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_two_workers_store_what_each_strategy_chose(trained):
    catalogue = pd.read_csv(trained / "out/data/catalogue.csv")  # A sample's number is its row.
    train = catalogue[catalogue["split"] == "train"].groupby("domain")
    for label, factor, rows in (
        ("by_id", 2, train.tail(4)),
        ("reversed", -2, train.head(4)),
        ("typed", -1, train.head(4)),
    ):
        stored = pd.read_csv(trained / f"out/runs/ofa-{label}-42/buffer.csv").query(
            "after_domain == 'bottoms'"
        )
        assert dict(zip(stored["id"], stored["score"], strict=True)) == dict(
            zip(rows["id"], factor * rows.index, strict=True)
        )


def test_they_stand_in_the_comparison(moved):
    results = alcie.load_results(moved / "out")
    assert sorted(results.strategies) == ["by_id", "random", "reversed", "typed"]
    assert set(results.summaries["strategy"]) == set(results.strategies)


def test_a_new_notebook_keeps_the_runs_until_a_cell_is_edited(moved):
    before, cells = weights(moved), ["batch = ids = 'unrelated'", *reversed(CELLS), RUN]
    for number, old, new in ((0, "-1", "-2"), (1, "*", "+"), (2, ", k), ", ", 1), ")):
        cells += [CELLS[number].replace(old, new), RUN, CELLS[number]]
    first, *edited, restored = in_a_new_notebook(moved, [*cells, RUN])
    assert (first, restored) == ("done", "done")
    assert ["was made with strategies.typed.source" in answer for answer in edited] == [True] * 3
    assert len(before) == 4 and weights(moved) == before


def test_an_edited_file_is_refused(moved):
    (moved / "work/mine.py").write_text(BESIDE.replace("SCALE = 2", "SCALE = 3"))
    with pytest.raises(alcie.AlcieError, match="was made with strategies.by_id.source"):
        alcie.run(alcie.load_parameters("work/study.yaml"))


@pytest.mark.parametrize(
    ("selection", "message"), [("mine:positions", "not positions"), ("mien:by_id", "cannot be imported")]
)
def test_a_mistake_stops_the_study_before_anything_is_written(moved, selection, message):
    with pytest.raises(alcie.AlcieError, match=message):
        alcie.run(alcie.load_parameters("work/study.yaml", {"strategies": ["none", selection], "out": "new"}))
    assert not (moved / "new").exists()
