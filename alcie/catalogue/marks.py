"""The columns that `alcie caption` adds to a table, and what a person has made of them since."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.data.cells import tidy_text
from alcie.data.headers import fold
from alcie.data.source import Source
from alcie.data.tables import cell_text

ADDED = ("suggested", "confidence", "review")
MARK = "alcie"
"""The heading of the column that records each row as it was written, so that an edit shows."""
APPROVED = "approved"
HOW_TO_ANSWER = (
    "To correct a caption, write yours in the column of captions. To approve one, write ok under review"
)
_APPROVALS = {APPROVED, "ok", "okay", "yes"}
_DIGITS = 6
_STRAIGHT = str.maketrans("‘’“”", "''\"\"")


def headings(present: Iterable[str]) -> dict[str, str]:
    """The heading of each added column. Where the shop has one of those names itself, ours begin with `alcie_`."""
    folded = set(map(fold, present))
    taken = MARK not in folded and 0 < len(folded.intersection(ADDED)) < len(ADDED)
    prefix = f"{MARK}_" if taken or fold(MARK + ADDED[0]) in folded else ""
    return {name: prefix + name for name in ADDED} | {MARK: MARK}


def cells(source: Source, heading: str) -> pd.Series:
    """One of the table's own columns as plain text. It is empty if the table lacks it."""
    found = [own for own in source.extras if fold(str(own)) == fold(heading)]
    if not found:
        return pd.Series("", source.extras.index, dtype="str")
    return source.extras[found[0]].map(cell_text).map(tidy_text)


def _digest(text: str) -> str:
    """A spreadsheet may respace a text or curl its quotes, and that is no edit."""
    return hashlib.sha256(tidy_text(text).translate(_STRAIGHT).encode()).hexdigest()[:_DIGITS]


def mark(caption: str, suggested: str, root: str) -> str:
    """A row's record: digests of its two texts, and the way from the file to the folder that image paths start from."""
    return f"#{_digest(caption)}-{_digest(suggested)} {root}".strip()


def roots(source: Source) -> list[Path]:
    """Those folders."""
    named = dict.fromkeys(cell.partition(" ")[2] for cell in cells(source, MARK) if cell.startswith("#"))
    return [source.file.parent / name for name in named if name and source.file]


def _answer(caption: str, suggested: str, review: str, record: str) -> str:
    approved = review.casefold().strip(".!") in _APPROVALS
    if not record.startswith(
        "#"
    ):  # The sheet of a folder, where `caption` starts as `suggested`; or a new row.
        return (caption or suggested) if approved or (caption and caption != suggested) else ""
    was_caption, _, was_suggested = record[1:].partition(" ")[0].partition("-")
    if caption and _digest(caption) != was_caption:
        return caption
    return suggested if approved or _digest(suggested) != was_suggested else ""


def answers(source: Source) -> pd.Series | None:
    """For each row of a file that `alcie caption` wrote, the caption that a person changed or approved, or "".

    None for any other table.
    """
    present = {fold(str(heading)) for heading in source.extras}
    names = headings(present) if fold(MARK + ADDED[0]) in present else dict(zip(ADDED, ADDED, strict=True))
    reviewed = MARK in present or {fold(names["confidence"]), fold(names["review"])} <= present
    if fold(names["suggested"]) not in present:
        if reviewed:
            raise AlcieError(
                f"{source.file} has no column 'suggested', so your corrections cannot be told from the model's own "
                "captions. Delete the rows that you did not correct, and add an empty column headed suggested"
            )
        return None
    columns = [source.columns.get("caption", "caption"), names["suggested"], names["review"], MARK]
    found = pd.Series(
        list(map(_answer, *(cells(source, name) for name in columns))), source.extras.index, "str"
    )
    return found if reviewed or (found == "").any() else None  # A shop's own column may be called suggested.
