"""What the page asks about: each distinct photograph with its facts, once."""

import hashlib
import os
from collections.abc import Mapping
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
    rows: tuple[int, ...] = ()
    """The labels of the products that get its answer."""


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


def _keys_by_row(rows: pd.DataFrame, answered: Mapping[str, str]) -> pd.Series:
    """Rows that are alike in photograph and facts share an answer, unless their table words them differently.

    A row keeps the key under which it was `answered`, whichever of the others come or go.
    """
    own = rows["approved"].mask(rows["approved"] == "", rows["caption"])
    apart = (keys := pd.Series(keys_of(rows), rows.index)) + "-" + own.map(_digest)
    differing = own.mask(own == "").groupby(keys).transform("nunique") > 1
    claims = apart.where(keys.map(answered) == rows["name"].map(printable))
    first = apart.isin(claims) & (claims.groupby(keys).transform("nunique") == 1)
    return keys.mask(apart.isin(list(answered)) | (differing & ~first), apart)


def listed(
    products: Products, approved: pd.DataFrame | None, answered: Mapping[str, str]
) -> list[Photograph]:
    """In the order of their keys, which is as good as random. `answered` has the name of each key that has an answer.

    What the run has approved is asked about again where the table has neither that caption nor one that it replaced.
    """
    rows, found = _with_answers(products), dict[str, Photograph]()
    if not products.source:  # The folder that all files share says nothing.
        shared = os.path.commonpath([Path(image).parent for image in rows["image"]])
        rows = rows.assign(name=[Path(image).relative_to(shared) for image in rows["image"]])
    theirs = (
        []
        if approved is None
        else zip(keys_of(approved), approved["caption"], approved["replaces"], strict=True)
    )
    by_key = {key: (caption, replaces) for key, caption, replaces in theirs}
    by_digest, keys = {digest_of(key): own[0] for key, own in by_key.items()}, _keys_by_row(rows, answered)
    labels = rows.index.groupby(keys)
    each = zip(photographs_of(rows), keys, rows["approved"], strict=True)
    for one, key, answer in sorted(each, key=lambda row: (not row[2], not row[0].caption)):
        runs, replaces = by_key.get(one.key, ("", ""))
        caption = one.caption or by_digest.get(digest_of(key), "")
        agreed = runs if one.caption in ("", runs) or marks.is_among(one.caption, replaces) else ""
        found.setdefault(
            key,
            one._replace(
                key=key, caption=caption, approved=answer or agreed, rows=tuple(labels[key].tolist())
            ),
        )
    return [found[key] for key in sorted(found)]
