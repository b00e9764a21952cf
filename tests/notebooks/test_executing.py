"""`alcie reproduce`, with notebooks of a few cells in place of the real ones."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from report.simulated import write_study

from alcie.base.files import read_json, write_json
from alcie.runner.notebooks import build_report

pytestmark = pytest.mark.slow

DRAWS = """import alcie
from alcie.results.exhibits import exhibit
with exhibit(alcie.load_results(study, out), "%s", "Mine") as save:
    save("%s")"""
METADATA = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}


def write_notebooks(folder, **sources):
    for number, (name, source) in enumerate(sources.items(), 1):
        cells = [new_code_cell("study = None\nout = None", metadata={"tags": ["parameters"]})]
        notebook = new_notebook(cells=[*cells, new_code_cell(source)], metadata=METADATA)
        nbformat.write(notebook, folder / f"0{number}_{name}.ipynb")


@pytest.fixture
def reproduce(tmp_path, command):
    def run(**sources):
        write_notebooks(tmp_path, **sources)
        return command("reproduce", "published", "--out", tmp_path / "my results", "--notebooks", tmp_path)

    return run


def test_each_notebook_starts_clean_and_the_page_holds_what_they_drew(reproduce, tmp_path, monkeypatch):
    (theirs := tmp_path / "theirs").mkdir()  # Nor is any code imported from the working directory.
    (theirs / "tabulate.py").write_text("raise SystemError('their code ran')")
    monkeypatch.chdir(theirs)
    result = reproduce(
        draws=DRAWS % ("table_9_1", "Found."),
        follows="'save' in globals(), len(In)",
    )
    page = tmp_path / "my results/report.html"
    assert result.status == 0 and str(page) in result.printed
    assert "Table 9.1. Mine" in page.read_text("utf-8")
    last = nbformat.read(page.parent / "notebooks/02_follows.ipynb", 4).cells[-1]
    assert (last.outputs[0].data["text/plain"], last.execution_count) == ("(False, 4)", 3)


def test_drawing_again_drops_what_is_stale_and_keeps_what_a_person_wrote(reproduce, tmp_path):
    out = tmp_path / "my results"
    reproduce(first=DRAWS % ("edited", "Old."), second=DRAWS % ("stale", "Old."))
    theirs = {"figures/edited.md": "my words", "figures/notes.txt": "my notes", "report.html": "my page"}
    for name, text in theirs.items():
        (out / name).write_text(text)
    for _ in range(2):
        assert reproduce(first=DRAWS % ("edited", "New."), second="").status == 0
    assert sorted(path.name for path in out.glob("figures/[!.]*")) == ["README.md", "edited.md", "notes.txt"]
    assert "New." in (out / "figures/edited.md").read_text("utf-8")
    kept = {path.name.partition("-")[2]: path.read_text() for path in out.glob("edited/*")}
    assert kept == {"edited.md": "my words", "report.html": "my page"}


def test_the_page_says_first_what_is_left_out_and_how_the_domains_were_made(tmp_path):
    study = write_study(tmp_path / "study", ["none"])
    (study / "runs/blip2-none-2/manifest.json").write_text("{")
    write_json(summary := study / "data/summary.json", read_json(summary) | {"clustered": "by their words"})
    write_notebooks(tmp_path, draws=DRAWS % ("mine", "Found."))
    opening = build_report(study, notebooks=tmp_path).read_text("utf-8").partition("<nav>")[0]
    assert "The run blip2-none-2 is left out" in opening and "made by clustering: by their words" in opening


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("1 / 0", "01_bad.ipynb stopped at cell 3: ZeroDivisionError"),
        ("import os; os._exit(1)", "kernel died"),
    ],
)
def test_a_notebook_that_fails_is_named(reproduce, source, message):
    status, _, errors = reproduce(bad=source)
    assert status == 2 and message in errors
