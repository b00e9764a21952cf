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


def _digest(text: str, digits: int = _DIGITS) -> str:
    """A spreadsheet may respace a text or curl its quotes, and that is no edit."""
    return hashlib.sha256(tidy_text(text).translate(_STRAIGHT).encode(errors="replace")).hexdigest()[:digits]


def owners(source: Source) -> pd.Series:
    """What ties a mark to its row: a digest of its first photograph's name and folder, if it has one."""
    images = source.rows["image"].groupby(level=0).first().reindex(source.extras.index).fillna("")
    return images.map(lambda image: image and _digest("/".join(Path(image).parts[-2:]), 2 * _DIGITS))


def mark(caption: str, suggested: str, root: str, owner: str = "", answer: str | None = None) -> str:
    """A row's record: digests of its two texts, its owner, and the way from the file to the folder that image paths
    start from. Where a person's `answer` takes the caption's place, the caption's digest comes fourth."""
    written, was = (caption, "") if answer is None else (answer, f"-{_digest(caption)}")
    return f"#{_digest(written)}-{_digest(suggested)}-{owner}{was} {root}".strip()


def _parts(record: str) -> list[str]:
    return [*record[1:].partition(" ")[0].split("-"), "", "", ""][:4]


def replaced(source: Source) -> pd.Series:
    """For each row of a filled table, the digest of the caption that the user's own table had."""
    return cells(source, MARK).map(lambda record: _parts(record)[3] or _parts(record)[0])


def is_among(caption: str, digests: str) -> bool:
    """Whether a caption is one of those that an approval has replaced."""
    return _digest(caption) in digests.split()


def _refuse_moved(source: Source) -> None:
    """Two rows that have each other's marks would have each other's corrections too."""
    marked, own = cells(source, MARK).map(lambda record: _parts(record)[2]), owners(source)
    if (moved := (marked != own) & (marked != "") & marked.isin(own[marked != own])).any():
        raise AlcieError(
            f"In {source.file}, the added columns of {moved.sum():,} row(s) belong to other products, first in row "
            f"{moved.argmax() + 1} under the header. If some columns were sorted without the others, put them back "
            f"and sort all columns together. If you exchanged images, empty those rows' cells in the column '{MARK}', "
            "which a workbook hides"
        )


def roots(source: Source) -> list[Path]:
    """Those folders."""
    named = dict.fromkeys(cell.partition(" ")[2] for cell in cells(source, MARK) if cell.startswith("#"))
    return [source.file.parent / name for name in named if name and source.file]


def _answer(caption: str, suggested: str, review: str, record: str) -> str:
    approved = review.casefold().strip(".!") in _APPROVALS
    if not record.startswith("#"):  # A new row; or a folder's sheet, where `caption` starts as `suggested`.
        return (caption or suggested) if approved or (caption and caption != suggested) else ""
    was_caption, was_suggested, _, answered = _parts(record)
    if caption and _digest(caption) != was_caption:
        return caption
    if suggested and _digest(suggested) != was_suggested:
        return suggested
    return caption if answered else suggested if approved else ""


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
    _refuse_moved(source)
    columns = [source.columns.get("caption", "caption"), names["suggested"], names["review"], MARK]
    found = pd.Series(
        list(map(_answer, *(cells(source, name) for name in columns))), source.extras.index, "str"
    )
    return found if reviewed or (found == "").any() else None  # A shop's own column may be called suggested.
