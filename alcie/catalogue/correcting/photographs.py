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
    """What its table has for it, or what was approved for it under other facts."""
    approved: str = ""
    """What a person approved before this review, in the run or in the table."""


def keys_of(rows: pd.DataFrame) -> list[str]:
    """Products that share a photograph are told apart by their facts."""
    pairs = zip(rows["digest"], rows["facts"], strict=True)
    return [f"{digest}-{hashlib.sha256(facts.encode()).hexdigest()[:16]}" for digest, facts in pairs]


def digest_of(key: str) -> str:
    """That of the photograph's file."""
    return key.partition("-")[0]


def photographs_of(rows: pd.DataFrame) -> list[Photograph]:
    """One for each row of products, or of a run's data."""
    names = map(printable, rows.get("name", rows["id"]))
    return list(
        map(Photograph, keys_of(rows), names, rows["image"], map(split_facts, rows["facts"]), rows["caption"])
    )


def listed(products: Products, approved: pd.DataFrame | None) -> list[Photograph]:
    """In the order of their keys, which is as good as random. A model's caption in the table counts as none."""
    rows, source, found = products.rows, products.source, dict[str, Photograph]()
    earlier = marks.answers(source) if source else None
    if source and earlier is not None:
        suggested = marks.cells(source, "suggested")[rows.index]
        rows = rows.assign(caption=rows["caption"].mask(rows["caption"] == suggested, ""))
    if not source:  # The folder that all files share says nothing.
        shared = os.path.commonpath([Path(image).parent for image in rows["image"]])
        rows = rows.assign(name=[Path(image).relative_to(shared) for image in rows["image"]])
    captions = [] if approved is None else list(zip(keys_of(approved), approved["caption"], strict=True))
    by_key, by_digest = dict(captions), {digest_of(key): caption for key, caption in captions}
    for row, one in zip(rows.index, photographs_of(rows), strict=True):
        if earlier is not None and earlier[row]:
            found[one.key] = one._replace(approved=earlier[row])
        elif one.key not in found:
            caption = by_digest.get(digest_of(one.key), one.caption)
            found[one.key] = one._replace(caption=caption, approved=by_key.get(one.key, ""))
    return [found[key] for key in sorted(found)]
