"""Files that are whole or absent, and tables whose text stays text."""

import csv
import errno
import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from alcie.base.errors import Damaged

# A spreadsheet runs a cell that starts with = + - or @, so such a cell gets a leading apostrophe.
# Text that already starts with apostrophes before such a sign gets one more, which makes this reversible.
_FORMULA = re.compile(r"'*[\s]*[=+\-@]|'*[\t\r]")
_TEXT_COLUMNS = (
    "model strategy split metric control after_domain test_domain domain category "
    "id product image file caption reference table"
)
_DEEPEST = 50
# From pandas 3.1 floats are always read exactly, and asking for it is deprecated.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yield an empty hidden folder on the disk of `path`. It is locked for as long as this process uses it."""
    place = path.with_name(f".{uuid.uuid4().hex[:8]}.partial")
    place.parent.mkdir(parents=True, exist_ok=True)
    _drop_scratch_once(place.parent.absolute())
    place.mkdir()
    try:
        with FileLock(place / "lock"):
            (place / "work").mkdir()
            yield place / "work"
    except Exception as error:
        # safetensors and tokenizers pass the system's errors on as text.
        if number := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(number[1]), os.strerror(int(number[1])), str(path)) from error
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            error.filename = str(path)
        raise
    finally:
        shutil.rmtree(place, ignore_errors=True)


def drop_scratch(folder: Path) -> None:
    """Remove what killed processes left half-written. A living process holds the lock of its own."""
    for path in folder.glob(f".{'[0-9a-f]' * 8}.partial*"):
        with suppress(OSError):  # It is locked, gone already, or another user's.
            if path.is_file():
                path.unlink()
            elif (path / "work").is_dir():  # Until then, its process may be about to take the lock.
                with FileLock(path / "lock", timeout=0):
                    pass
                shutil.rmtree(path)


_drop_scratch_once = cache(drop_scratch)  # A folder of images is not listed again for each of them.


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` only once the block has written all of it."""
    with scratch_beside(path) as folder:
        yield (scratch := folder / path.name)
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    """Write indented JSON atomically."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def parse_json(text: str | bytes, where: Path, remedy: str = "Copy it again") -> Any:
    """The value of some stored JSON. One that parses may still nest too deeply for the code that walks it."""
    too_deep = Damaged(where, f"It nests over {_DEEPEST} levels deep. {remedy}")
    try:
        level = [value := json.loads(text)]
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Damaged(where, remedy) from error
    for _ in range(_DEEPEST + 1):
        nests = (one for one in level if isinstance(one, dict | list))
        level = [inner for one in nests for inner in (one.values() if isinstance(one, dict) else one)]
    if level:
        raise too_deep
    return value


def read_json(path: Path, remedy: str = "Copy it again") -> Any:
    """Read what `write_json` wrote."""
    return parse_json(path.read_bytes(), path, remedy)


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


def csv_text(table: pd.DataFrame) -> str:
    """A table as the text of a CSV file, without its index."""
    # Python's csv module quotes only the line breaks that are in the terminator, so it holds both.
    # In a table of one column, an unquoted cell of spaces would be taken for a blank line.
    quoting = csv.QUOTE_ALL if len(table.columns) == 1 else csv.QUOTE_MINIMAL
    return _map_text(table, protect).to_csv(index=False, lineterminator="\r\n", quoting=quoting)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table atomically."""
    write_text(path, csv_text(table))


def read_csv(path: Path, text: tuple[str, ...] = ()) -> pd.DataFrame:
    """Read what `write_csv` wrote. Our text columns, and those in `text`, stay strings: "007", "NA", ""."""
    names = [protect(name) for name in (*_TEXT_COLUMNS.split(), *text)]
    content = path.read_bytes()
    table = pd.read_csv(
        io.BytesIO(content),
        dtype=dict.fromkeys(names, "str"),
        keep_default_na=False,
        na_values=[""],
        **_EXACT_FLOATS,
    )
    for column in table.columns.intersection(names):
        if table[column].hasnans:
            table[column] = table[column].fillna("")
    return _map_text(table, unprotect) if b"'" in content else table
