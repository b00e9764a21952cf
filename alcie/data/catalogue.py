"""What every reader returns, and the cleaning that all of them share."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from alcie.errors import AlcieError

FIELDS = ["id", "image", "caption", "category", "product", "split"]
LONGEST_CAPTION = 10_000


@dataclass(frozen=True)
class Catalogue:
    """A source's rows, before domains and splits."""

    rows: pd.DataFrame
    """One row a caption, with those of `FIELDS` that the source has. `image` is a locator."""
    layout: str
    """What was read, in words."""
    columns: dict[str, str] = field(default_factory=dict)
    """Where each column came from."""
    dropped: Counter[str] = field(default_factory=Counter)
    """Rows that the reader left out, by reason."""
    shipped_map: str | None = None
    """The domain map made for this layout."""
    file: Path | None = None
    """The table that was read, which an export must not replace."""


def tidy(text: pd.Series) -> pd.Series:
    """Text with single spaces and composed accents."""
    return pd.Series(
        [unicodedata.normalize("NFC", " ".join(value.replace("\0", " ").split())) for value in text],
        index=text.index,
        dtype="str",
    )


def _unique_ids(rows: pd.DataFrame) -> pd.Series:
    ids = rows["id"]
    while (repeated := ids.duplicated()).any():
        turn = ids.groupby(ids).cumcount()[repeated] + 1
        ids = ids.mask(repeated, ids[repeated] + "#" + turn.astype(str))
    return ids


def clean(rows: pd.DataFrame, lowercase: bool) -> tuple[pd.DataFrame, Counter[str]]:
    """The usable rows, with tidy text and unique ids, and the counts of the others."""
    if (long := rows["caption"].str.len() > LONGEST_CAPTION).any():
        row = rows[long].iloc[0]
        raise AlcieError(
            f"the caption of {row['id'][:80]!r} has {len(row['caption']):,} characters; "
            f"the limit is {LONGEST_CAPTION:,}"
        )
    rows = rows.assign(caption=tidy(rows["caption"]), category=tidy(rows["category"]))
    dropped: Counter[str] = Counter()
    for column in ("image", "caption", "category"):
        empty = rows[column] == ""
        dropped[f"no {column}"] = int(empty.sum())
        rows = rows[~empty]
    repeated = rows.duplicated(["image", "caption", "category"])
    dropped["repeats an earlier row"] = int(repeated.sum())
    rows = rows[~repeated]
    return rows.assign(
        id=_unique_ids(rows),
        caption=rows["caption"].str.lower() if lowercase else rows["caption"],
        product=rows["product"].mask(rows["product"] == "", rows["id"]),
    ), dropped
