"""`tiny` is trained and drawn through the numbered notebooks.

After a change that is meant to move its captions, copy them from the failure into tiny_captions.json.
"""

import re
import shutil
from pathlib import Path

import nbformat
import pytest
from commands import ROOT, python

import alcie
from alcie.base.files import read_csv, read_json
from alcie.results.page import exhibits_in
from alcie.runner.notebooks import numbered_notebooks


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    """A working folder in which plain papermill has run one experiment, and that experiment's scores."""
    folder = tmp_path_factory.mktemp("notebooks")
    profile = ROOT / "parameters/tiny.yaml"
    python(folder, "-m", "papermill", ROOT / "notebooks/03_random.ipynb", "random.ipynb", "-f", profile)
    return folder, read_csv(folder / "results/tiny/scores.csv")


@pytest.fixture(scope="module")
def study(begun):
    """The same study, finished."""
    python(begun[0], "-m", "alcie", "run", "tiny")
    return begun[0] / "results/tiny"


@pytest.fixture(scope="module")
def report(study):
    """Its report's folder, from ALCIE's notebooks and one more, which prints what the kernel has imported."""
    own = shutil.copytree(
        ROOT / "notebooks", study.parents[1] / "own", ignore=shutil.ignore_patterns("results")
    )
    last = nbformat.read(numbered_notebooks()[0], 4)
    last.cells = [nbformat.v4.new_code_cell("import sys; print(*sys.modules)")]
    nbformat.write(last, own / "99_modules.ipynb")
    before = {path: path.stat().st_mtime_ns for path in study.rglob("*")}
    python(own.parent, "-m", "alcie", "report", study, "--out", "drawn", "--notebooks", own)
    assert {path: path.stat().st_mtime_ns for path in study.rglob("*")} == before
    return own.parent / "drawn"


@pytest.mark.slow
def test_papermill_runs_one_experiment_by_itself(begun):
    folder, scores = begun
    assert set(scores["strategy"]) == {"random"}
    assert set(read_csv(folder / "results/tiny/figures/curves_random.csv")["strategy"]) == {"random"}


@pytest.mark.slow
def test_tiny_trains_to_the_same_captions_and_buffers(study):
    results = alcie.load_results(study)
    captions = results.gather("captions.csv").groupby(["strategy", "after_domain"])["caption"].unique()
    stored = (
        results.gather("buffer.csv").query("after_domain == 'shoes'").groupby("strategy")["id"].agg(" ".join)
    )
    found = {", ".join(key): list(texts) for key, texts in captions.items()} | stored.to_dict()
    found |= results.summaries.groupby("metric")["ACC"].mean().round(3).to_dict()
    assert found == read_json(Path(__file__).with_name("tiny_captions.json"))


@pytest.mark.slow
def test_no_notebook_of_a_finished_study_imports_torch(report):
    modules = set(nbformat.read(report / "notebooks/99_modules.ipynb", 4).cells[-1].outputs[0].text.split())
    assert "seaborn" in modules and not modules & {"torch", "transformers"}


@pytest.mark.slow
def test_the_notebooks_draw_all_that_a_study_of_one_model_can_have(report):
    cells = [cell for path in report.glob("notebooks/*.ipynb") for cell in nbformat.read(path, 4).cells]
    shown = {own.name: own for cell in cells for own, _ in exhibits_in(cell)}
    missing = {name: own.note for name, own in shown.items() if own.kind == "unavailable"}
    assert {"table_5_2", "table_5_14", "figure_4_2", "figure_5_5"} <= shown.keys() - missing
    excused = (
        "closed-form|pretrained|BLIP-2|BERTScore|method|router|declares no comparison|rating|no sweep with"
    )
    assert {name: why for name, why in missing.items() if not re.search(excused, why)} == {}


@pytest.mark.slow
def test_uncertainty_is_shown_picking_the_higher_entropies_of_a_batch_that_it_saw(study, report):
    shown = read_csv(report / "figures/picks_uncertainty.csv")
    assert shown["picked"].tolist() == [True, True, False, False] and shown["entropy"].is_monotonic_decreasing
    buffer = read_csv(study / "runs/ofa-uncertainty-42/buffer.csv").query("after_domain == 'accessories'")
    both = shown.merge(buffer, on="id")
    assert len(both) and both["score_x"].tolist() == pytest.approx(both["score_y"].tolist(), abs=0.006)
