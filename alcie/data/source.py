"""What every reader returns, and the steps from its rows, one a caption, to one row an image."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.data.cells import (
    LONGEST_CAPTION,
    clean_cells,
    is_missing,
    join_references,
    split_references,
    tidy_text,
)
from alcie.data.domains import some
from alcie.data.facts import read_facts
from alcie.data.groups import connect
from alcie.data.headers import fold
from alcie.data.splits import SPLITS, lots, split_named
from alcie.data.suspects import PLACEHOLDER, placeholders, refuse_rounded

FIELDS = ["id", "image", "caption", "category", "product", "split", "fault"]


@dataclass(frozen=True)
class Source:
    """A source's rows, before domains and splits."""

    rows: pd.DataFrame
    """One row a caption, with those of `FIELDS` that the source has. `image` is a locator.
    A row with a `fault` is dropped, and counted and named under it."""
    layout: str
    """What was read, in words."""
    columns: dict[str, str] = field(default_factory=dict)
    """Where each column came from."""
    dropped: Counter[str] = field(default_factory=Counter)
    """Lines of the source that are not rows, by kind."""
    domains: str | dict[str, list[str]] | None = None
    """The domain map made for this layout, or the name of a shipped one."""
    file: Path | None = None
    """The table that was read, which an export must not replace."""
    extras: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The source's own columns, under the labels of `rows.index`."""

    def fields(self, facts: list[str] | None) -> pd.DataFrame:
        """`rows` as text with all of `FIELDS`, its labels in `row`, and the named columns as `facts`."""
        rows = self.rows.reindex(columns=FIELDS, fill_value="").fillna("").astype("str").assign(facts="")
        rows = rows.reset_index(names="row")  # A row with several images has its label several times.
        if facts:
            if leaking := [
                name for name in facts if fold(name) == fold(self.columns.get("caption", "caption"))
            ]:
                raise AlcieError(f"data.columns.facts names {leaking[0]!r}, which is the caption itself")
            self.columns["facts"] = ", ".join(facts)
            columns = self.extras.reindex(rows["row"]).reset_index(drop=True)
            products = rows["product"].mask(rows["product"].map(is_missing).astype(bool), "")
            rows["facts"] = read_facts(columns, facts, products)
        return rows


@dataclass
class Reading:
    """An account of what was read. Each of the `rows` is used, `joined` to another, or `dropped`."""

    layout: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    path: Path | None = None
    """The table that was read, or else the file or folder that was named."""
    joined: int = 0
    """Rows that became further references of an image."""
    named: dict[str, str] = field(default_factory=dict)
    """The first few rows that were dropped as bad, by reason."""
    bad_images: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    """What was changed or looks wrong, but stops nothing."""
    categories: list[tuple[str, int, str, list[str]]] = field(default_factory=list)
    """Each category's name, images, domain, and a few captions."""
    names_products: bool = True
    clustered: bool = False
    former: bool = False
    """See `FormerData`."""
    crossing: int | None = None
    """The pairs of images that are one photograph, and lie in two splits."""
    crossing_ids: str = ""
    """The first few of those images."""

    def drop(self, rows: pd.DataFrame, where: pd.Series, reason: str) -> pd.DataFrame:
        """`rows` without those that `where` marks, which are counted and named."""
        if not where.any():
            return rows
        self.dropped[reason] += int(where.sum())
        self.named.setdefault(reason, some([name for name in rows["id"][where].unique() if name], most=5))
        return rows[~where]

    def note_placeholders(self, images: pd.Series) -> None:
        """Name the images of the rows that were left out as showing a placeholder."""
        if names := [Path(image).name for image in images.unique()]:
            self.notes.append(
                f"Left out {len(images):,} row(s) whose image stands for many unrelated products, as a placeholder "
                f"does: {some(names, most=5)}"
            )


def tidy(text: pd.Series) -> pd.Series:
    """Text with single spaces and composed accents."""
    return pd.Series(list(map(tidy_text, text.tolist())), index=text.index, dtype="str")


