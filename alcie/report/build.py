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
from alcie.report.results import load_results


def _exhibit_cells() -> Iterator[tuple[str, str]]:
    """The code of each cell tagged `exhibit`, and where it stands."""
    for notebook in sorted(bundled("notebooks").glob("[0-9]*.ipynb")):
        for number, cell in enumerate(read_json(notebook)["cells"], 1):
            if "exhibit" in cell["metadata"].get("tags", ()):
                yield "".join(cell["source"]), f"{notebook.name}, cell {number}"


def build_report(folder: Path | str, out: Path | str | None = None) -> Path:
    """Redraw every table and figure of the study in `folder`, and return the path of its report page.

    With `out`, everything is written there and `folder` is only read. Each notebook cell tagged `exhibit`
    runs by itself, with nothing in scope but `results` and `report`.
    """
    results = load_results(folder)
    results = replace(results, out=Path(out)) if out else results
    clear(results.out)
    for code, place in tqdm(dict(_exhibit_cells()).items(), "Drawing", disable=None, leave=False):
        exec(compile(code, place, "exec"), {"results": results, "report": report})
    return assemble(results.out, results.study["name"], results.published)
