"""Rewrite the index in docs/figures.md from what each notebook draws of the thesis's printed numbers.

python scripts/index_figures.py
"""

import re
import tempfile
from pathlib import Path

from alcie import report
from alcie.report.build import exhibit_cells
from alcie.report.exhibits import saved

DOC = Path(__file__).resolve().parents[1] / "docs" / "figures.md"


def index(folder: Path) -> str:
    """A row for each notebook, with the files that it is the first to save."""
    report.write_published(folder)
    results, first = report.load_results(folder), {}
    for notebook, code in exhibit_cells():
        exec(code, {"results": results, "report": report})
        first = {exhibit.name: notebook for exhibit in saved(folder)} | first
    rows = ["| Notebook | Files |", "|---|---|"]
    for notebook in sorted({*first.values()}):
        own = [e for e in saved(folder) if first[e.name] == notebook]
        names = [f"`{e.name}`" + ("†" if e.kind == "unavailable" else "") for e in own]
        rows.append(f"| `{notebook}` | {', '.join(names)} |")
    return "\n".join(rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        table = index(Path(scratch))
    DOC.write_text(re.sub(r"\| Notebook \| Files \|(\n\|.*)*", table, DOC.read_text("utf-8")), "utf-8")
