"""Products written back with their suggestions, as CSV or as a workbook. A table keeps all that it had."""

import codecs
import csv
import io
import os
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import csv_text, protect
from alcie.catalogue import marks
from alcie.catalogue.products import Products
from alcie.data.headers import Grid, Wanted, fold
from alcie.data.paths import image_root
from alcie.data.source import Source
from alcie.data.tables import as_typed, cell_text, read_columns

SUFFIXES = (".csv", ".xlsx")
_NUMBER = re.compile(r"[+-]\d[\d.,]*")
Changes = dict[tuple[int, int], str | float]
"""New cells by row and column. The header is row 0."""


def printable(path: str | Path) -> str:
    """A path as Unicode text, which not every file's name is."""
    return Path(path).as_posix().encode(errors="replace").decode()


def _folder_sheet(
    products: Products, suggestions: pd.DataFrame, file: Path, answers: Mapping[int, str]
) -> pd.DataFrame:
    """Paths start from the file, as in any catalogue."""
    beside, rows = file.parent.resolve(), suggestions.reindex(products.rows.index).astype(object).fillna("")
    paths = [
        path if path.is_absolute() else os.path.relpath(path.parent.resolve() / path.name, beside)
        for path in map(Path, products.rows["name"])
    ]
    rows = rows.assign(image=list(map(printable, paths)), caption=rows["suggested"])
    for row, text in answers.items():
        rows.loc[row, ["caption", "review"]] = text, marks.APPROVED
    return rows[["image", "caption", "confidence", "review", "suggested", *{"drew_on"} & {*rows}]]


def _plain_grid(table: pd.DataFrame) -> Grid:
    return Grid([list(table.columns), *table.to_numpy().tolist()], 0, list(range(1, len(table) + 1)))


def _grid(source: Source, encoding: str | None) -> tuple[Grid, bool]:
    """The table's rows as they stand, and whether they are those of a text file."""
    assert source.file
    read = {name: [heading] for name, heading in source.columns.items() if heading in source.extras}
    table = read_columns(
        source.file,
        Wanted(read or {"first": source.extras.columns[:1]}, spills="caption", lists=["image", "first"]),
        encoding,
    )
    if len(table.whole) != len(source.extras):
        raise AlcieError(f"{source.file} has changed since it was read. Repeat the command")
    if table.grid:
        return table.grid, not table.grid.sheet
    return _plain_grid(table.whole.map(cell_text)), False


def _changes(
    products: Products,
    suggestions: pd.DataFrame,
    file: Path,
    answers: Mapping[int, str],
    grid: Grid,
    width: int,
) -> tuple[Changes, dict[str, int]]:
    """With the place of each column that is written to. A row that a person has answered in the table stays."""
    source, data, header, free = products.source, products.data, grid.rows[0], count(width)
    assert source and source.file and data
    names = {"caption": source.columns.get("caption") or data.columns.caption or "caption"} | marks.headings(
        header
    )
    present = {fold(heading): at for at, heading in reversed(list(enumerate(header)))}
    places = {name: present[fold(own)] if fold(own) in present else next(free) for name, own in names.items()}
    added = {at: names[name] for name, at in places.items() if at >= width}
    changes: Changes = {
        (row, at): heading
        for row, cells in enumerate(grid.rows)
        if cells == header
        for at, heading in added.items()
    }
    root = os.path.relpath(image_root(data, source.file.parent).resolve(), file.parent.resolve())
    root = "" if root == "." and not data.image_root else printable(root)
    earlier = None if {places[name] for name in marks.ADDED} & {*added} else marks.answers(source)
    suggested = suggestions.to_dict("index")
    for label, (row, caption, owner) in enumerate(
        zip(grid.body, marks.cells(source, names["caption"]), marks.owners(source), strict=True)
    ):
        if earlier is not None and earlier[label] and label not in answers:
            continue
        own = {name: suggested.get(label, {}).get(name, "") for name in marks.ADDED}
        if label in products.skipped:
            own["review"] = "skipped: no readable image"
        if label in answers:
            own |= {"caption": answers[label], "review": marks.APPROVED}
        own[marks.MARK] = marks.mark(caption, own["suggested"], root, owner, answers.get(label))
        changes |= {(row, places[name]): value for name, value in own.items()}
    return changes, places


def _changed(rows: list[list[Any]], changes: Changes) -> list[list[Any]]:
    width = max(*map(len, rows), *(at + 1 for _, at in changes), 0)
    rows = [[*cells, *[""] * (width - len(cells))] if cells else [] for cells in rows]
    for (row, at), value in changes.items():
        rows[row][at] = value
    return rows


def _is_plain_utf8(file: Path) -> bool:
    content = file.read_bytes()
    return not content.startswith(codecs.BOM_UTF8) and content.decode(errors="ignore").encode() == content


def _csv(grid: Grid, changes: Changes, text_file: Path | None) -> bytes:
    """A text's own cells stay as they are. Spreadsheets need the byte-order mark: only plain UTF-8 lacks it."""
    rows = grid.rows
    if not text_file:
        rows = [[cell if _NUMBER.fullmatch(cell) else protect(cell) for cell in cells] for cells in rows]
    content = io.StringIO(newline="")
    content.write(grid.above)
    rows = _changed(rows, {place: protect(value) for place, value in changes.items()})
    csv.writer(content, delimiter=grid.separator).writerows(rows)
    return content.getvalue().encode("utf-8" if text_file and _is_plain_utf8(text_file) else "utf-8-sig")


def filled_table(
    products: Products, suggestions: pd.DataFrame, file: Path, answers: Mapping[int, str] | None = None
) -> bytes:
    """The content of `file`. `suggestions` has `marks.ADDED` for any of the products' rows, under their labels.

    `answers` are a person's captions by row. They go into the column of captions, as approved.
    """
    from openpyxl import load_workbook

    from alcie.catalogue.workbooks import new_workbook, put, saved, sort_along

    source, answers, as_text = products.source, answers or {}, file.suffix.lower() == ".csv"
    if source is None:
        table = _folder_sheet(products, suggestions, file, answers)
        if as_text:
            return csv_text(table).encode()
        book = new_workbook(_plain_grid(table).rows)
        return saved(book, book.active, {name: at for at, name in enumerate(table)})

    assert source.file and products.data
    grid, is_text = _grid(source, products.data.encoding)
    given, width = (products, suggestions, file, answers, grid), max(map(len, grid.rows))
    if as_text:
        return _csv(grid, _changes(*given, width)[0], source.file if is_text else None)
    if grid.sheet:  # Its formats, formulas and other sheets stay.
        book = load_workbook(source.file, rich_text=True)
        sheet, start = book[grid.sheet], grid.start
        filled = (cell.column for cells in sheet.iter_rows() for cell in cells if cell.value is not None)
        width = max(*filled, *(merged.max_col for merged in sheet.merged_cells.ranges), 0)
    else:
        above = list(csv.reader(io.StringIO(grid.above, newline=""), delimiter=grid.separator))
        typed = [[as_typed(cell) if is_text else cell for cell in cells] for cells in grid.rows]
        book, start = new_workbook([*above, *typed]), len(above)
        sheet = book.active
        sheet.freeze_panes = f"A{start + 2}"
    changes, places = _changes(*given, width)
    for (row, at), value in changes.items():
        put(sheet, start + row, at, value)
    if added := {name: at for name, at in places.items() if at >= width}:
        sort_along(sheet, start, list(added.values()))
    return saved(book, sheet, added)
