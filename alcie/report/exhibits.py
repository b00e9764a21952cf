"""Save a table, figure or note under OUT/figures, where the report page finds it and a notebook shows it.

A name such as `table_6_1` or `figure_5_2` gives the thesis number. Saving a name replaces its files.
"""

import base64
import html
import re
import textwrap
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from PIL import Image

from alcie.base.files import atomic, read_csv, write_csv, write_json, write_text
from alcie.report import formats
from alcie.report.formats import Cell, Grid
from alcie.results.folders import FORMAT, read_manifest
from alcie.results.theme import theme

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".csv", ".md", ".tex", ".png", ".pdf")
_DPI = 130


@dataclass(frozen=True, repr=False)
class Exhibit:
    """Something saved in `folder`. `note` is a legend, a note's text, or what is missing."""

    folder: Path
    name: str
    kind: Literal["table", "figure", "note", "unavailable"]
    title: str
    source: str = ""
    note: str = ""
    grid: Grid | None = None
    origin: str = ""
    """Measured, Published, Synthetic or Simulated."""
    claim: str = ""
    """The statement that it checks."""
    plot: tuple[int, int] | None = None
    """The rows of a figure's pixels that lie between its title and its notes."""

    @property
    def heading(self) -> str:
        """The thesis's number if it has one, the title, and where the numbers come from."""
        return f"{self.numbered} [{self.origin}]" if self.origin else self.numbered

    @property
    def numbered(self) -> str:
        """The title, after the thesis's number if it has one."""
        found = re.fullmatch(r"(table|figure)_(\d|a)_(\d+)", self.name)
        return f"{found[1].title()} {found[2].upper()}.{found[3]}. {self.title}" if found else self.title

    @property
    def caption(self) -> str:
        """All that is said about it, for a document that numbers its own tables."""
        origin = f" [{self.origin}]" if self.origin else ""
        return " ".join([f"{self.title}{origin}.", self.claim, self.note, self.source])

    def html(self) -> str:
        """A self-contained fragment, with all text escaped."""
        lines = [f"<p><b>{html.escape(self.heading)}</b></p>"]
        lines += [f"<p>{html.escape(self.claim)}</p>"] if self.claim else []
        if self.grid:
            lines.append(f'<div style="overflow-x:auto">{formats.to_html(self.grid, self.folder)}</div>')
        if self.kind == "figure":
            image = formats.data_uri((self.folder / f"{self.name}.png").read_bytes())
            lines.append(f'<img class="figure" alt="{html.escape(self.title)}" src="{image}">')
        lines += [f"<p>{html.escape(line)}</p>" for line in self.note.splitlines()]
        if self.source and self.kind != "figure":
            lines.append(f"<p><small>{html.escape(self.source)}</small></p>")
        # These classes keep Jupyter from reading $...$ as mathematics.
        return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(lines) + "</div>"

    def markdown(self) -> str:
        """Markdown whose links are relative to the exhibit's folder."""
        blocks = [f"**{formats.markdown_text(self.heading)}**"]
        blocks += [formats.markdown_paragraph(self.claim)] if self.claim else []
        blocks += [formats.to_markdown(self.grid)] if self.grid else []
        blocks += [f"![]({self.name}.png)"] if self.kind == "figure" else []
        blocks += [formats.markdown_paragraph(line) for line in self.note.splitlines()]
        if self.source and self.kind != "figure":
            blocks.append(f"<sub>{formats.markdown_text(self.source)}</sub>")
        return "\n\n".join(blocks) + "\n"

    def __repr__(self) -> str:
        if self.grid:
            return f"{self.heading}\n{formats.to_text(self.grid)}"
        if self.kind != "figure":
            return f"{self.heading}\n{self.note}"
        # A figure's text is the numbers behind it, which nbval can compare.
        data = read_csv(self.folder / f"{self.name}.csv").drop(columns="source").dropna(axis=1, how="all")
        return f"{self.heading}\n{formats.to_text(Grid.of(data))}"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        if self.kind == "figure":
            return {"image/png": base64.b64encode((self.folder / f"{self.name}.png").read_bytes()).decode()}
        return {"text/html": self.html()}


def _origin(source: str) -> str:
    """The word that a source line opens with, for an exhibit that names no origin."""
    opening = re.match("published|simulated|synthetic", source, re.IGNORECASE)
    return opening[0].title() if opening else "Measured" if source else ""


def _remove(folder: Path, name: str) -> None:
    for path in [*(folder / f"{name}{suffix}" for suffix in _SUFFIXES), *folder.glob(f"{name}-*.png")]:
        path.unlink(missing_ok=True)
    (folder / "index" / f"{name}.json").unlink(missing_ok=True)


def _begin(out: Path, name: str) -> Path:
    if not re.fullmatch(r"[a-z0-9_]+", name):
        raise ValueError(f"An exhibit's name has lower-case letters, digits and underscores, unlike {name!r}")
    _remove(out / "figures", name)
    return out / "figures"


