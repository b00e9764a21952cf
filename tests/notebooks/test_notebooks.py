"""The numbered notebooks on the tiny profile, against the outputs stored in them.

After a change that is meant to move those outputs, run store_outputs.py.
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

from alcie.base.files import read_csv
from alcie.report import build_report
from alcie.report.exhibits import saved
from alcie.runner.study import JUST_RUN

ROOT = Path(__file__).resolve().parents[2]
NOTEBOOKS = sorted(ROOT.glob("notebooks/[0-9]*.ipynb"))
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
        shutil.copy(notebook, folder)
    startup.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("kernel_startup.py"), startup)
    options = [
        "--nbval",
        "--nbval-current-env",
        "--nbval-sanitize-with",
        Path(__file__).with_name("nbval.cfg"),
    ]
    variables = {JUST_RUN: str(study.resolve()), "IPYTHONDIR": str(startup.parents[1])}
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
    assert [name for name, why in missing.items() if not re.search("BLIP-2|BERTScore", why)] == []


def test_the_report_command_draws_all_that_the_notebooks_do(study, nbval, tmp_path):
    build_report(study, tmp_path)
    assert [(e.name, e.kind) for e in saved(tmp_path)] == [(e.name, e.kind) for e in saved(study)]


@each_notebook
def test_stored_outputs_are_there_and_small_and_name_no_path(notebook):
    outputs = [output for cell in nbformat.read(notebook, 4).cells for output in cell.get("outputs", ())]
    assert outputs and notebook.stat().st_size < 500_000
    texts = [output["data"]["text/plain"] for output in outputs]
    assert [text for text in texts if re.search(r"(?<![\w.])/\w+/|[A-Z]:\\", text)] == []
