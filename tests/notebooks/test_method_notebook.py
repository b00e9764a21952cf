"""Notebook 00: its loop is the library's, and all of it runs."""

import matplotlib
import nbformat
import pandas as pd
import pytest

import alcie
from alcie.base.bundled import bundled
from alcie.base.files import read_csv
from alcie.memory import strategies

pytestmark = pytest.mark.slow

CELLS = [
    cell
    for cell in nbformat.read(bundled("notebooks") / "00_method.ipynb", 4).cells
    if cell.cell_type == "code"
]
SHORT = {
    "training.epochs": 2,
    "models.ofa.width": 32,
    "models.ofa.dropout": 0.1,
    "metrics": ["rouge_l"],
    "sweeps": {},
}


@pytest.mark.parametrize(("strategy", "accumulation"), [("random", 1), ("uncertainty", 2), ("hybrid", 1)])
def test_the_loop_writes_the_captions_of_alcie_run(tmp_path, strategy, accumulation):
    own = {"out": tmp_path, "strategies": [strategy], "evaluation": {}, "training.accumulation": accumulation}
    parameters = alcie.load_parameters("tiny", SHORT | own | {"replay": {"every": 6, "weight": 0.5}})
    (loop,) = (cell.source for cell in CELLS if "loop" in cell.metadata.get("tags", ()))
    exec(loop, names := {"pd": pd})
    run = alcie.start(parameters)
    scores = names["learn"](run, getattr(strategies, strategy), every=6, weight=0.5)

    folder = alcie.run(parameters) / "runs" / run.settings.name
    assert run.captions.values.tolist() == read_csv(folder / "captions.csv").values.tolist()
    assert (
        scores["rouge_l"].tolist()
        == read_csv(folder / "scores.csv").query("split == 'test'")["score"].tolist()
    )
    run.save(tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == (folder / "model.safetensors").read_bytes()


def test_it_runs_and_replay_keeps_more_of_the_first_domain(tmp_path):
    matplotlib.use("agg")
    names = {"profile": "tiny", "out": tmp_path}
    for cell in CELLS[1:]:
        exec(cell.source, names)
    without, replaying = (names[name]["first domain"].iloc[-1] for name in ("without", "replaying"))
    assert replaying < without
    assert names["remembering"].evaluate([names["last_word"]]).shape == (3, 1)
