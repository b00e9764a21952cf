"""Redraw a study without running it. The numbered notebooks say what is drawn."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from alcie import report
from alcie.base.bundled import bundled
from alcie.base.files import read_json
from alcie.report.exhibits import clear
from alcie.report.page import assemble
from alcie.results.loading import load_results


def exhibit_cells() -> Iterator[tuple[str, str]]:
    """Each cell tagged `exhibit`: its notebook's name, and its code."""
    for notebook in sorted(bundled("notebooks").glob("[0-9]*.ipynb")):
        for cell in read_json(notebook)["cells"]:
            if "exhibit" in cell["metadata"].get("tags", ()):
                yield notebook.name, "".join(cell["source"])


def build_report(folder: Path | str, out: Path | str | None = None) -> Path:
    """Redraw every table and figure of the study in `folder`, and return the path of its report page.

    With `out`, everything is written there and `folder` is only read. Each notebook cell tagged `exhibit`
    runs by itself, with nothing in scope but `results` and `report`.
    """
    results = load_results(folder)
    results = replace(results, out=Path(out)) if out else results
    clear(results.out)
    cells = {code: notebook for notebook, code in exhibit_cells()}  # One that two notebooks share runs once.
    for code, notebook in tqdm(cells.items(), "Drawing", disable=None, leave=False):
        exec(compile(code, f"<{notebook}>", "exec"), {"results": results, "report": report})
    return assemble(results)
