"""One table as Markdown, LaTeX, HTML and plain text. Whatever a cell says stays text in each."""

import base64
import html
import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from tabulate import tabulate

_LONG = 30  # characters; a column with a longer cell wraps
_NUMBER = re.compile(r"[-+]?\d[\d,.]*[%×]?( ?±[\d.]+)?( \(\S+\))?|–|")
_MATHEMATICS = r"\pm \times \rightarrow \geq \leq \approx \alpha \beta \eta \chi \Delta -"
_NAMED = "backslash asciitilde asciicircum less greater bar"
# pandas escapes only whole cells, and leaves < > | and the signs that pdflatex cannot set.
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: "{" + sign + "}" for sign in "[]*-`"},  # these combine with their neighbours
    **{sign: rf"\text{name}{{}}" for sign, name in zip("\\~^<>|", _NAMED.split(), strict=True)},
    **{sign: f"${name}$" for sign, name in zip("±×→≥≤≈αβηχΔ−", _MATHEMATICS.split(), strict=True)},
}
_LINE = 92  # The characters, with padding, that an article's line holds at 7 pt.
_PAGE = 40  # The lines that a float holds.
_WRAPPED = 24  # The characters in a line of a long column.
_FLOAT = r"""\begin{table}[htbp]\centering\footnotesize\setlength\tabcolsep{4pt}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
%s}
%s
\end{table}
"""
_FIGURE = r"""%% Needs \usepackage{graphicx}.
\begin{figure}[htbp]\centering
\includegraphics[width=\linewidth,height=0.7\textheight,keepaspectratio]{%s.pdf}
\caption{%s}\label{%s}
\end{figure}
"""


@dataclass(frozen=True)
class Content:
    """What one place of a table shows. `image` is a file in the table's own folder."""

    text: str = ""
    bold: bool = False
    image: str = ""


@dataclass(frozen=True)
class Grid:
    """A table ready to print. A column's heading is its name, after its group's if it has one."""

    columns: list[tuple[str, ...]]
    rows: list[list[Content]]

    @classmethod
    def of(cls, table: pd.DataFrame, formats: Mapping[str, str] | None = None) -> "Grid":
        """Floats get three decimals, or their column's format. The index is not shown."""
        columns = [tuple(map(str, c if isinstance(c, tuple) else (c,))) for c in table.columns]
        forms = [next(filter(None, map((formats or {}).get, column[::-1])), None) for column in columns]
        return cls(columns, [list(map(_entry, row, forms)) for row in table.itertuples(index=False)])

    def headings(self) -> list[str]:
        """Each column's heading on one line."""
        return [", ".join(filter(None, column)) for column in self.columns]

    def texts(self, column: int) -> list[str]:
        """What a column says, from top to bottom."""
        return [row[column].text for row in self.rows]

    def kinds(self) -> list[str]:
        """For each column: number, long or text."""
        return [
            "number"
            if all(map(_NUMBER.fullmatch, texts))
            else "long"
            if any(len(text) > _LONG or "\n" in text for text in texts)
            else "text"
            for texts in map(self.texts, range(len(self.columns)))
        ]

    def labels(self) -> list[int]:
        """The leading columns that tell one row from another."""
        chosen: list[int] = []
        for i, kind in enumerate(self.kinds()[:4]):
            named = {tuple(row[j].text for j in chosen) for row in self.rows}
            if kind == "long" or (chosen and (kind == "number" or len(named) == len(self.rows))):
                break
            if len(set(self.texts(i))) > 1:
                chosen.append(i)
        return chosen or [0]

    def part(self, columns: list[int], rows: list[int]) -> "Grid":
        """Some of its columns and rows."""
        return Grid([self.columns[i] for i in columns], [[self.rows[n][i] for i in columns] for n in rows])


def _entry(value: object, form: str | None) -> Content:
    if isinstance(value, Content | str):
        return value if isinstance(value, Content) else Content(value)
    if pd.isna(value):
        return Content("–")
    return Content(format(value, form or ("z.3f" if isinstance(value, float) else "")))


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


def _marked_up(entry: Content, escape: Callable[[str], str], bold: str, newline: str) -> str:
    text = newline.join(map(escape, entry.text.split("\n")))
    return bold % text if entry.bold else text


def to_text(grid: Grid) -> str:
    """Plain text, in which stars stand for bold."""
    rows = [[_marked_up(entry, str, "*%s*", " / ") for entry in row] for row in grid.rows]
    return tabulate(rows, grid.headings(), "plain", disable_numparse=True)


