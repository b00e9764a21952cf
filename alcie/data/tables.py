"""Tables as people save them. Libraries parse CSV, TSV, xlsx, JSON and Parquet; every cell stays text."""

import csv
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import unprotect
from alcie.data.conversations import answer, is_conversation
from alcie.data.documents import check_rows, check_unpacked, json_records, opening, read_text, reading
from alcie.data.domains import some
from alcie.data.headers import HEADER_WITHIN, Grid, Wanted, find_header, fold, lacking, locate, under_header

MOST_CELLS = 50_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".parquet")
_OTHER_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".gz", ".pkl", ".pickle")
Parsed = tuple[pd.DataFrame, Counter[str], Grid | None]

csv.field_size_limit(max(csv.field_size_limit(), 10_000_000))


class Table(NamedTuple):
    """The wanted columns as strings, under the names they were asked by."""

    frame: pd.DataFrame
    headings: dict[str, str]
    dropped: Counter[str]
    note: str
    whole: pd.DataFrame
    """Every column that has a heading, as it was parsed."""
    grid: Grid | None
    """None for JSON and Parquet."""


def first_rows(path: Path) -> list[list[str]]:
    """Roughly the cells at the top of a text or a workbook, by which its layout is recognised."""
    with reading(path):
        if _PARSERS.get(path.suffix.lower()) is _workbook and path.stat().st_size:
            with _opened_workbook(path) as book:
                return list(_top_rows(book).values())
        lines = [] if path.suffix.lower() in _PARSERS else opening(path).splitlines()
        return [re.split('[,\t;|"]', line) for line in lines[:HEADER_WITHIN]]


def _json(path: Path, wanted: Wanted, encoding: str | None) -> Parsed:
    spellings: dict[str, str] = {}
    first = cache(lambda key: spellings.setdefault(fold(key), key))
    # The same key in another case is the same column, unless a row has both.
    rows = [
        {key if first(key) in record else first(key): value for key, value in record.items()}
        for record in json_records(path, encoding)
    ]
    return pd.DataFrame(rows, dtype=object), Counter(), None


def _are_rows(lines: list[str], header: str, mark: str) -> bool:
    """Whether the lines of one quoted cell are rather rows, between two stray quotes. Prose has spaces after commas."""
    counts = [line.count(mark) - (mark != "\t") * line.count(mark + " ") for line in lines if line.strip()]
    return mark in header and counts.count(header.count(mark)) > max(1, len(counts) / 2)


def _delimited(path: Path, wanted: Wanted, encoding: str | None) -> Parsed:
    """CSV or TSV. The separator is the one that reveals the header."""
    lines = io.StringIO(read_text(path, encoding), newline="").readlines()
    top = [line[:100_000] for line in lines[:HEADER_WITHIN]] or [""]
    if "\0" in top[0]:
        raise AlcieError(f"{path} is not text; save it as UTF-8 (a catalogue may instead set data.encoding)")
    headers = {
        (mark, start): next(csv.reader(top[start:], delimiter=mark, skipinitialspace=True), [])
        for start, line in enumerate(top)
        for mark in sorted(",\t;|", key=line.count, reverse=True)
    }
    mark, start = find_header(headers, wanted, lambda mark: csv.reader(top, delimiter=mark))
    padded = 0 < top[start].strip().count(mark) == top[start].strip().count(mark + " ")
    dialect: dict[str, Any] = {"delimiter": mark, "skipinitialspace": padded}
    reader, rows, ended = csv.reader(lines[start:], strict=True, **dialect), [], 0
    try:
        for cells in reader:
            if reader.line_num > ended + 1 and _are_rows(
                lines[start + ended : start + reader.line_num], mark.join(headers[mark, start]), mark
            ):
                raise csv.Error(f"it takes in the rows up to line {start + reader.line_num}")
            rows.append(cells)
            ended = reader.line_num
    except csv.Error as error:
        locate(path, headers[mark, start], wanted)
        if mark != "\t" or '"' in top[start]:
            raise AlcieError(
                f"{path}, line {start + ended + 1}: a quoted cell does not end properly ({error}); "
                'put a cell that holds a " in double quotes, and write that one as ""'
            ) from None
        rows = list(csv.reader(lines[start:], quoting=csv.QUOTE_NONE, **dialect))  # TSV proper has no quoting
    rows = [headers[mark, start], *rows[1:]]
    frame, others, grid = under_header(path, rows, start, wanted, mark + " " * padded)
    return frame.map(as_typed), others, grid._replace(above="".join(lines[:start]), separator=mark)


