"""One table as Markdown, LaTeX, HTML and plain text. Whatever a cell says stays text in each."""

import base64
import html
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

_LONG = 30  # characters; a column with a longer cell wraps
_NUMBER = re.compile(r"[-+]?\d[\d,.]*[%×]?|–|")
_MATHEMATICS = r"\pm \times \rightarrow \geq \leq \approx \alpha \beta \eta \chi \Delta -"
_NAMED = "backslash asciitilde asciicircum less greater bar"
# pandas escapes only whole cells, and leaves < > | and the signs that pdflatex cannot set.
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: "{" + sign + "}" for sign in "[]*-`"},  # these combine with their neighbours
    **{sign: rf"\text{name}{{}}" for sign, name in zip("\\~^<>|", _NAMED.split(), strict=True)},
    **{sign: f"${name}$" for sign, name in zip("±×→≥≤≈αβηχΔ−", _MATHEMATICS.split(), strict=True)},
}
_FLOAT = r"""%% Needs \usepackage{booktabs,graphicx}.
\begin{table}[htbp]\centering
\resizebox{!}{\ifdim\height>0.37\textheight 0.37\textheight\else\height\fi}{%%
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
%s}}
\caption{%s}\label{%s}
\end{table}
"""
_FIGURE = r"""%% Needs \usepackage{graphicx}.
\begin{figure}[htbp]\centering
\includegraphics[%s,width=\linewidth,height=0.7\textheight,keepaspectratio]{%s.pdf}
\caption{%s}\label{%s}
\end{figure}
"""


@dataclass(frozen=True)
class Cell:
    """A table cell that is more than plain text. `image` is a file in the table's own folder."""

    text: str = ""
    spread: str = ""
    subscript: str = ""
    bold: bool = False
    image: str = ""
    lines: bool = False
    """Whether the text's line breaks are kept."""


@dataclass(frozen=True)
class Grid:
    """A table ready to print. A column's heading is its name, after its group's if it has one."""

    columns: list[list[str]]
    rows: list[list[Cell]]

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Grid":
        """Columns may have two levels; the index is not shown; floats get three decimals."""
        columns = [[str(part) for part in (c if isinstance(c, tuple) else (c,))] for c in table.columns]
        return cls(columns, [[_cell(value) for value in row] for row in table.itertuples(index=False)])

    def headings(self) -> list[str]:
        """Each column's heading on one line."""
        return [", ".join(filter(None, column)) for column in self.columns]

    def frame(self, show: Callable[[Cell], str], escape: Callable[[str], str]) -> pd.DataFrame:
        """The table with each cell and heading in one format's markup."""
        columns = pd.MultiIndex.from_tuples([tuple(map(escape, column)) for column in self.columns])
        return pd.DataFrame([list(map(show, row)) for row in self.rows], columns=columns, dtype=object)

    def kinds(self) -> list[str]:
        """For each column: number, long or text."""
        texts = [[row[i].text for row in self.rows] for i in range(len(self.columns))]
        return [
            "number"
            if all(map(_NUMBER.fullmatch, column))
            else "long"
            if any(len(text) > _LONG or "\n" in text for text in column)
            else "text"
            for column in texts
        ]

    def labels(self) -> list[int]:
        """The leading columns, two at most, that tell one row from another."""
        chosen: list[int] = []
        for i, kind in enumerate(self.kinds()[:4]):
            named = {tuple(row[j].text for j in chosen) for row in self.rows}
            if kind == "long" or (chosen and len(named) == len(self.rows)):
                break
            if len({row[i].text for row in self.rows}) > 1 and not any(row[i].spread for row in self.rows):
                chosen.append(i)
        return chosen[-2:] or [0]


def _cell(value: Any) -> Cell:
    if isinstance(value, Cell):
        return value
    if pd.isna(value):
        return Cell("–")
    return Cell(f"{value:z.3f}" if isinstance(value, float) else str(value))


def markdown_text(text: str) -> str:
    """Escape text for one line of Markdown."""
    line = html.escape(" ".join(text.split()), quote=False)
    return re.sub(r"([\\`*_\[\]$~#])", r"\\\1", line).replace("|", "&#124;")


def markdown_paragraph(text: str) -> str:
    """Escape text that starts a line, where a sign or a number could also open a list or draw a rule."""
    return re.sub(r"^(\d*)([-+.)])(?=[-\s]|$)", r"\1\\\2", markdown_text(text))


