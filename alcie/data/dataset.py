"""The rows that a study uses, divided into domains and splits."""

import hashlib
import json
import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.config.data import Data, FormerData
from alcie.data.cells import split_references
from alcie.data.domains import (
    CLUSTERING,
    assign_domains,
    category_in_caption,
    cluster,
    refuse_reserved,
    shipped_map,
)
from alcie.data.groups import each_reference
from alcie.data.paths import folders
from alcie.data.readers import read_source
from alcie.data.sampling import TooSmall, choose_rows
from alcie.data.source import Reading, Source, by_image, in_one_split, three_splits, usable
from alcie.data.splits import SPLITS
from alcie.data.tables import cell_text

log = logging.getLogger(__name__)

OTHER = "other"
COLUMNS = [
    "id",
    "image",
    "caption",
    "category",
    "domain",
    "product",
    "split",
    "digest",
    "bytes",
    "sketch",
    "facts",
]


@dataclass(frozen=True, eq=False)
class Dataset:
    """`table` has `COLUMNS` and one row an image, sorted by domain, split and id.

    An image's references share its `caption` cell: see `split_references`. For `facts`, see `split_facts`.
    """

    table: pd.DataFrame = field(repr=False)
    domains: tuple[str, ...]
    name: str
    synthetic: bool
    split_by: str = "product"
    reading: Reading = field(default_factory=Reading, repr=False)
    extras: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """The source's own columns as text, row for row with `table`. They are neither fingerprinted nor stored."""

    def rows(self, domain: str, split: str) -> np.ndarray:
        """Positions in `table`."""
        return np.flatnonzero((self.table["domain"] == domain) & (self.table["split"] == split))

    def columns(self, rows: np.ndarray) -> pd.DataFrame:
        """What a selection may know of some rows: their text, and the source's other columns."""
        own = self.table.iloc[rows][["id", "caption", "category", "domain", "product"]]
        others = self.extras.drop(columns=own.columns, errors="ignore").reindex(own.index, fill_value="")
        return own.join(others).reset_index(drop=True)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of ids, captions, facts, domains, splits, image content and domain order. Paths play no part."""
        digest = hashlib.sha256(json.dumps(self.domains).encode())
        for column in ("id", "caption", "domain", "split", "digest"):
            digest.update(json.dumps(self.table[column].tolist()).encode())
        if any(facts := self.table.get("facts", ())):
            digest.update(json.dumps(list(facts)).encode())
        return digest.hexdigest()[:16]

    def summary(self) -> dict[str, Any]:
        """The contents of `data/summary.json`."""
        table = self.table
        references = each_reference(table["caption"].reset_index(drop=True))
        split, domains = (table[column].to_numpy()[references.index] for column in ("split", "domain"))
        test = split == "test"
        seen = references[test].isin(references[split == "train"])
        shares = seen.groupby(domains[test]).mean()
        several = {
            "references_per_image": len(references) / len(table),
            "test_captions_seen": float(seen.mean()),
        }
        products = table.groupby("domain")["product"].nunique()
        return {
            "name": self.name,
            "synthetic": self.synthetic,
            "fingerprint": self.fingerprint,
            "split_by": self.split_by,
            "domains": list(self.domains),
            "rows_read": self.reading.rows,
            "categories": table["category"].nunique(),
            "dropped": dict(self.reading.dropped),
            **({} if self.reading.crossing is None else {"near_copies_across_splits": self.reading.crossing}),
            "mean_caption_words": float(table["caption"].str.count("[ \n]").add(1).sum() / len(references)),
            **(several if len(references) > len(table) else {}),
            **({"clustered": CLUSTERING} if self.reading.clustered else {}),
            "per_domain": {
                domain: {
                    **{split: len(self.rows(domain, split)) for split in SPLITS},
                    "products": int(products[domain]),
                    "test_captions_seen": float(shares.get(domain, np.nan)),
                }
                for domain in self.domains
            },
        }


def _categories(source: Source, domains: dict[str, list[str]] | None) -> list[str]:
    """For a source that has none. FACAD's Parquet mirrors are such, but their captions name the garment."""
    parquet = source.file and source.file.suffix.lower() == ".parquet"
    if parquet and domains is not None:
        source.columns["category"] = "(the category named in the caption)"
        return category_in_caption(source.rows["caption"], domains)
    if len(set(names := folders(source.rows["image"].tolist())) - {""}) > 1 or not names:
        source.columns["category"] = "(the image's folder)"
        return names
    more = ", or set data.domains (say, to facad) to find each category in its caption" if parquet else ""
    raise AlcieError(
        f"{source.file or source.layout} has no column of categories, and its images no folders by category; "
        f"name a table's column in data.columns.category, or set data.clusters=5 to cluster the captions{more}"
    )


