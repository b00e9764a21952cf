"""An exhibit is a notebook's cell: it shapes a tidy table, draws it, and hands the result to `save`.

with exhibit(results, "final", "Final scores") as save:
    rows = need(results.summaries, metric="rouge_l")
    save(sns.barplot(named(results, rows), x="ACC", y="strategy"), rows)

That shows it, writes its files under OUT/figures, and so puts it in the report.
"""

import base64
import html
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from IPython.display import display
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image

from alcie.base.files import atomic, write_csv, write_text
from alcie.results import formats as markup
from alcie.results import published
from alcie.results.edits import keeping_edits
from alcie.results.formats import Content, Grid
from alcie.results.loading import Results
from alcie.results.sources import source_line
from alcie.results.tables import Unavailable, pick
from alcie.results.theme import theme

_DPI = 130
_SUFFIXES = (".csv", ".md", ".tex", ".png", ".pdf")


@dataclass(frozen=True)
class Exhibit:
    """What is said about a table, figure or text. A name such as `table_6_1` gives the thesis's number."""

    name: str
    title: str
    kind: Literal["table", "figure", "text", "unavailable"] = "unavailable"
    note: str = ""
    """A legend, the text itself, or what is missing."""
    source: str = ""
    origin: str = ""
    """Measured, Published, Synthetic or Simulated."""
    claim: str = ""
    """The statement that it checks."""

    @property
    def numbered(self) -> str:
        """The title, after the thesis's number if it has one."""
        found = re.fullmatch(r"(table|figure)_(\d|a)_(\d+)", self.name)
        return f"{found[1].title()} {found[2].upper()}.{found[3]}. {self.title}" if found else self.title

    @property
    def heading(self) -> str:
        """The same, with where the numbers come from."""
        return f"{self.numbered} [{self.origin}]" if self.origin else self.numbered

    @property
    def caption(self) -> str:
        """All that is said about it, for a document that numbers its own tables."""
        return " ".join([f"{self.title} [{self.origin}].", self.claim, self.note, self.source])

    def markdown(self, body: str = "") -> str:
        """All that is said about it, around its Markdown."""
        lines = map(markup.markdown_paragraph, self.note.splitlines())
        blocks = [
            f"**{markup.markdown_text(self.heading)}**",
            markup.markdown_paragraph(self.claim),
            body,
            *lines,
        ]
        return "\n\n".join(filter(None, [*blocks, f"<sub>{markup.markdown_text(self.source)}</sub>"])) + "\n"

    def show(self, table: str = "", text: str = "") -> None:
        """Display it. The report finds it by the output's metadata, and nbval compares its plain text."""
        claim, *notes = (
            f"<p>{html.escape(line)}</p>" if line else "" for line in (self.claim, *self.note.splitlines())
        )
        parts = [
            f"<p><b>{html.escape(self.heading)}</b></p>{claim}",
            f'<div style="overflow-x:auto">{table}</div>' if table else "",
            *notes,
            f"<p><small>{html.escape(self.source)}</small></p>",
        ]
        shown = {
            # These classes keep Jupyter from reading $...$ as mathematics.
            "text/html": f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>',
            "text/plain": "\n".join(filter(None, [self.heading, self.claim, text, self.note])),
        }
        display(shown, raw=True, metadata={"exhibit": asdict(self)})


def files_of(folder: Path, name: str) -> list[Path]:
    """The files that an exhibit has there."""
    paths = [*(folder / f"{name}{suffix}" for suffix in _SUFFIXES), *sorted(folder.glob(f"{name}-*.png"))]
    return [path for path in paths if path.is_file()]


def _write_table(
    shown: Exhibit, folder: Path, table: pd.DataFrame, bold: pd.DataFrame | None, formats: Mapping[str, str]
) -> Grid:
    if bold is not None:
        bold = bold.reindex_like(table).eq(True)
    labels = [name for name in table.index.names if name is not None]
    grid = Grid.of(
        table := table.reset_index(labels, col_level=-1, allow_duplicates=True) if labels else table, formats
    )
    for n, row in enumerate(table.itertuples(index=False)):
        for i, value in enumerate(row):
            if isinstance(value, Image.Image):
                grid.rows[n][i] = Content(image=f"{shown.name}-{n}-{i}.png")
                with atomic(folder / grid.rows[n][i].image) as scratch:
                    value.save(scratch)
            elif bold is not None and i >= len(labels) and bold.iat[n, i - len(labels)]:
                grid.rows[n][i] = replace(grid.rows[n][i], bold=True)
    write_text(folder / f"{shown.name}.md", shown.markdown(markup.to_markdown(grid)))
    write_text(folder / f"{shown.name}.tex", markup.to_latex(grid, shown.caption, shown.name))
    shown.show(markup.to_html(grid, folder), markup.to_text(grid))
    return grid


