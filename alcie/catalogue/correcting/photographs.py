"""What the page asks about: each distinct photograph with its facts, once."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from alcie.catalogue import marks
from alcie.catalogue.filling import printable
from alcie.catalogue.products import Products
from alcie.data.facts import split_facts


class Photograph(NamedTuple):
    """It is known by its content, so its file may be renamed and its row may move."""

    key: str
    name: str
    image: str
    facts: dict[str, str]
    caption: str = ""
    """What its table has for it, or else what was approved for it under other facts."""
    approved: str = ""
    """What a person approved before this review, in the run or in the table."""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def keys_of(rows: pd.DataFrame) -> list[str]:
    """Products that share a photograph are told apart by their facts."""
    pairs = zip(rows["digest"], rows["facts"], strict=True)
    return [f"{digest}-{_digest(facts)}" for digest, facts in pairs]


def digest_of(key: str) -> str:
    """That of the photograph's file."""
    return key.partition("-")[0]


def photographs_of(rows: pd.DataFrame) -> list[Photograph]:
    """One for each row of products, or of a run's data."""
    names = map(printable, rows.get("name", rows["id"]))
    return list(
        map(Photograph, keys_of(rows), names, rows["image"], map(split_facts, rows["facts"]), rows["caption"])
    )


def _with_answers(products: Products) -> pd.DataFrame:
    """The rows, with what a person has `approved` in their table. A model's caption in it counts as none."""
    rows, source = products.rows, products.source
    if not source or (earlier := marks.answers(source)) is None:
        return rows.assign(approved="")
    suggested = marks.cells(source, "suggested")[rows.index]
    return rows.assign(caption=rows["caption"].mask(rows["caption"] == suggested, ""), approved=earlier)


def keys_by_row(products: Products) -> pd.Series:
    """Rows that are alike in photograph and facts share an answer, unless their table words them differently."""
    rows = _with_answers(products)
    keys, own = (
        pd.Series(keys_of(rows), rows.index),
        rows["approved"].mask(rows["approved"] == "", rows["caption"]),
    )
    differing = own.mask(own == "").groupby(keys).transform("nunique") > 1
    return keys.mask(differing, keys + "-" + own.map(_digest))


def listed(products: Products, approved: pd.DataFrame | None) -> list[Photograph]:
    """In the order of their keys, which is as good as random.

    What the run has approved is asked about again where the table says otherwise, since either may be the newer.
    """
    rows, found = _with_answers(products), dict[str, Photograph]()
    if not products.source:  # The folder that all files share says nothing.
        shared = os.path.commonpath([Path(image).parent for image in rows["image"]])
        rows = rows.assign(name=[Path(image).relative_to(shared) for image in rows["image"]])
    captions = [] if approved is None else list(zip(keys_of(approved), approved["caption"], strict=True))
    by_key, by_digest = dict(captions), {digest_of(key): caption for key, caption in captions}
    each = zip(photographs_of(rows), keys_by_row(products), rows["approved"], strict=True)
    for one, key, answer in sorted(each, key=lambda row: (not row[2], not row[0].caption)):
        runs = by_key.get(one.key, "")
        caption = one.caption or by_digest.get(digest_of(key), "")
        agreed = runs if one.caption in ("", runs) else ""
        found.setdefault(key, one._replace(key=key, caption=caption, approved=answer or agreed))
    return [found[key] for key in sorted(found)]
