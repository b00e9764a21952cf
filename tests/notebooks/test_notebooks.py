"""The numbered notebooks on the tiny profile, against expected.json.

After a change that is meant to move those outputs, run `store_outputs.py tiny`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest

from alcie.base.files import read_csv, read_json
from alcie.report import build_report
from alcie.report.exhibits import saved

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
METHOD, *NOTEBOOKS = sorted(ROOT.glob("notebooks/[0-9]*.ipynb"))
TEXT_ONLY = """
def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "text/markdown", "stderr")
"""
each_notebook = pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)


def python(folder, *arguments, check=True, **variables):
    """Run this Python on this checkout."""
    search = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search, **variables}
    result = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert not check or result.returncode == 0, result.stderr[-3000:]
    return result


def with_expected_outputs(path):
    """The notebook as it should be once it has run on `tiny`."""
    notebook, expected = (
        nbformat.read(path, 4),
        read_json(Path(__file__).with_name("expected.json"))[path.name],
    )
    for cell, outputs in zip(
        (cell for cell in notebook.cells if cell.cell_type == "code"), expected, strict=True
    ):
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source = cell.source.replace('"quick"', '"tiny"')
        cell.execution_count, cell.outputs = 1, []
        for kind, *lines in outputs:
            text = "\n".join(lines)
            content = {"text": text} if kind == "stream" else {"data": {"text/plain": text}}
            cell.outputs.append(nbformat.v4.new_output(kind, **content))
    return notebook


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
def nbval(study):
    """nbval's result for each cell, and every module that a kernel imported. Copies of the notebooks run."""
    folder, startup = study.parents[1] / "notebooks", study.parents[1] / "ipython/profile_default/startup"
    folder.mkdir()
    for notebook in NOTEBOOKS:
        nbformat.write(with_expected_outputs(notebook), folder / notebook.name)
    (folder / "conftest.py").write_text(TEXT_ONLY)
    startup.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("kernel_startup.py"), startup)
    options = [
        "--nbval",
        "--nbval-current-env",
        "--nbval-sanitize-with",
        Path(__file__).with_name("nbval.cfg"),
    ]
    variables = {"IPYTHONDIR": str(startup.parents[1])}
    python(folder, "-m", "pytest", *options, "--junit-xml=cells.xml", check=False, **variables)
    return list(ElementTree.parse(folder / "cells.xml").iter("testcase")), (
        folder / "modules.txt"
    ).read_text()


def test_papermill_runs_one_experiment_by_itself(begun):
    folder, scores = begun
    assert set(scores["strategy"]) == {"random"}
    assert "ROUGE-L: OFA with random sampling" in (folder / "random.ipynb").read_text("utf-8")


@each_notebook
def test_nbval_finds_the_stored_outputs(nbval, notebook):
    cells = [cell for cell in nbval[0] if notebook.stem in cell.get("classname")]
    failures = [problem.text for cell in cells for problem in cell if problem.tag in ("failure", "error")]
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    assert len(cells) == sum(cell.cell_type == "code" for cell in nbformat.read(notebook, 4).cells)


def test_no_notebook_of_a_finished_study_imports_torch(nbval):
    modules = set(nbval[1].split())
    assert "seaborn" in modules and not modules & {"torch", "transformers"}


def test_the_notebooks_draw_all_that_a_study_of_one_model_can_have(study, nbval):
    missing = {e.name: e.note for e in saved(study) if e.kind == "unavailable"}
    assert {"table_5_2", "table_5_14", "figure_4_2", "figure_5_5"} <= {e.name for e in saved(study)} - {
        *missing
    }
    assert [
        name
        for name, why in missing.items()
        if not re.search("pretrained|BLIP-2|BERTScore|method|router|declares no comparison", why)
    ] == []


def test_the_report_command_draws_all_that_the_notebooks_do(study, nbval, tmp_path):
    build_report(study, tmp_path)
    assert [(e.name, e.kind) for e in saved(tmp_path)] == [(e.name, e.kind) for e in saved(study)]


def test_uncertainty_is_shown_picking_the_higher_entropies_of_a_batch_that_it_saw(study, nbval):
    shown = read_csv(study / "figures/picks_uncertainty.csv")
    assert shown["picked"].tolist() == [True, True, False, False] and shown["entropy"].is_monotonic_decreasing
    buffer = read_csv(study / "runs/ofa-uncertainty-42/buffer.csv").query("after_domain == 'accessories'")
    both = shown.merge(buffer, on="id")
    assert len(both) and both["score_x"].tolist() == pytest.approx(both["score_y"].tolist(), abs=0.006)


@pytest.mark.parametrize("notebook", [METHOD, *NOTEBOOKS], ids=lambda path: path.stem)
def test_stored_outputs_are_there_and_small_and_name_no_path(notebook):
    outputs = [output for cell in nbformat.read(notebook, 4).cells for output in cell.get("outputs", ())]
    assert outputs and notebook.stat().st_size < 500_000
    texts = [output.get("text") or output["data"]["text/plain"] for output in outputs]
    assert [text for text in texts if re.search(r"(?<![\w.])/\w+/|[A-Z]:\\", text)] == []
