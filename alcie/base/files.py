"""Files that are whole or absent, and tables whose text stays text."""

import csv
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.errors import Damaged

# A spreadsheet runs a cell that starts with = + - or @, so such a cell gets a leading apostrophe.
# Text that already starts with apostrophes before such a sign gets one more, which makes this reversible.
_FORMULA = re.compile(r"'*[\s]*[=+\-@]|'*[\t\r]")
_TEXT_COLUMNS = (
    "model strategy split metric control after_domain test_domain domain category "
    "id product image file caption reference table"
)
# From pandas 3.1 floats are always read exactly, and asking for it is deprecated.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` only once the block has written all of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def drop_scratch(folder: Path) -> None:
    """Remove what killed processes left half-written. The caller holds the folder's lock."""
    for path in folder.glob(".*.partial*"):
        path.unlink()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    """Write indented JSON atomically."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path, remedy: str = "Copy it again") -> Any:
    """Read what `write_json` wrote."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise Damaged(path, remedy) from error


def protect(value: Any) -> Any:
    """Mark text that a spreadsheet would take for a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unprotect(value: Any) -> Any:
    """Undo `protect`."""
    marked = isinstance(value, str) and value.startswith("'") and _FORMULA.match(value, 1)
    return value[1:] if marked else value


def _map_text(table: pd.DataFrame, change: Any) -> pd.DataFrame:
    table = table.rename(columns=change)
    for position, kind in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(kind):
            table.isetitem(position, table.iloc[:, position].map(change))
    return table


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table atomically, without its index."""
    # Python's csv module quotes only the line breaks that are in the terminator, so it holds both.
    # In a table of one column, an unquoted cell of spaces would be taken for a blank line.
    quoting = csv.QUOTE_ALL if len(table.columns) == 1 else csv.QUOTE_MINIMAL
    write_text(path, _map_text(table, protect).to_csv(index=False, lineterminator="\r\n", quoting=quoting))


def read_csv(path: Path, text: tuple[str, ...] = ()) -> pd.DataFrame:
    """Read what `write_csv` wrote. Our text columns, and those in `text`, stay strings: "007", "NA", ""."""
    names = [protect(name) for name in (*_TEXT_COLUMNS.split(), *text)]
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(names, "str"),
        keep_default_na=False,
        na_values=[""],
        **_EXACT_FLOATS,
    )
    for column in table.columns.intersection(names):
        table[column] = table[column].fillna("")
    return _map_text(table, unprotect)