def as_typed(cell: str) -> str:
    """Undo the two ways of keeping text from a spreadsheet's arithmetic: '=x and ="007"."""
    cell = cell.strip()
    return cell[2:-1] if cell[:2] == '="' and re.fullmatch(r'="\d+"', cell) else unprotect(cell)


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it: 7 formatted as 000 is 007."""
    value: Any = None if cell.data_type == "e" else cell.value
    if type(value) in (int, float) and set(zeros := cell.number_format or "") == {"0"} and value % 1 == 0:
        return cell_text(value).zfill(len(zeros))
    return cell_text(value).replace("_x000D_", "\r")  # Excel's first half of a Windows line break.


def _opened_workbook(path: Path) -> closing[Any]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as parts:  # No part is unpacked past the size that it declares.
        check_unpacked(
            path, sum(part.file_size for part in parts.infolist() if "/media/" not in part.filename)
        )
    return closing(load_workbook(path, read_only=True, data_only=True))


def _top_rows(book: Any) -> dict[tuple[str, int], list[str]]:
    """The rows that could be the header, by visible sheet and position."""
    rows = {}
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        sheet.reset_dimensions()  # some writers record them wrongly
        for start, row in enumerate(islice(sheet.iter_rows(), HEADER_WITHIN)):
            rows[sheet.title, start] = list(map(_shown, row))
    return rows


def _workbook(path: Path, wanted: Wanted, _encoding: str | None) -> Parsed:
    """The one visible sheet that has the wanted columns."""
    with _opened_workbook(path) as book:
        headers = _top_rows(book)
        full = dict.fromkeys(title for (title, _), header in headers.items() if not lacking(header, wanted))
        if len(full) > 1:
            raise AlcieError(f"{path} has the columns on several sheets ({some([*full])}); hide all but one")
        if not headers:
            return pd.DataFrame(), Counter(), None
        title, start = find_header(
            headers, wanted, lambda title: (cells for (own, _), cells in headers.items() if own == title)
        )
        width, rows = len(headers[title, start]), []
        # A file does not hold its empty rows and cells, so its size is no bound on them.
        for above, row in enumerate(book[title].iter_rows(min_row=start + 1, max_col=width)):
            check_rows(path, above)
            if above * width > MOST_CELLS:
                raise AlcieError(
                    f"{path} has more than {MOST_CELLS:,} cells, which is the limit; save it as CSV"
                )
            rows.append(list(map(_shown, row)))
    frame, others, grid = under_header(path, rows, start, wanted)
    return frame, others, grid._replace(sheet=title)


def _check_parquet(path: Path, metadata: Any, headings: list[str]) -> None:
    """Parquet stores a repeated text once, so the texts are measured as they would be in the rows."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    inside = tuple(f"{heading}." for heading in headings)
    chunks = [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(inside)]
    check_unpacked(path, sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks))
    size = 0
    with pq.ParquetFile(path, read_dictionary=list({chunk.path_in_schema for chunk in chunks})) as file:
        for group in range(metadata.num_row_groups):
            parts = [part for column in file.read_row_group(group, headings) for part in column.chunks]
            while parts:
                if pa.types.is_struct((part := parts.pop()).type):
                    parts += part.flatten()
                elif pa.types.is_nested(part.type):
                    parts.append(part.values)
                elif pa.types.is_dictionary(part.type):
                    size += pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0
            check_unpacked(path, size)