def to_markdown(grid: Grid) -> str:
    """A table as GitHub renders it."""

    def show(entry: Content) -> str:
        return f"![]({entry.image})" if entry.image else _marked_up(entry, markdown_text, "**%s**", "<br>")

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
    kinds, pinned = grid.kinds(), grid.labels()[-2:]
    classes = [f"{kind} pin{pinned.index(i)}" if i in pinned else kind for i, kind in enumerate(kinds)]

    def show(entry: Content, kind: str) -> str:
        text = _marked_up(entry, html.escape, "<b>%s</b>", "<br>")
        if entry.image:
            text = f'<img alt="The image" height="96" src="{data_uri((folder / entry.image).read_bytes())}">'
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
    texts = [[column[-1], *grid.texts(i)] for i, column in enumerate(grid.columns)]
    widths = [f"--pin{n}:{_ems(texts[i])}em" for n, i in enumerate(pinned)]
    least = sum(_ems(" ".join(column).split()) for column in texts)
    style = ";".join([*widths, f"--least:{least:.0f}"])
    return f'<table style="{style}"><thead>{head}</thead><tbody>\n{body}\n</tbody></table>'


def _tabular(grid: Grid, kinds: list[str]) -> str:
    def show(entry: Content) -> str:
        if entry.image:
            return rf"\raisebox{{-0.8\height}}{{\includegraphics[height=1.6cm]{{{entry.image}}}}}"
        return _marked_up(entry, latex_text, r"\textbf{%s}", r"\newline{}")

    def stacked(heading: str) -> str:
        words = list(map(latex_text, heading.split()))
        return r"\shortstack{" + r"\\".join(words) + "}" if len(words) > 1 else "".join(words)

    levels = [[latex_text(column[0]) for column in grid.columns]] if len(grid.columns[0]) > 1 else []
    levels.append([stacked(column[-1]) for column in grid.columns])
    # pandas prints a MultiIndex of one level as tuples.
    columns = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    style = pd.DataFrame([list(map(show, row)) for row in grid.rows], columns=columns, dtype=object).style
    width = max(3.4, 8.4 / max(1, kinds.count("long")))
    layout = "".join({"number": "r", "text": "l", "long": f"p{{{width:.1f}cm}}"}[kind] for kind in kinds)
    return str(
        style.hide(axis="index").to_latex(column_format=layout, hrules=True, multicol_align="c")
    ).rstrip()


def _runs(sizes: Mapping[int, int], room: int) -> list[list[int]]:
    """The keys in order, in as few runs as keep each run's sizes within the room."""
    runs: list[list[int]] = [[]]
    for key, size in sizes.items():
        if runs[-1] and sum(map(sizes.__getitem__, runs[-1])) + size > room:
            runs.append([])
        runs[-1].append(key)
    return runs


def _lines(entry: Content, kind: str) -> int:
    """About how many lines an entry takes. Words leave the ends of wrapped lines empty."""
    if entry.image:
        return 5
    lines = entry.text.split("\n")
    return sum(len(line) // (_WRAPPED - 4) + 1 for line in lines) if kind == "long" else len(lines)


def to_latex(grid: Grid, caption: str, label: str) -> str:
    """Floating booktabs tables. One too wide or tall to be read goes on in the next, under the same row labels."""
    kinds, labels = grid.kinds(), range(max(grid.labels()) + 1)
    widths = {}
    for i, column in enumerate(grid.columns):
        longest = max(map(len, ["", *column[-1].split(), *grid.texts(i)]))
        widths[i] = 2 + (_WRAPPED if kinds[i] == "long" else longest)
    room = _LINE - sum(widths.pop(i) for i in labels)
    heights = {n: max(map(_lines, row, kinds)) for n, row in enumerate(grid.rows)}
    tabulars = []
    for others, rows in itertools.product(_runs(widths, room), _runs(heights, _PAGE)):
        columns = [*labels, *others]
        tabulars.append(_tabular(grid.part(columns, rows), [kinds[i] for i in columns]))
    first = rf"\caption{{{latex_text(caption)}}}\label{{{label}}}"
    captions = itertools.chain(
        [first], itertools.repeat(rf"\par\smallskip Table~\ref{{{label}}}, continued.")
    )
    floats = [_FLOAT % pair for pair in zip(tabulars, captions, strict=False)]
    return "% Needs \\usepackage{booktabs,graphicx}.\n" + "".join(floats)


def figure_latex(name: str, caption: str) -> str:
    """A floating figure, which includes the PDF of that name."""
    return _FIGURE % (name, latex_text(caption), name)
