"""Run the notebooks on a profile, and store their outputs.

python tests/notebooks/store_outputs.py tiny            into expected.json, which nbval holds them to
python tests/notebooks/store_outputs.py quick [OUT]     into the notebooks. OUT may hold the finished study
"""

import base64
import io
import sys
import tempfile
from pathlib import Path

import nbformat
import papermill
from PIL import Image

import alcie
from alcie.base.files import write_json
from alcie.runner.notebooks import execute_notebooks
from alcie.runner.study import run_whole

NOTEBOOKS = Path(__file__).resolve().parents[2] / "notebooks"


def tags(cell):
    return set(cell.metadata.get("tags", ()))


def code_cells(notebook):
    return [
        cell
        for cell in notebook.cells
        if cell.cell_type == "code" and "injected-parameters" not in tags(cell)
    ]


def outputs(cell):
    return [output for output in cell.outputs if output.get("name") != "stderr"]


def texts(cell):
    """What nbval compares, a list of lines for each output."""
    shown = [] if "nbval-ignore-output" in tags(cell) else outputs(cell)
    return [[own.output_type, *(own.get("text") or own.data["text/plain"]).split("\n")] for own in shown]


def with_palette(png):
    """A picture in a third of the bytes."""
    content = io.BytesIO()
    image = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    image.quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(
        content, "PNG", optimize=True
    )
    return base64.b64encode(content.getvalue()).decode()


def store(executed, path):
    """Copy outputs, but none of a cell that trains: those hold times and paths."""
    notebook = nbformat.read(path, 4)
    for count, (cell, ran) in enumerate(zip(code_cells(notebook), code_cells(executed), strict=True), 1):
        trains = "nbval-ignore-output" in tags(cell) and "exhibit" not in tags(cell)
        cell.execution_count, cell.outputs = count, [] if trains else outputs(ran)
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
            if "image/png" in output.get("data", ()):
                output.data["image/png"] = with_palette(output.data["image/png"])
    nbformat.write(notebook, path)


def main(profile, out):
    parameters = alcie.load_parameters(
        profile, {"out": out, "models.blip2": None}
    )  # OFA learns drawn garments better.
    run_whole(parameters)
    execute_notebooks(parameters)
    executed = {path.name: nbformat.read(path, 4) for path in sorted(Path(out, "notebooks").glob("*.ipynb"))}
    if profile == "tiny":
        expected = {name: [texts(cell) for cell in code_cells(own)] for name, own in executed.items()}
        write_json(Path(__file__).with_name("expected.json"), expected)
        return
    executed["00_method.ipynb"] = papermill.execute_notebook(NOTEBOOKS / "00_method.ipynb", None, cwd=out)
    for name, own in executed.items():
        store(own, NOTEBOOKS / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*[*sys.argv[1:], scratch][:2])
