"""`alcie reproduce`, with notebooks of a few cells in place of the real ones."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from typer.testing import CliRunner

from alcie.base.errors import AlcieError
from alcie.cli import app
from alcie.runner import notebooks

pytestmark = pytest.mark.slow

OPENING = "import alcie\nfrom alcie import report\nparameters = alcie.notebook_parameters(globals())"
METADATA = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    monkeypatch.setattr(notebooks, "bundled", lambda _: tmp_path)

    def run(**sources):
        for number, (name, source) in enumerate(sources.items(), 1):
            cells = [new_code_cell("profile = out = None", metadata={"tags": ["parameters"]})]
            notebook = new_notebook(cells=[*cells, new_code_cell(source)], metadata=METADATA)
            nbformat.write(notebook, tmp_path / f"0{number}_{name}.ipynb")
        return CliRunner().invoke(app, ["reproduce", "published", "--out", str(tmp_path / "my results")])

    return run


def test_each_notebook_starts_clean_and_the_page_holds_what_they_drew(reproduce, tmp_path):
    result = reproduce(
        draws=f"{OPENING}\nreport.dataset_table(alcie.load_results(parameters.out))",
        follows="'parameters' in globals(), len(In)",
    )
    page = tmp_path / "my results/report.html"
    assert result.exit_code == 0 and str(page) in result.stdout
    assert "Table 5.1. Dataset statistics" in page.read_text("utf-8")
    last = nbformat.read(page.parent / "notebooks/02_follows.ipynb", 4).cells[-1]
    assert (last.outputs[0].data["text/plain"], last.execution_count) == ("(False, 4)", 3)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("1 / 0", "01_bad.ipynb stopped at cell 3: ZeroDivisionError"),
        ("import os; os._exit(1)", "kernel died"),
    ],
)
def test_a_notebook_that_fails_is_named(reproduce, source, message):
    error = reproduce(bad=source).exception
    assert isinstance(error, AlcieError) and message in str(error)