def _record(exhibit: Exhibit) -> Exhibit:
    entry = {key: value for key, value in asdict(exhibit).items() if key not in ("folder", "name", "grid")}
    if grid := exhibit.grid:
        cells = [[{key: value for key, value in vars(c).items() if value} for c in row] for row in grid.rows]
        entry["grid"] = {"columns": grid.columns, "rows": cells}
    write_json(exhibit.folder / "index" / f"{exhibit.name}.json", {"format": FORMAT, **entry})
    return exhibit


def save_table(
    out: Path,
    name: str,
    title: str,
    source: str,
    table: pd.DataFrame,
    *,
    data: pd.DataFrame | None = None,
    note: str = "",
    images: dict[str, bytes] | None = None,
    origin: str = "",
    claim: str = "",
) -> Exhibit:
    """Write CSV, Markdown and LaTeX.

    `table` holds text, numbers or `Cell`s, under one or two heading rows. The CSV holds `data` if given, else
    `table`. `images` are the PNG files that its cells name, each called `<name>-<anything>.png`.
    """
    folder, grid = _begin(out, name), Grid.of(table)
    exhibit = Exhibit(folder, name, "table", title, source, note, grid, origin or _origin(source), claim)
    if data is None:
        data = table.map(lambda v: v.text if isinstance(v, Cell) else v).set_axis(grid.headings(), axis=1)
    for file, content in (images or {}).items():
        with atomic(folder / file) as scratch:
            scratch.write_bytes(content)
    write_csv(folder / f"{name}.csv", data.assign(source=source))
    write_text(folder / f"{name}.md", exhibit.markdown())
    write_text(folder / f"{name}.tex", formats.to_latex(grid, exhibit.caption, name))
    return _record(exhibit)


def _pixels(figure: "Figure") -> Image.Image:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    figure.set_dpi(_DPI)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    if any(axes.images for axes in figure.axes):
        return image
    # A chart needs few colours, and a palette makes it, and the page that inlines it, a third of the size.
    return image.quantize(256, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)


@theme()
def save_figure(
    out: Path,
    name: str,
    title: str,
    source: str,
    figure: "Figure",
    data: pd.DataFrame,
    *,
    note: str = "",
    origin: str = "",
) -> Exhibit:
    """Write PNG, PDF, LaTeX and the CSV behind them. The title goes above; the note and source below."""
    folder = _begin(out, name)
    exhibit = Exhibit(folder, name, "figure", title, source, note, origin=origin or _origin(source))
    width, height = figure.get_size_inches()
    heading = textwrap.fill(exhibit.heading, int(width * 10))
    footer = "\n".join(textwrap.fill(text, int(width * 18.5)) for text in (note, source) if text)
    top, bottom = 0.16 + 0.18 * len(heading.splitlines()), 0.18 + 0.125 * len(footer.splitlines())  # inches
    height += top + bottom
    figure.set_size_inches(width, height)
    figure.text(0.08 / width, 1 - 0.08 / height, heading, va="top", size=11, weight="bold")
    figure.text(0.08 / width, 0.06 / height, footer, va="bottom", size=7.2, color="#555555")
    figure.set_layout_engine("constrained", rect=(0, bottom / height, 1, 1 - (top + bottom) / height))
    with atomic(folder / f"{name}.png") as scratch:
        _pixels(figure).save(scratch)
    figure.set_layout_engine(None)  # laid out once, for both files
    with atomic(folder / f"{name}.pdf") as scratch:
        figure.savefig(scratch, metadata={"CreationDate": None})
    write_csv(folder / f"{name}.csv", data.assign(source=source))
    write_text(folder / f"{name}.tex", formats.figure_latex(name, exhibit.caption, top, bottom))
    return _record(replace(exhibit, plot=(round(top * _DPI), round((height - bottom) * _DPI))))


def save_note(out: Path, name: str, title: str, text: str, source: str = "", origin: str = "") -> Exhibit:
    """Write plain text, a paragraph a line."""
    exhibit = Exhibit(_begin(out, name), name, "note", title, source, text, origin=origin or _origin(source))
    write_text(exhibit.folder / f"{name}.md", exhibit.markdown())
    return _record(exhibit)


def save_unavailable(out: Path, name: str, title: str, reason: str) -> Exhibit:
    """Record that something cannot be drawn, and why."""
    return _record(Exhibit(_begin(out, name), name, "unavailable", title, note=f"Unavailable: {reason}"))


def saved(out: Path) -> list[Exhibit]:
    """Everything saved under `out`, by name, with numbers in numeric order."""
    exhibits = []
    for path in (out / "figures" / "index").glob("*.json"):
        entry = read_manifest(path)
        del entry["format"]
        if grid := entry.get("grid"):
            entry["grid"] = Grid(grid["columns"], [[Cell(**cell) for cell in row] for row in grid["rows"]])
        exhibits.append(Exhibit(out / "figures", path.stem, **entry))
    return sorted(exhibits, key=lambda exhibit: re.sub(r"\d+", lambda n: n[0].zfill(4), exhibit.name))


def clear(out: Path, prefix: str = "") -> None:
    """Remove the exhibits whose names start with `prefix`. Files that we did not save are left alone."""
    for path in list((out / "figures" / "index").glob(f"{prefix}*.json")):
        _remove(out / "figures", path.stem)
