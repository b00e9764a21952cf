"""Finding a table's header and its columns, under the names that people type."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.data.domains import some

HEADER_WITHIN = 100
_IMAGE = re.compile(r"^\w+://|\w\.(?:jpe?g|png|webp|avif|gif|bmp|tiff?)$", re.I)
_REMARK = re.compile(r"\([^()]*\)")
_SHORT = 40


class NoColumn(AlcieError):
    """A table lacks a column that is needed."""


@dataclass(frozen=True)
class Wanted:
    """The columns to read, each with the headings it may have, best first."""

    required: Mapping[str, Sequence[str]]
    optional: Mapping[str, Sequence[str]] = field(default_factory=dict)
    spills: str = ""
    """The free-text column, in which an unquoted separator is forgiven."""
    advice: str = ""
    """What to do if a required column is missing."""
    lists: Sequence[str] = ()
    """The columns besides `spills` whose cells may hold several values."""


class Grid(NamedTuple):
    """A text's or a sheet's rows as they stand, by which the table can be written back."""

    rows: list[list[str]]
    """From the header on."""
    start: int
    """How many lines lie above the header."""
    body: list[int]
    """The places in `rows` of those that hold data."""
    above: str = ""
    """A text's lines above the header."""
    separator: str = ","
    sheet: str = ""


def fold(heading: str) -> str:
    """A heading without its case, spacing and joining marks."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", heading).casefold())


def lacking(header: Sequence[str], wanted: Wanted) -> list[str]:
    """The required columns that are not in `header`."""
    present = set(map(fold, header))
    return [name for name, choices in wanted.required.items() if present.isdisjoint(map(fold, choices))]


def _columns_in_use(rows: Iterable[list[str]]) -> set[int]:
    """Those that most rows fill, but for the first, where an index often has no heading."""
    filled = [[at for at, cell in enumerate(cells) if cell.strip()] for cells in rows]
    counts, half = Counter(at for own in filled for at in own if at), sum(map(bool, filled)) / 2
    return {at for at, count in counts.items() if count > half}


def _like_any_header(cells: list[str], in_use: set[int]) -> tuple[int, ...]:
    """A row of short names above the columns in use."""
    names = {at: _REMARK.sub("", cell).strip() for at, cell in enumerate(cells) if cell.strip()}
    short = sum(len(name) <= _SHORT for name in names.values())
    return (
        len(names) > 1 and not any(re.search(r"[\t;|]", name) for name in names.values()),
        2 * short >= len(names) and not any(map(_IMAGE.search, names.values())),
        len(in_use & names.keys()),
    )


def _like_wanted(cells: list[str], wanted: Wanted) -> tuple[int, ...]:
    """All full matches are equal. Among others, the widest leads."""
    missing = len(lacking(cells, wanted))
    return -missing, sum(bool(cell.strip()) for cell in cells) if missing else 0


def find_header(
    rows: Mapping[tuple[str, int], list[str]], wanted: Wanted, top: Callable[[str], Iterable[list[str]]]
) -> tuple[str, int]:
    """The first of the likeliest rows, by sheet or separator and position. `top` gives a table's first rows."""
    if wanted.required:
        return max(rows, key=lambda place: _like_wanted(rows[place], wanted))
    in_use = {table: _columns_in_use(top(table)) for table in {table for table, _ in rows}}
    return max(rows, key=lambda place: _like_any_header(rows[place], in_use[place[0]]))


def locate(path: Path, header: Sequence[str], wanted: Wanted) -> dict[str, int]:
    """The position in `header` of each wanted column that is there."""
    if missing := lacking(header, wanted):
        names = " or ".join(map(repr, wanted.required[missing[0]]))
        if not (found := some([heading for heading in header if heading.strip()], most=30)):
            raise AlcieError(f"{path} holds no table: it is empty")
        raise NoColumn(f"{path} has no column {names}; it has {found}{wanted.advice}")
    positions = {}
    for name, choices in {**wanted.required, **wanted.optional}.items():
        for choice in choices:
            alike = [at for at, heading in enumerate(header) if fold(heading) == fold(choice)]
            if len(matches := [at for at in alike if header[at] == choice] or alike) > 1:
                raise AlcieError(f"{path} has {len(matches)} columns named {choice!r}; rename all but one")
            if matches:
                positions[name] = matches[0]
                break
    return positions


def _filled(cells: list[str]) -> int:
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _rejoined(cells: list[str], at: int, header: list[str], width: int, separator: str) -> list[str]:
    """The row with the text at `at` put together again, unless it is unclear which cell was cut."""
    last = at == width - 1
    end = at + 1 + max(_filled(cells) - width, 0 if last else len(cells) - len(header), 0)
    spaced = [cell.startswith(" ") for cell in cells[at:end]]
    clear = spaced[:2] != [True, False] if last else all(spaced[1:])
    return [*cells[:at], separator.join(cells[at:end]), *cells[end:]] if clear else cells


def under_header(
    path: Path, rows: list[list[str]], start: int, wanted: Wanted, separator: str = ""
) -> tuple[pd.DataFrame, Counter[str], Grid]:
    """The data under `rows[0]`, which has `start` rows above it; the other rows, counted by kind; and all rows."""
    grid = Grid(rows, start, [])
    header, width = rows[0], _filled(rows[0])
    spills = locate(path, header, wanted).get(wanted.spills)
    # A column with no heading is a column all the same if most rows fill it. If few do, it holds overspill.
    first = rows[1 : HEADER_WITHIN + 1]
    while width < len(header) and 2 * sum(_filled(cells) > width for cells in first) > len(first):
        width += 1
    folded, body, others = list(map(fold, header[:width])), [], Counter({"above the header": start})
    for number, cells in enumerate(rows[1:], start + 2):
        if separator and len(cells) > width:
            mended = cells if spills is None else _rejoined(cells, spills, header, width, separator)
            if _filled(mended) > width:
                raise AlcieError(
                    f"{path}, row {number}: {_filled(cells)} cells under {width} headings; "
                    f"put text that holds {separator!r} in double quotes"
                )
            others["rejoined"] += len(mended) < len(cells)
            cells = rows[number - start - 1] = mended
        if "".join(cells).strip() in ("", "```"):  # the second closes a table pasted from Markdown
            others["blank row"] += 1
        elif not set(cells).isdisjoint(header[:width]) and list(map(fold, cells[:width])) == folded:
            others["repeated header"] += 1
        else:
            body.append((cells + [""] * width)[:width])
            grid.body.append(number - start - 1)
    return pd.DataFrame(body, columns=header[:width], dtype=object), others, grid