def _write_figure(shown: Exhibit, folder: Path, figure: Figure, data: pd.DataFrame) -> None:
    pyplot.close(figure)  # Or Jupyter would show it again.
    figure.draw_without_rendering()
    frame = figure.get_tightbbox().padded(0.08)
    figure.set_layout_engine(None)  # Laid out once. With any engine, even "none", each file is drawn twice.
    with atomic(folder / f"{shown.name}.pdf") as scratch:
        figure.savefig(scratch, bbox_inches=frame, metadata={"CreationDate": None})
    with atomic(png := folder / f"{shown.name}.png") as scratch:
        figure.savefig(scratch, bbox_inches=frame, dpi=_DPI, pil_kwargs={"compress_level": 0})
        pixels = Image.open(scratch).convert("RGB")
        if not any(axes.images for axes in figure.axes):  # A chart's few colours take a third of the bytes.
            pixels = pixels.quantize(256, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)
        pixels.save(scratch)
    write_text(folder / f"{shown.name}.md", shown.markdown(f"![]({png.name})"))
    write_text(folder / f"{shown.name}.tex", markup.figure_latex(shown.name, shown.caption))
    shown.show()
    numbers = markup.to_text(Grid.of(data))
    display({"image/png": base64.b64encode(png.read_bytes()).decode(), "text/plain": numbers}, raw=True)


def _save(
    results: Results,
    shown: Exhibit,
    content: Any,
    data: pd.DataFrame | None = None,
    *,
    note: str = "",
    bold: pd.DataFrame | None = None,
    formats: Mapping[str, str] | None = None,
    claim: str = "",
    source: str = "",
    origin: str = "",
) -> Any:
    """Show and store a text, a table, or a figure (or seaborn's axes or grid). Returns it, a figure as a `Figure`.

    `data` is the tidy table behind it, and becomes its CSV. Its models, strategies and metrics make the line
    that names the source, unless `source` and `origin` are given.

    A table shows the named levels of its index, and one or two rows of headings. It holds text, numbers and PIL
    images. `bold` is a table of the same labels, true where an entry is bold. `formats` gives a column's format
    by its heading, such as `{"Kept": ".0%"}`.
    """
    folder, source = results.out / "figures", source or source_line(results, data)
    slip = {"model": "ofa", "strategy": "diversity", "metric": "bertscore_f1"}
    if results.published and data is not None and {*slip} <= {*data} and len(pick(data, **slip)):
        note = f"{note} {published.SLIP}"
    shown = replace(shown, note=note.strip(), source=source, origin=origin or results.origin, claim=claim)
    if isinstance(content, str):
        shown = replace(shown, kind="text", note=content)
        write_text(folder / f"{shown.name}.md", shown.markdown())
        shown.show()
    elif isinstance(content, pd.DataFrame):
        grid = _write_table(replace(shown, kind="table"), folder, content, bold, formats or {})
        if data is None:
            data = pd.DataFrame([[entry.text for entry in row] for row in grid.rows], columns=grid.headings())
    elif data is None:
        raise TypeError("A figure is saved with the table that it draws: save(figure, data)")
    else:
        _write_figure(replace(shown, kind="figure"), folder, content := content.figure, data)
    if data is not None:
        write_csv(folder / f"{shown.name}.csv", data.assign(source=source))
    return content


@contextmanager
def exhibit(results: Results, name: str, title: str) -> Iterator[Callable[..., Any]]:
    """Draw in the shared theme, and give `save`. Where the block lacks what it needs, say so and go on."""
    if not re.fullmatch(r"[a-z0-9_]+", name):
        raise ValueError(f"An exhibit's name has lower-case letters, digits and underscores, unlike {name!r}")
    try:
        with keeping_edits(results.out, f"figures/{name}.*", f"figures/{name}-*.png"), theme():
            for path in files_of(results.out / "figures", name):
                path.unlink()
            yield partial(_save, results, Exhibit(name, title))
    except Unavailable as reason:
        pyplot.close("all")
        Exhibit(name, title, note=f"Unavailable: {reason}.").show()
