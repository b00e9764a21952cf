"""The rows of a study of format 1, whose release left captions as they were written and tied products otherwise."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, read_json
from alcie.config.data import Data, FormerData
from alcie.data import Dataset
from alcie.data.copies import photographs
from alcie.data.dataset import COLUMNS, list_categories
from alcie.data.images import inspect
from alcie.data.readers import read_source
from alcie.data.sampling import inspected, note_leaks
from alcie.data.source import Reading, tidy
from alcie.results.identity import Manifest

_PLACES = {"path", "image_root", "keep_split"}


def _unnumbered(ids: pd.Series) -> pd.Series:
    """A repeated id was given #2 and so on."""
    return ids.str.replace(r"(#\d+)+$", "", regex=True)


def _common_ending(one: str, other: str) -> int:
    return len(os.path.commonprefix([one[::-1], other[::-1]]))


def _rebuilt(study: Path, about: Manifest, data: Data) -> Dataset | None:
    source, summary = read_source(FormerData(**dict(data))), read_json(study / "data/summary.json")
    rows, listed = source.fields(None), read_csv(study / "data/catalogue.csv")
    texts = tidy(rows["caption"].str.lower() if data.lowercase else rows["caption"])
    rows = rows.assign(name=_unnumbered(rows["id"]), text=texts, category=tidy(rows["category"]))
    table = listed.assign(name=_unnumbered(listed["id"]), text=tidy(listed["caption"])).merge(
        rows[["name", "text", "image", "category", "facts"]], on=["name", "text"], suffixes=("_was", "")
    )
    # Views may share an id and a caption, and the folder may have moved: the path that ends most alike is the one.
    alike = pd.Series(map(_common_ending, table["image"], table["image_was"]), table.index, int)
    table = table.loc[alike.groupby(table["id"], sort=False).idxmax()].reset_index(drop=True)
    if len(table) != len(listed) or len(source.rows) + source.dropped.total() != summary["rows_read"]:
        return None
    table = inspected(table, dict(enumerate(map(inspect, table["image"]))))[COLUMNS]
    reading = Reading(
        source.layout, source.columns, summary["rows_read"], Counter(summary["dropped"]), source.file
    )
    reading.notes.append("The study keeps its rows as the release that began it read them")
    reading.categories = list_categories(table, about["domains"])
    reading.names_products = bool((table["product"] != table["id"]).any())
    note_leaks(table, photographs(table), reading, given=False)
    return Dataset(table, tuple(about["domains"]), about["name"], about["synthetic"], data.split_by, reading)


def as_listed(study: Path, manifest: Manifest, data: Data) -> Dataset | None:
    """The rows in the study's catalogue.csv, if the settings are its own and the source still has just those."""
    about, dataset = manifest["data"], None
    if Data(**about["settings"]).model_dump(exclude=_PLACES) == data.model_dump(exclude=_PLACES):
        with suppress(AlcieError, OSError):
            dataset = _rebuilt(study, about, data)
    return dataset if dataset and dataset.fingerprint == about["fingerprint"] else None
