"""Run the numbered notebooks and the tutorial on the tiny profile, and store their outputs.

python tests/notebooks/store_outputs.py     after a change that is meant to move them; then read the diff
"""

import tempfile
from pathlib import Path

import nbformat
import papermill

import alcie
from alcie.runner.notebooks import execute_notebooks
from alcie.runner.study import run_whole

NOTEBOOKS = Path(__file__).resolve().parents[2] / "notebooks"


def store(executed, path):
    """Copy outputs, but none that nbval ignores: those hold times and paths."""
    notebook = nbformat.read(path, 4)
    ran = [cell for cell in executed.cells if "injected-parameters" not in cell.metadata.get("tags", ())]
    pairs = [(cell, own) for cell, own in zip(notebook.cells, ran, strict=True) if cell.cell_type == "code"]
    for count, (cell, own) in enumerate(pairs, 1):
        ignored = "nbval-ignore-output" in cell.metadata.get("tags", ())
        cell.execution_count = count
        cell.outputs = [] if ignored else [output for output in own.outputs if output.get("name") != "stderr"]
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
    nbformat.write(notebook, path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out:
        parameters = alcie.load_parameters("tiny", {"out": out})
        run_whole(parameters)
        execute_notebooks(parameters)
        for path in sorted(NOTEBOOKS.glob("[0-9]*.ipynb")):
            store(nbformat.read(Path(out, "notebooks", path.name), 4), path)
        tutorial = NOTEBOOKS / "tutorial.ipynb"
        store(papermill.execute_notebook(tutorial, None, cwd=Path(out, "notebooks")), tutorial)
