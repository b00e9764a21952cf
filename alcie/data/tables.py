"""The one reader for tables that people saved: CSV, TSV, xlsx, JSON Lines and Parquet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from alcie.data.grids import read_delimited, read_workbook
from alcie.data.headers import Table, Wanted
from alcie.data.records import read_json_table, read_parquet
from alcie.errors import AlcieError

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".parquet")
_OTHER_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".gz", ".pkl", ".pickle")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a parser makes of a broken file into one line that names the file."""
    if not path.is_file():
        raise AlcieError(f"{path} is a folder, not a file" if path.is_dir() else f"{path} does not exist")
    try:
        yield
    except (AlcieError, MemoryError):
        raise
    except Exception as error:  # parsers raise all kinds, from KeyError to zlib.error
        raise AlcieError(f"{path} cannot be read: {' '.join(str(error).split())[:200]}") from error


def read_columns(path: Path, wanted: Wanted, encoding: str | None = None) -> Table:
    """The wanted columns, with an account of how they were found."""
    suffix = path.suffix.lower()
    with reading(path):
        if not path.stat().st_size:
            raise AlcieError(f"{path} holds no table: it is empty")
        if suffix in _OTHER_SUFFIXES:
            raise AlcieError(f"{path}: {suffix} is not read; save it as CSV, xlsx, JSON Lines or Parquet")
        if suffix in (".xlsx", ".xlsm"):
            return read_workbook(path, wanted)
        if suffix in (".parquet", ".pq"):
            return read_parquet(path, wanted)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return read_json_table(path, wanted, encoding)
        return read_delimited(path, wanted, encoding)


def read_table(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """`columns`, and those of `optional` that exist, as trimmed strings under the names asked for.

    Headings match whatever their case or spacing. An empty cell is ""; a wholly blank row is left out.
    """
    wanted = Wanted({name: [name] for name in columns}, {name: [name] for name in optional})
    return read_columns(Path(path), wanted).frame