def usable(rows: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """The rows that have an image of their own, a caption and a category, with plain text."""
    captions, notes = clean_cells(rows["caption"].tolist(), reading.former)
    reading.notes += notes
    for at in (at for at, cell in enumerate(captions) if len(cell) > LONGEST_CAPTION):
        if (length := max(map(len, split_references(captions[at])))) > LONGEST_CAPTION:
            raise AlcieError(
                f"the caption of {rows['id'].iloc[at][:80]!r} has {length:,} characters; "
                f"the limit is {LONGEST_CAPTION:,}"
            )
    rows = rows.assign(caption=pd.array(captions, dtype="str"), category=tidy(rows["category"]))
    for fault in filter(None, rows["fault"].unique()):
        rows = reading.drop(rows, rows["fault"] == fault, fault)
    for column in ("image", "caption", "category"):
        rows = reading.drop(rows, rows[column] == "", f"no {column}")
    if reading.former:
        return rows
    refuse_rounded(rows, reading.columns)
    if (unnamed := rows["product"].isin(list(filter(is_missing, rows["product"].unique())))).any():
        reading.notes.append(
            f"In {unnamed.sum():,} row(s), {rows['product'][unnamed].iloc[0]!r} names no product"
        )
        rows = rows.assign(product=rows["product"].mask(unnamed, ""))
    shared = placeholders(rows, "image")
    reading.note_placeholders(rows["image"][shared])
    return reading.drop(rows, shared, PLACEHOLDER)


def _join(rows: pd.DataFrame, images: np.ndarray, joining: np.ndarray) -> pd.DataFrame:
    """Each image's first row, with the captions of all. Products that share an image become one."""
    named = rows["product"].mask(rows["product"] == "")
    if named.notna().any():
        products = named.groupby(connect(pd.factorize(named)[0], images)).transform("first")
        rows = rows.assign(product=products.fillna(""))
    captions: dict[int, list[str]] = {}
    for image, caption in zip(images[joining].tolist(), rows["caption"][joining].tolist(), strict=True):
        captions.setdefault(image, []).append(caption)
    kept = ~(joining & pd.Series(images).duplicated().to_numpy())
    own = zip(images[kept].tolist(), rows["caption"][kept].tolist(), strict=True)
    cells = [join_references(captions.get(image, [caption])) for image, caption in own]
    return rows[kept].assign(caption=pd.array(cells, dtype="str"))


def _unique_ids(ids: pd.Series, reading: Reading) -> pd.Series:
    if (repeated := ids.duplicated()).any():
        names = some(ids[repeated].unique().tolist(), most=5)
        reading.notes.append(f"{repeated.sum():,} image(s) repeat an id, and get #2 and so on: {names}")
    while (repeated := ids.duplicated()).any():
        turn = ids.groupby(ids).cumcount()[repeated] + 1
        ids = ids.mask(repeated, ids[repeated] + "#" + turn.astype(str))
    return ids


def by_image(rows: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """One row an image, with a unique id and a product. Rows that name one image are its references."""
    images = pd.factorize(rows["image"])[0]
    several = rows["caption"].groupby(images).transform("nunique").to_numpy() > 1
    # Published scores count a reference as often as it is given. In a shop's table, a repeat is a slip.
    joining = several | (2 * several.sum() > len(rows))
    repeats = rows.duplicated(["image", "caption", "category"]) & ~joining
    rows = reading.drop(rows, repeats, "repeats an earlier row")
    owners = rows[["product", "category"]][several[~repeats]].groupby(rows["image"]).nunique().max(axis=1)
    if mixed := [Path(image).name for image in owners.index[owners > 1]]:
        reading.notes.append(
            f"{len(mixed):,} image(s) belong to several products or categories, whose captions become their "
            f"references: {some(mixed, most=5)}"
        )
    if joining.any():
        before, kept = len(rows), ~repeats.to_numpy()
        rows = _join(rows, images[kept], joining[kept])
        reading.joined = before - len(rows)
    rows = rows.assign(id=_unique_ids(rows["id"], reading))
    # The images in one cell show one product.
    first = rows["id"] if reading.former else rows["id"].groupby(rows["row"]).transform("first")
    return rows.assign(product=rows["product"].mask(rows["product"] == "", first))


def in_one_split(rows: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """The rows with `SPLITS` as their splits. An image that is in two stays in the later: a test image is kept."""
    written = rows["split"].unique().tolist()
    rows = rows.assign(split=rows["split"].map({name: split_named(name) for name in written}))
    if not (rows["split"] == "train").any() or rows["split"].isin(["train", ""]).all():
        has = f"only {some(written)}" if any(written) else "none"
        raise AlcieError(
            f"data.split_by=given needs a train split and a validation or test split, and the source has {has}; "
            "name a column in data.columns.split, or set data.split_by=product"
        )
    rows = reading.drop(rows, rows["split"] == "", "no known split")
    place = rows["split"].map(SPLITS.index)
    latest = place.groupby(rows["image"]).transform("max")
    return reading.drop(rows, place < latest, "image is also in a later split")


def three_splits(table: pd.DataFrame, seed: int, reading: Reading) -> pd.Series:
    """Where the source holds out one split only, that is the test, and a tenth of train is for validation."""
    if table["split"].nunique() == len(SPLITS):
        return table["split"]
    reading.notes.append(
        "The source holds out one split, which is the test; validation is a tenth of its train"
    )
    train = table[table["split"] == "train"]
    lot = pd.Series(lots(train["product"], seed) >> 12, train.index)  # ranks are taken in floats
    rank = lot.groupby(train["domain"]).rank(method="dense")
    held = rank <= (rank.groupby(train["domain"]).transform("max") / 10).round().clip(lower=1)
    return pd.Series(np.where(held, "validation", "train"), train.index).reindex(
        table.index, fill_value="test"
    )
