"""The report: what the executed notebooks say and draw, as one page and as a gallery that GitHub renders."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from nbconvert import TemplateExporter
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from alcie.base.files import write_text
from alcie.results.exhibits import Exhibit, files_of
from alcie.results.formats import data_uri, markdown_paragraph, markdown_text
from alcie.results.loading import FIGURES, Results
from alcie.results.sources import about

ANSWER = "The answer"
_PRINTED = FIGURES / "published/figures"
_DOWNLOADS = {".csv": ("CSV", "text/csv"), ".pdf": ("PDF", "application/pdf")}


def exhibits_in(cell: NotebookNode) -> Iterator[tuple[Exhibit, NotebookNode]]:
    """Each exhibit that a cell showed, with its output."""
    for output in cell.get("outputs", ()):
        if "exhibit" in output.get("metadata", ()):
            yield Exhibit(**output.metadata["exhibit"]), output


def _section(notebook: NotebookNode, seen: set[str]) -> list[NotebookNode]:
    """A notebook's prose and a cell for each exhibit, less the parts in which nothing new was drawn."""
    title, parts = "Other", list[list[NotebookNode]]([[]])
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", ())
        if "not-in-report" in tags:
            continue
        if cell.cell_type == "markdown":
            text = re.sub(
                r"!?\[([^\]]*)\]\((?!https?:)[^)]*\)", r"\1", cell.source
            )  # The page travels alone.
            if text.startswith("# "):
                title, _, text = text[2:].partition("\n")
            parts += [[]] if text.startswith("## ") else []
            parts[-1].append(
                new_markdown_cell(re.sub(r"^##", "###", text, flags=re.M), metadata={"section": title})
            )
        for shown, output in exhibits_in(cell):
            if shown.kind != "unavailable" and shown.name not in seen:
                seen.add(shown.name)
                place = {"section": ANSWER if "answer" in tags else title, "name": shown.name}
                parts[-1].append(new_code_cell(outputs=[output], metadata=place))

    def draws(part: list[NotebookNode]) -> bool:
        return any(cell.cell_type == "code" and cell.metadata.section == title for cell in part)

    whole = [draws(part) if number else any(map(draws, parts)) for number, part in enumerate(parts)]
    return [
        cell
        for part, kept in zip(parts, whole, strict=True)
        for cell in part
        if kept or cell.metadata.section == ANSWER
    ]


def _joined(notebooks: list[NotebookNode]) -> NotebookNode:
    """One notebook: the answers, then each notebook's section."""
    seen: set[str] = set()
    cells = [cell for notebook in notebooks for cell in _section(notebook, seen)]
    return new_notebook(cells=sorted(cells, key=lambda cell: cell.metadata.section != ANSWER))


def _twins(results: Results, names: list[str]) -> dict[str, str]:
    """The published exhibits with the same thesis numbers, as Markdown that holds its pictures."""
    if results.published or not (_PRINTED / "README.md").is_file():
        return {}
    found = re.findall(
        r'<a id="(\w+)"></a>\n\n(.*?</sub>)\n', (_PRINTED / "README.md").read_text("utf-8"), re.S
    )
    return {
        name: re.sub(
            r"!\[\]\((\w+\.png)\)", lambda m: f"![]({data_uri((_PRINTED / m[1]).read_bytes())})", text
        )
        for name, text in found
        if name in names and re.match("table_|figure_", name)
    }


def _downloads(folder: Path, name: str) -> Iterator[tuple[str, str, str]]:
    """The label, name and inlined content of an exhibit's files. LaTeX comes with what it includes."""
    files = files_of(folder, name)
    for path in (path for path in files if path.suffix in _DOWNLOADS):
        label, kind = _DOWNLOADS[path.suffix]
        yield label, path.name, data_uri(path.read_bytes(), kind)
    latex = [path for path in files if path.suffix in (".tex", ".pdf") or path.stem != name]
    if len(latex) == 1:
        yield "LaTeX", latex[0].name, data_uri(latex[0].read_bytes(), "application/x-tex")
    elif latex:
        with zipfile.ZipFile(bundle := io.BytesIO(), "w") as archive:
            for path in latex:
                archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes(), zipfile.ZIP_DEFLATED)
        yield "LaTeX", f"{name}.zip", data_uri(bundle.getvalue(), "application/zip")


def _gallery(
    results: Results, joined: NotebookNode, twins: dict[str, str], missing: dict[str, list[str]]
) -> str:
    blocks = [
        f"# {markdown_text(_title(results))}",
        *map(markdown_paragraph, (about(results), *results.skipped)),
    ]
    for before, cell in zip([None, *joined.cells], joined.cells, strict=False):
        if not before or before.metadata.section != cell.metadata.section:
            blocks.append(f"## {cell.metadata.section}")
        if name := cell.metadata.get("name"):
            blocks += [f'<a id="{name}"></a>', (results.out / "figures" / f"{name}.md").read_text("utf-8")]
            if name in twins and results.folder.resolve().parent == FIGURES.resolve():
                blocks.append(f"[As the thesis printed it](../../published/figures/README.md#{name})")
        blocks.append(cell.source)
    blocks += ["## Not drawn"] if missing else []
    for reason, headings in missing.items():
        blocks += [markdown_text(reason), "\n".join(f"- {markdown_text(heading)}" for heading in headings)]
    return "\n\n".join(filter(None, map(str.strip, blocks))) + "\n"


def _title(results: Results) -> str:
    return "ALCIE: the thesis's published numbers" if results.published else f"ALCIE: {results.study['name']}"


def write_page(results: Results, notebooks: list[NotebookNode]) -> Path:
    """Write `report.html` and `figures/README.md` in the results' `out`, and return the page's path."""
    folder, joined = results.out / "figures", _joined(notebooks)
    drawn = {shown.name: shown for cell in joined.cells for shown, _ in exhibits_in(cell)}
    tried = {shown.name: shown for own in notebooks for cell in own.cells for shown, _ in exhibits_in(cell)}
    missing: dict[str, list[str]] = {}
    for shown in (shown for name, shown in tried.items() if name not in drawn):
        missing.setdefault(shown.note, []).append(shown.heading)
    twins = _twins(results, list(drawn))
    write_text(folder / "README.md", _gallery(results, joined, twins, missing))
    resources = {
        "title": _title(results),
        "about": about(results),
        "skipped": results.skipped,
        "drawn": drawn,
        "missing": missing,
        "twins": twins,
    }
    filters = {
        "table": lambda output: re.findall("<table.*</table>", output.data["text/html"], re.S)[0],
        "plot": lambda name: data_uri((folder / f"{name}.png").read_bytes()),
        "downloads": partial(_downloads, folder),
    }
    exporter = TemplateExporter(template_file=str(Path(__file__).with_name("page.html")), filters=filters)
    write_text(results.out / "report.html", exporter.from_notebook_node(joined, resources)[0])
    return results.out / "report.html"
