"""Writing cells and columns into a workbook."""

import io
import re
from collections.abc import Mapping
from copy import copy
from typing import Any

from openpyxl import Workbook
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.table import TableColumn

from alcie.base.errors import AlcieError
from alcie.catalogue import marks

_CONTROL = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f]")
_LONGEST_CELL, _MOST_ROWS = 32_767, 1_048_576
_WIDTHS = {"suggested": 50, "confidence": 12, "review": 30}


def put(sheet: Any, row: int, column: int, value: str | float) -> None:
    """Text is stored and formatted as text, so that neither =x nor 007 is taken for anything else."""
    cell = sheet.cell(row + 1, column + 1)
    if not isinstance(value, str):
        cell.value = value
    elif len(value) > _LONGEST_CELL:
        raise AlcieError(
            f"A workbook's cell holds {_LONGEST_CELL:,} characters, and row {row + 1} has more. Write CSV"
        )
    else:
        cell.value, cell.number_format = _CONTROL.sub(" ", value) or None, "@"
        if value:
            cell.data_type = "s"


def new_workbook(rows: list[list[Any]]) -> Any:
    """One sheet with these cells."""
    if len(rows) > _MOST_ROWS:
        raise AlcieError(f"A workbook holds {_MOST_ROWS:,} rows, and the table has more. Write CSV")
    book = Workbook()
    for row, cells in enumerate(rows):
        for column, value in enumerate(cells):
            put(book.active, row, column, value)
    return book


def _reach(area: Any, last: int) -> None:
    if area and area.ref:
        left, top, right, bottom = range_boundaries(area.ref)  # Whole columns, as in A:C, name no rows.
        first, final = get_column_letter(left), get_column_letter(max(right, last))
        area.ref = f"{first}{top or ''}:{final}{bottom or ''}"


def sort_along(sheet: Any, header: int, added: list[int]) -> None:
    """Widen the header's filter, or the table that ends beside the added columns, so that its buttons sort them too."""
    row, last = header + 1, max(added) + 1
    if sheet.auto_filter.ref and (range_boundaries(sheet.auto_filter.ref)[1] or 1) <= row:
        _reach(sheet.auto_filter, last)
    for table in sheet.tables.values():
        if ((cells := CellRange(table.ref)).min_row, cells.max_col) == (row, min(added)):
            for number, at in enumerate(sorted(added), max(own.id for own in table.tableColumns) + 1):
                table.tableColumns.append(TableColumn(number, name=sheet.cell(row, at + 1).value))
            _reach(table, last)
            _reach(table.autoFilter, last)


def _column(sheet: Any, number: int) -> Any:
    """One column's format, cut out of any span that has it, since a file's spans must not overlap."""
    formats = sheet.column_dimensions
    for span in [own for own in formats.values() if own.min and own.min <= number <= own.max]:
        for first, last in ((span.min, number - 1), (number, number), (number + 1, span.max)):
            if first <= last:
                formats[letter := get_column_letter(first)] = part = copy(span)
                part.index, part.min, part.max = letter, first, last
    return formats[get_column_letter(number)]


def saved(book: Any, sheet: Any, places: Mapping[str, int]) -> bytes:
    """The file's content, where the columns at `places` are wide enough to read, and that of the marks is hidden."""
    for name, at in places.items():
        column = _column(sheet, at + 1)
        column.width, column.hidden = _WIDTHS.get(name, _WIDTHS["suggested"]), name == marks.MARK
    book.save(content := io.BytesIO())
    return content.getvalue()