def latex_text(text: str) -> str:
    """Escape text for LaTeX."""
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def data_uri(content: bytes, kind: str = "image/png") -> str:
    """A file's content, inlined for a page."""
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _show(
    cell: Cell, escape: Callable[[str], str], bold: str, subscript: str, newline: str, spread: str = "%s"
) -> str:
    text = newline.join(map(escape, cell.text.split("\n") if cell.lines else [cell.text]))
    text = bold % text if cell.bold else text
    text += spread % escape(f"±{cell.spread}") if cell.spread else ""
    return text + (subscript % escape(f"({cell.subscript})") if cell.subscript else "")


def to_text(grid: Grid) -> str:
    """Plain aligned text."""
    rows = [[_show(cell, str, "%s", " %s", " / ") for cell in row] for row in grid.rows]
    return tabulate(rows, grid.headings(), "plain", disable_numparse=True)


def to_markdown(grid: Grid) -> str:
    """A table as GitHub renders it."""

    def show(cell: Cell) -> str:
        return (
            f"![]({cell.image})"
            if cell.image
            else _show(cell, markdown_text, "**%s**", " <sub>%s</sub>", "<br>")
        )

    rows, headings = [list(map(show, row)) for row in grid.rows], list(map(markdown_text, grid.headings()))
    sides = ["right" if kind == "number" else "left" for kind in grid.kinds()] if rows else None
    return tabulate(rows, headings, "pipe", colalign=sides, disable_numparse=True)


def _ems(texts: Iterable[str]) -> float:
    """About how wide a column of these is, with its padding."""
    return round(0.66 * max(map(len, texts), default=0) + 0.8, 1)


def to_html(grid: Grid, folder: Path) -> str:
    """A table element, with its images inlined from `folder`.

    Its style gives a page the widths of the row labels, to pin them, and its own least width, to print it whole.
    """
    kinds, labels = grid.kinds(), grid.labels()
    classes = [f"{kind} pin{labels.index(i)}" if i in labels else kind for i, kind in enumerate(kinds)]

    def show(cell: Cell, kind: str) -> str:
        text = _show(cell, html.escape, "<b>%s</b>", "<sub>%s</sub>", "<br>", "<wbr>%s")
        if cell.image:
            text = f'<img alt="The image" height="96" src="{data_uri((folder / cell.image).read_bytes())}">'
        return f'<td class="{kind}">{text}</td>'

    top = []
    for name, own in itertools.groupby(range(len(kinds)), lambda i: grid.columns[i][0]):
        if len(grid.columns[0]) > 1 and name:
            top.append(f'<th class="group" colspan="{len(list(own))}">{html.escape(name)}</th>')
        elif len(grid.columns[0]) > 1:
            top += [f'<th class="{classes[i]}"></th>' for i in own]
    names = [f'<th class="{k}">{html.escape(c[-1])}</th>' for c, k in zip(grid.columns, classes, strict=True)]
    head = "".join(f"<tr>{''.join(row)}</tr>" for row in (top, names) if row)
    body = "\n".join(f"<tr>{''.join(map(show, row, classes))}</tr>" for row in grid.rows)
    cells = [[Cell(column[-1]), *(row[i] for row in grid.rows)] for i, column in enumerate(grid.columns)]
    words = [" ".join(f"{c.text} ±{c.spread} ({c.subscript})" for c in column).split() for column in cells]
    widths = [f"--pin{n}:{_ems(c.text for c in cells[i])}em" for n, i in enumerate(labels)]
    style = ";".join([*widths, f"--least:{sum(map(_ems, words)):.0f}"])
    return f'<table style="{style}"><thead>{head}</thead><tbody>\n{body}\n</tbody></table>'


def to_latex(grid: Grid, caption: str, label: str) -> str:
    """A floating booktabs table, shrunk if it is wider than the line or taller than the page."""

    def show(cell: Cell) -> str:
        if cell.image:
            return rf"\raisebox{{-0.8\height}}{{\includegraphics[height=1.6cm]{{{cell.image}}}}}"
        return _show(cell, latex_text, r"\textbf{%s}", r"\textsubscript{%s}", r"\newline{}")

    kinds = grid.kinds()
    width = max(3.2, 10 / max(1, kinds.count("long")))
    layout = "".join({"number": "r", "text": "l", "long": f"p{{{width:.1f}cm}}"}[kind] for kind in kinds)
    style = grid.frame(show, latex_text).style.hide(axis="index")
    tabular = style.to_latex(column_format=layout, hrules=True, multicol_align="c")
    return _FLOAT % (tabular.rstrip(), latex_text(caption), label)


def figure_latex(name: str, caption: str, top: float, bottom: float) -> str:
    """A floating figure, less the inches of title and notes that its caption repeats."""
    trim = f"trim=0in {bottom:.3f}in 0in {top:.3f}in,clip"
    return _FIGURE % (trim, name, latex_text(caption), name)
