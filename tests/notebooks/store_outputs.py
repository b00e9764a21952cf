"""Run notebooks as they stand, and store their outputs in them, which nbval then holds them to.

python tests/notebooks/store_outputs.py [NOTEBOOK ...]      by default, 01 and all after it
"""

import base64
import io
import sys
import tempfile
from pathlib import Path

import nbformat
from PIL import Image

from alcie.runner.notebooks import execute, numbered_notebooks


def with_palette(png):
    """A picture in a third of the bytes."""
    content = io.BytesIO()
    image = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    image.quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(
        content, "PNG", optimize=True
    )
    return base64.b64encode(content.getvalue()).decode()


def store(executed, path):
    """Copy the outputs, less progress lines, which hold times and paths."""
    notebook = nbformat.read(path, 4)
    pairs = [pair for pair in zip(notebook.cells, executed.cells, strict=True) if pair[0].cell_type == "code"]
    for count, (cell, ran) in enumerate(pairs, 1):
        cell.execution_count = count
        cell.outputs = [output for output in ran.outputs if output.get("name") != "stderr"]
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
            if "image/png" in output.get("data", ()):
                output.data["image/png"] = with_palette(output.data["image/png"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    paths = [Path(name).resolve() for name in sys.argv[1:]] or numbered_notebooks()
    with tempfile.TemporaryDirectory() as scratch:
        for path, executed in zip(paths, execute(paths, Path(scratch), {}, Path(scratch)), strict=True):
            store(executed, path)