def _parquet(path: Path, wanted: Wanted, _encoding: str | None) -> Parsed:
    """A column of embedded images becomes locators, and its bytes are not read."""
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        check_rows(path, file.metadata.num_rows)
        schema, cells = file.schema_arrow, {}
        column: list[Any]
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        about = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
        positions, where = locate(path, schema.names, wanted), path.absolute()
        kinds = {
            at: kind
            for at, kind in enumerate(map(str, schema.types))
            if at in positions.values() or not re.match("struct|map|[a-z_]*(list|binary)", kind)
        }
        embedded = [at for at, kind in kinds.items() if at == positions.get("image") and "binary" in kind]
        _check_parquet(path, file.metadata, [schema.names[at] for at in kinds if at not in embedded])
        for at in kinds:
            heading = schema.names[at]
            if at in embedded:
                column = [f"parquet:{at}.{g}.{row}:{where}" for g, n in enumerate(sizes) for row in range(n)]
            else:
                column = file.read([heading]).column(0).to_pylist()
            feature = about.get("features", {}).get(heading)
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":  # stored as numbers
                column = list(map(dict(enumerate(feature["names"])).get, column))
            cells[heading] = column
    return pd.DataFrame(cells, dtype=object), Counter(), None


def cell_text(value: Any) -> str:
    """A parsed value as text. Several values become JSON, which `cells.clean_cells` reads as references."""
    if isinstance(value, list):
        texts = list(map(cell_text, value))
        return json.dumps(texts, ensure_ascii=False) if len(texts) > 1 else "".join(texts)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    value = value.decode() if isinstance(value, bytes) else value
    return "" if value is None or value is pd.NA or value != value else str(value).strip()


def _is_nested(value: Any, may_list: bool) -> bool:
    if isinstance(value, list):
        return (len(value) > 1 and not may_list) or any(_is_nested(inner, False) for inner in value)
    return isinstance(value, dict)


_PARSERS = {
    **dict.fromkeys((".xlsx", ".xlsm"), _workbook),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _json),
}


def read_columns(path: Path, wanted: Wanted, encoding: str | None = None) -> Table:
    """The wanted columns, with an account of how they were found."""
    with reading(path):
        if not path.stat().st_size:
            raise AlcieError(f"{path} holds no table: it is empty")
        if (suffix := path.suffix.lower()) in _OTHER_SUFFIXES:
            raise AlcieError(f"{path}: {suffix} is not read; save it as CSV, xlsx, JSON Lines or Parquet")
        cells, others, grid = _PARSERS.get(suffix, _delimited)(path, wanted, encoding)
        check_rows(path, len(cells))
        positions = locate(path, list(cells), wanted)
        headings = {name: cells.columns[at].strip() for name, at in positions.items()}
        columns: dict[str, Sequence[str]] = {}
        for name, at in positions.items():
            values = cells.iloc[:, at].tolist()
            if name == wanted.spills and any(map(is_conversation, values)):
                pairs = [answer(value) if is_conversation(value) else (value, "") for value in values]
                values, columns["fault"] = map(list, zip(*pairs, strict=True))
            may_list = wanted.spills in ("", name) or name in wanted.lists
            if any(_is_nested(value, may_list) for value in values if type(value) is not str):
                raise AlcieError(
                    f"{path}: column {headings[name]!r} holds several values in a row; give it one"
                )
            columns[name] = list(map(cell_text, values))
    whole = cells.rename(columns=str.strip)
    whole = whole.loc[:, (whole.columns != "") & ~whole.columns.duplicated()]
    note = f"; rejoined {n:,} text(s) that ran over a separator" if (n := others.pop("rejoined", 0)) else ""
    note += "; a conversation's answer is its caption" if "fault" in columns else ""
    return Table(pd.DataFrame(columns, dtype="str"), headings, others, note, whole, grid)


def read_table(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """`columns`, and those of `optional` that exist, as trimmed strings under the names asked for.

    Headings match whatever their case or spacing. An empty cell is ""; a wholly blank row is left out.
    """
    wanted = Wanted({name: [name] for name in columns}, {name: [name] for name in optional})
    return read_columns(Path(path), wanted).frame