def _images(source: Source, data: Data, reading: Reading, category: str | None) -> pd.DataFrame:
    """One row an image, sorted by id. With `category`, a row needs none of its own."""
    rows = source.fields(data.columns.facts)
    if category:
        rows["category"] = rows["category"].mask(rows["category"].str.strip() == "", category)
    elif "category" not in source.rows:
        rows["category"] = _categories(source, _domain_map(source, data))
    rows = usable(rows, reading)
    reading.names_products = bool((rows["product"] != "").any())
    if rows.empty:
        counts = "".join(f"; {reason}: {count:,}" for reason, count in reading.dropped.items())
        raise AlcieError(f"{data.path} has no usable rows{counts}")
    table = by_image(in_one_split(rows, reading) if data.split_by == "given" else rows, reading)
    return table.assign(caption=table["caption"].str.lower()) if data.lowercase else table


def _domain_map(source: Source, data: Data) -> dict[str, list[str]] | None:
    chosen = (None if data.clusters else source.domains) if data.domains == "auto" else data.domains
    return shipped_map(chosen) if isinstance(chosen, str) else chosen


def _choose(
    table: pd.DataFrame, domains: list[str], data: Data, reading: Reading, own: bool, resaved: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The rows and domains to use. Unless the domains are the user's `own`, those too small give way."""
    merge = data.small_categories == "merge"
    while True:
        try:
            return choose_rows(table, domains, data, reading, resaved), domains
        except TooSmall as error:
            small = list(error.reasons)
            merging = merge and small != [OTHER]
            if own or (small == domains and not merging):
                raise
            counts = table["domain"].value_counts()
            fate = f"merged into {OTHER!r}" if merging else "left out"
            advice = "" if merge else ". To learn them as one domain, set data.small_categories=merge"
            names = ", ".join(f"{name!r} ({counts[name]:,})" for name in small)
            reading.notes.append(f"Too small to split, and so {fate}: {names}{advice}")
            domains = [name for name in domains if name not in small]
            if merging:
                table.loc[table["domain"].isin(small), "domain"] = OTHER
                domains = list(dict.fromkeys([*domains, OTHER]))


def list_categories(table: pd.DataFrame, domains: list[str]) -> list[tuple[str, int, str, list[str]]]:
    """Each category, the largest first, with its domain if that is learned, and captions from all over it."""
    listed = []
    for category, rows in table.groupby("category").indices.items():
        cells = table["caption"].iloc[rows[:: max(1, len(rows) // 3)][:3]]
        captions = list(dict.fromkeys(split_references(cell)[0] for cell in cells))
        domain = table["domain"].iloc[rows[0]]
        listed.append((str(category), len(rows), domain if domain in domains else "", captions))
    return sorted(listed, key=lambda entry: -entry[1])


def _divide(source: Source, data: Data, as_domain: str | None, resaved: bool) -> Dataset:
    path = data.path and Path(data.path).expanduser().resolve()
    rows, file = len(source.rows) + source.dropped.total(), source.file.resolve() if source.file else path
    reading = Reading(
        source.layout,
        source.columns,
        rows,
        +source.dropped,
        file,
        clustered=bool(data.clusters),
        former=data.former,
    )
    table = _images(source, data, reading, as_domain or (OTHER if data.clusters else None))

    if data.clusters:
        table = table.sort_values("id")
        table["category"] = cluster(table["caption"], data.clusters, data.split_seed)
        reading.columns["category"] = f"(clusters: {CLUSTERING})"
    if as_domain is not None:
        table["domain"], domains = as_domain, [as_domain]
    else:
        table["domain"], domains = assign_domains(table["category"], _domain_map(source, data), data.order)
    refuse_reserved(domains)
    placed = table[table["domain"].notna()].sort_values("id", ignore_index=True)
    if data.split_by == "given":
        placed["split"] = three_splits(placed, data.split_seed, reading)

    own = as_domain is not None or data.order is not None or data.domains not in ("auto", None)
    chosen, domains = _choose(placed, domains, data, reading, own, resaved)
    unlearned = "domain not in data.order" if data.order else "category too small to split"
    counts = {
        "category in no domain": len(table) - len(placed),
        unlearned: (~placed["domain"].isin(domains)).sum(),
    }
    reading.dropped += Counter({reason: int(count) for reason, count in counts.items()})
    reading.categories = list_categories(pd.concat([placed, table[table["domain"].isna()]]), domains)

    places = pd.Index(SPLITS).get_indexer(chosen["split"]), pd.Index(domains).get_indexer(chosen["domain"])
    chosen = chosen.iloc[np.lexsort(places)].reset_index(drop=True)
    extras = source.extras.reindex(chosen["row"]).reset_index(drop=True).map(cell_text)
    # The ids say so, which keeps the label on an exported copy of the drawn catalogue.
    synthetic = bool(chosen["id"].str.fullmatch(r"drawn-[a-z]+-\d{3}-\d+").all())
    shipped = source.domains if isinstance(source.domains, str) else None
    name = "drawn catalogue" if path is None else shipped or path.stem
    return Dataset(chosen[COLUMNS], tuple(domains), name, synthetic, data.split_by, reading, extras)


def _as_kept(source: Source, data: Data, as_domain: str | None) -> tuple[Dataset, bool]:
    """The source divided as the study of `keep_split` was, or else as usual; and whether it is that study's."""
    if data.keep_split:
        dataset = _divide(source, data, as_domain, resaved=False)
        # Another order of the same domains keeps the split too, so that orders can be compared.
        unordered = data.model_copy(update={"order": None})
        if dataset.fingerprint == data.keep_split or (
            data.order and _divide(source, unordered, as_domain, False).fingerprint == data.keep_split
        ):
            return dataset, True
    dataset = _divide(source, data, as_domain, resaved=True)
    return dataset, dataset.fingerprint == data.keep_split


def _as_formerly(data: Data, as_domain: str | None, unless: Source | None = None) -> Dataset | None:
    """The data of `keep_split`, if the former rules give it. There is no need to try the rows of `unless` again."""
    with suppress(AlcieError):
        source = read_source(former := FormerData(**dict(data)))
        if unless is None or not source.rows.equals(unless.rows):
            dataset, kept = _as_kept(source, former, as_domain)
            dataset.reading.notes.append(
                "The study keeps its rows as the release that began it read them. In a new folder they would be "
                "read otherwise, as `alcie data` with another --out shows"
            )
            return dataset if kept else None
    return None


def _load(data: Data, as_domain: str | None) -> Dataset:
    try:
        dataset, kept = _as_kept(source := read_source(data), data, as_domain)
    except AlcieError:
        if data.keep_split and (begun := _as_formerly(data, as_domain)):
            return begun
        raise
    if kept or not data.keep_split:
        return dataset
    # Once the rows are read, any rule that has changed leaves a note where it acts.
    return _as_formerly(data, as_domain, None if dataset.reading.notes else source) or dataset


def load_dataset(data: Data, as_domain: str | None = None) -> Dataset:
    """Read, divide and check the data. With `as_domain`, all of it is one domain of that name."""
    if as_domain is not None:
        if not as_domain.strip():
            raise AlcieError("the domain's name is empty")
        data = data.model_copy(update={"domains": None, "clusters": None})
    dataset = _load(data, as_domain)
    if bad := dataset.reading.bad_images:
        log.warning("Skipped %d image(s), which `alcie data` lists: %s", len(bad), bad[0])
    return dataset
