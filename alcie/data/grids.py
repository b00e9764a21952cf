"""Tables whose header must be found: delimited text and spreadsheets."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.files import unprotect
from alcie.data.domains import some
from alcie.data.headers import Table, Wanted, check_rows, fold, lacking, locate, text_encoding
from alcie.errors import AlcieError

HEADER_WITHIN = 100
_SEPARATORS = ",\t;|"
Row = tuple[int, list[str]]
"""A line number and its cells."""

csv.field_size_limit(max(csv.field_size_limit(), 10_000_000))


class _BadQuotes(AlcieError):
    pass


def _filled_width(cells: list[str]) -> int:
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _likeness(cells: list[str], wanted: Wanted) -> tuple[int, int]:
    """How like the header a row is. Among full matches the first wins; among others, the widest."""
    missing = len(lacking(cells, wanted))
    return -missing, sum(bool(cell.strip()) for cell in cells) if missing else 0


def _rejoin(cells: list[str], at: int, header: list[str], width: int, separator: str) -> list[str] | None:
    """The row with the text at `at` put together again. None where it is unclear which cell was cut."""
    extra = _filled_width(cells) - width
    if at < width - 1:
        extra = max(extra, len(cells) - len(header))
        if not all(cell.startswith(" ") for cell in cells[at + 1 : at + 1 + extra]):
            return None
    elif cells[at].startswith(" ") and not cells[at + 1].startswith(" "):
        return None
    return [*cells[:at], separator.join(cells[at : at + 1 + extra]), *cells[at + 1 + extra :]]


def _collect(
    path: Path, header: list[str], rows: Iterator[Row], wanted: Wanted, separator: str = ""
) -> Table:
    """Read the rows under a header. `separator` is empty where cells cannot have been cut in two."""
    positions = locate(path, header, wanted)
    first = list(islice(rows, HEADER_WITHIN))
    width = _filled_width(header)
    # A column with no heading is a column all the same if most rows fill it. If few do, it holds overspill.
    while width < len(header) and 2 * sum(_filled_width(cells) > width for _, cells in first) > len(first):
        width += 1
    spills = positions.get(wanted.spills or "") if separator else None
    columns: dict[str, list[str]] = {name: [] for name in positions}
    targets = [(columns[name].append, at) for name, at in positions.items()]
    probe, folded = targets[0][1], [fold(heading) for heading in header[:width]]
    dropped: Counter[str] = Counter()
    rejoined = 0
    for count, (line, cells) in enumerate(chain(first, rows), 1):
        check_rows(path, count)
        if "".join(cells).strip() in ("", "```"):  # the second closes a table pasted from Markdown
            dropped["blank row"] += 1
            continue
        if len(cells) > width:
            over = _filled_width(cells) > width
            mended = None
            if spills is not None and (over or len(cells) > len(header)):
                mended = _rejoin(cells, spills, header, width, separator)
            if mended is not None and len(mended) < len(cells):
                cells, rejoined = mended, rejoined + 1
            elif over and separator:
                raise AlcieError(
                    f"{path}, line {line}: {_filled_width(cells)} cells under {width} headings; "
                    f"put text that holds {separator!r} in double quotes"
                )
        cells += [""] * (width - len(cells))
        if cells[probe] == header[probe] and [fold(cell) for cell in cells[:width]] == folded:
            dropped["repeated header"] += 1
            continue
        for append, at in targets:
            append(cells[at].strip())
    notes = (f"rejoined {rejoined:,} text(s) that ran over a {separator!r}",) if rejoined else ()
    headings = {name: header[at].strip() for name, at in positions.items()}
    return Table(pd.DataFrame(columns, dtype="str"), headings, dropped, notes)


def _parse(path: Path, lines: Iterable[str], start: int, **dialect: Any) -> Iterator[Row]:
    reader = csv.reader(lines, strict=True, **dialect)
    line = start
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        if "limit" in str(error):
            raise AlcieError(f"{path}, line {line}: a cell is past the limit: {error}") from None
        raise _BadQuotes(
            f'{path}, line {line}: a quoted cell does not end properly; write a " inside one as ""'
        ) from None


def _as_typed(cell: str) -> str:
    """Undo the two ways of keeping text from a spreadsheet's arithmetic: '=x and ="007"."""
    return cell[2:-1] if re.fullmatch(r'="\d+"', cell) else unprotect(cell)


def _header_at(top: list[str], start: int, separator: str) -> tuple[list[str], str, int, int]:
    """The row that begins at `top[start]`, as cells, separator, start and end. A heading may span lines."""
    reader = csv.reader(top[start:], delimiter=separator, skipinitialspace=True)
    return next(reader, []), separator, start, start + reader.line_num


def read_delimited(path: Path, wanted: Wanted, encoding: str | None) -> Table:
    """CSV or TSV. The separator is the one that reveals the header."""
    encoding = text_encoding(path, encoding)
    with path.open(encoding=encoding, newline="") as file:
        top = [line[:100_000].lstrip("\ufeff") for line in islice(file, HEADER_WITHIN)] or [""]
        if "\0" in top[0]:
            raise AlcieError(
                f"{path} is not text in {encoding}; save it as UTF-8 (a catalogue may instead set data.encoding)"
            )
        candidates = [
            _header_at(top, start, separator)
            for start, line in enumerate(top)
            for separator in sorted(_SEPARATORS, key=line.count, reverse=True)
        ]
        header, separator, start, end = max(candidates, key=lambda found: _likeness(found[0], wanted))
        padded = separator + " " in top[start] and all(
            cell.startswith(" ") for cell in top[start].strip().split(separator)[1:]
        )

        def read(quoting: int) -> Table:
            file.seek(0)
            dialect = {"delimiter": separator, "skipinitialspace": padded, "quoting": quoting}
            rows = _parse(path, islice(file, end, None), end + 1, **dialect)
            return _collect(path, header, rows, wanted, separator + " " * padded)

        try:
            table = read(csv.QUOTE_MINIMAL)
        except _BadQuotes:
            if separator != "\t" or '"' in top[start]:
                raise
            table = read(csv.QUOTE_NONE)  # TSV proper has no quoting: "Classic" tee is a caption
    for name, column in table.frame.items():
        if (marked := column.str.match("['=]")).any():
            table.frame.loc[marked, name] = column[marked].map(_as_typed)
    table.dropped["above the header"] = start
    notes = () if encoding == "utf-8-sig" else (f"decoded as {encoding}",)
    return Table(table.frame, table.headings, table.dropped, table.notes + notes)


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it: 7 formatted as 000 is 007."""
    value = cell.value
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        zeros = cell.number_format or ""
        return str(int(value)).zfill(len(zeros) if set(zeros) == {"0"} else 0)
    if value is None or cell.data_type == "e":
        return ""
    return str(value).replace("_x000D_", "\r")  # how Excel stores the first half of a Windows line break


def read_workbook(path: Path, wanted: Wanted) -> Table:
    """The one visible sheet that has the wanted columns."""
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        sheets = []
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # some writers record them wrongly
                rows = enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows()), 1)
                top = list(islice(rows, HEADER_WITHIN)) or [(1, [])]
                number, header = max(top, key=lambda row: _likeness(row[1], wanted))
                sheets.append((sheet.title, number, header, chain(top[number:], rows)))
        if len(full := [title for title, _, header, _ in sheets if not lacking(header, wanted)]) > 1:
            raise AlcieError(f"{path} has the columns on several sheets ({some(full)}); hide all but one")
        _, number, header, body = max(sheets, key=lambda found: _likeness(found[2], wanted))
        table = _collect(path, header, body, wanted)
    table.dropped["above the header"] = number - 1
    return table
