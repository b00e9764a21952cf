"""nbval holds the numbered notebooks to their stored outputs. After a change that is meant to move one, run
`store_outputs.py`.
"""

import re
from xml.etree import ElementTree

import nbformat
import pytest
from commands import ROOT, python

from alcie.results.page import exhibits_in
from alcie.runner.notebooks import numbered_notebooks

NOTEBOOKS = numbered_notebooks()
TEXT_ONLY = """
def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "text/markdown", "stderr")
"""


def code_cells(notebook):
    return [cell for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code"]


def differences(notebooks, folder):
    """What nbval finds in each notebook. They share a kernel and forget each other's variables, as in a report."""
    reset = "get_ipython().reset()"
    cells = [
        (path, cell) for path in notebooks for cell in [nbformat.v4.new_code_cell(reset), *code_cells(path)]
    ]
    joined = [cell | {"id": str(number)} for number, (_, cell) in enumerate(cells)]
    nbformat.write(nbformat.from_dict(nbformat.v4.new_notebook() | {"cells": joined}), folder / "all.ipynb")
    (folder / "conftest.py").write_text(TEXT_ONLY)
    options = ["--disable-plugin-autoload", "-p", "nbval.plugin", "--nbval", "--nbval-current-env"]
    python(folder, "-m", "pytest", *options, "--junitxml=found.xml", "all.ipynb", statuses=(0, 1))
    found = dict.fromkeys(notebooks, "")
    for (path, _), case in zip(cells, ElementTree.parse(folder / "found.xml").iter("testcase"), strict=True):
        found[path] += "".join(f"{fault.tag}: {fault.text}\n" for fault in case)
    return found


@pytest.fixture(scope="module")
def found(request, tmp_path_factory):
    """Of the notebooks whose test was selected, and of one with a stale output."""
    tests = (item for item in request.session.items if item.function is test_nbval_finds_the_stored_outputs)
    folder = tmp_path_factory.mktemp("nbval")
    cell = nbformat.v4.new_code_cell("print('new')", outputs=[nbformat.v4.new_output("stream", text="old\n")])
    cell.execution_count = 1
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), stale := folder / "stale.ipynb")
    notebooks = [*(test.callspec.params["notebook"] for test in tests), stale]
    return {path.name: text for path, text in differences(notebooks, folder).items()}


@pytest.mark.slow
@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_nbval_finds_the_stored_outputs(notebook, found):
    assert not found[notebook.name], found[notebook.name][:6000]


@pytest.mark.slow
def test_nbval_notices_a_stale_output(found):
    assert "Cell outputs differ" in found["stale.ipynb"]


@pytest.mark.parametrize("notebook", sorted(ROOT.glob("notebooks/[0-9]*.ipynb")), ids=lambda path: path.stem)
def test_stored_outputs_are_there_and_small_and_name_no_path(notebook):
    outputs = [output for cell in nbformat.read(notebook, 4).cells for output in cell.get("outputs", ())]
    assert outputs and notebook.stat().st_size < 900_000
    texts = [output.get("text") or output["data"]["text/plain"] for output in outputs]
    assert [text for text in texts if re.search(r"(?<![\w.])/\w+/|[A-Z]:\\|Unavailable", text)] == []


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_stored_outputs_show_real_results(notebook):
    origins = {shown.origin for cell in nbformat.read(notebook, 4).cells for shown, _ in exhibits_in(cell)}
    wanted = {"09": "Synthetic", "12": "Published"}.get(
        notebook.name[:2], "Measured"
    )  # Photographs; ratings.
    assert any(wanted in origin for origin in origins)
