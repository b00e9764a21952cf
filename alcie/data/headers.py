"""What the table readers share: column names as people type them, and the limits on a table's size."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from alcie.data.domains import some
from alcie.errors import AlcieError

log = logging.getLogger(__name__)

MOST_ROWS = 5_000_000
MOST_TEXT_BYTES = 2_000_000_000


@dataclass(frozen=True)
class Wanted:
    """The columns to read, each with the headings it may have, best first."""

    required: Mapping[str, Sequence[str]]
    optional: Mapping[str, Sequence[str]] = field(default_factory=dict)
    spills: str | None = None
    """The free-text column, in which an unquoted separator is forgiven."""


@dataclass(frozen=True)
class Table:
    """The wanted columns as strings, under the names they were asked by."""

    frame: pd.DataFrame
    headings: dict[str, str]
    dropped: Counter[str] = field(default_factory=Counter)
    notes: tuple[str, ...] = ()


def fold(heading: str) -> str:
    """A heading without its case, spacing and joining marks."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", heading).casefold())


def lacking(header: Sequence[str], wanted: Wanted) -> list[str]:
    """The required columns that are not in `header`."""
    present = set(map(fold, header))
    return [name for name, choices in wanted.required.items() if present.isdisjoint(map(fold, choices))]


def locate(path: Path, header: Sequence[str], wanted: Wanted) -> dict[str, int]:
    """The position in `header` of each wanted column that is there."""
    if missing := lacking(header, wanted):
        names = " or ".join(map(repr, wanted.required[missing[0]]))
        if not (found := some([heading for heading in header if heading.strip()], most=30)):
            raise AlcieError(f"{path} holds no table: it is empty")
        raise AlcieError(f"{path} has no column {names}; it has {found}")
    positions = {}
    for name, choices in {**wanted.required, **wanted.optional}.items():
        for choice in choices:
            alike = [at for at, heading in enumerate(header) if fold(heading) == fold(choice)]
            matches = [at for at in alike if header[at] == choice] or alike
            if len(matches) > 1:
                raise AlcieError(f"{path} has {len(matches)} columns named {choice!r}; rename all but one")
            if matches:
                positions[name] = matches[0]
                break
    return positions


def check_rows(path: Path, rows: int) -> None:
    """Refuse a source past the limit."""
    if rows > MOST_ROWS:
        raise AlcieError(f"{path} has more than {MOST_ROWS:,} rows, which is the limit")


def text_encoding(path: Path, encoding: str | None = None) -> str:
    """A text file's encoding: the one given, or that of its byte-order mark, or UTF-8, or Windows-1252."""
    if path.stat().st_size > MOST_TEXT_BYTES:
        raise AlcieError(f"{path} is over {MOST_TEXT_BYTES:,} bytes, the limit for text; save it as Parquet")
    content = path.read_bytes()
    # Counting lines refuses a huge table at once. An indented JSON list has many lines to a row.
    if path.suffix.lower() != ".json" and max(map(content.count, (b"\n", b"\r"))) - 1 > MOST_ROWS:
        raise AlcieError(f"{path} has more than {MOST_ROWS:,} lines, which is the limit")
    found = encoding or UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).original_encoding
    if not encoding and found and not found.startswith("utf"):
        log.warning(
            "%s is not UTF-8, and was read as %s; if its letters look wrong, save it as UTF-8", path, found
        )
    return "utf-8-sig" if found in (None, "utf-8") else found
