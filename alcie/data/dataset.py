"""The rows that a study uses, divided into domains and splits."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alcie.data.catalogue import FIELDS, Catalogue, clean
from alcie.data.domains import assign_domains, category_in_caption, shipped_map
from alcie.data.groups import normalise
from alcie.data.readers import read_catalogue
from alcie.data.sampling import choose_rows
from alcie.data.settings import Data
from alcie.data.splits import SPLITS
from alcie.errors import AlcieError

COLUMNS = ["id", "image", "caption", "category", "domain", "product", "split", "digest", "bytes"]


@dataclass(frozen=True)
class Reading:
    """An account of what was read."""

    layout: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    rows: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    bad_images: tuple[str, ...] = ()
    path: Path | None = None
    """The table that was read, or else the file or folder that was named."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """`table` has `COLUMNS`, and is sorted by domain, split and id."""

    table: pd.DataFrame = field(repr=False)
    domains: tuple[str, ...]
    name: str
    synthetic: bool
    split_by: str = "product"
    reading: Reading = field(default=Reading(), repr=False)

    def rows(self, domain: str, split: str) -> np.ndarray:
        """Positions in `table`."""
        return np.flatnonzero((self.table["domain"] == domain) & (self.table["split"] == split))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of ids, captions, domains, splits, image content and domain order. Paths play no part."""
        digest = hashlib.sha256(json.dumps(self.domains).encode())
        for column in ("id", "caption", "domain", "split", "digest"):
            digest.update(json.dumps(self.table[column].tolist()).encode())
        return digest.hexdigest()[:16]

    def summary(self) -> dict[str, Any]:
        """The contents of `data/summary.json`."""
        table = self.table
        captions = table["caption"].map(normalise)
        seen = captions.isin(captions[table["split"] == "train"]).to_numpy()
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
            "mean_caption_words": float(table["caption"].str.count(" ").mean() + 1),
            "per_domain": {
                domain: {
                    **{split: len(self.rows(domain, split)) for split in SPLITS},
                    "products": int(products[domain]),
                    "test_captions_seen": float(seen[self.rows(domain, "test")].mean()),
                }
                for domain in self.domains
            },
        }


def _counted(dropped: Counter[str]) -> str:
    return "".join(f"; {reason}: {count:,}" for reason, count in (+dropped).items())


def _categories(source: Catalogue, domains: dict[str, list[str]] | None) -> list[str]:
    """For a source that has none. FACAD's Parquet mirrors are such, but their captions name the garment."""
    parquet = source.file and source.file.suffix.lower() == ".parquet"
    if not parquet or domains is None:
        more = ", or set data.domains (say, to facad) to find each category in its caption" if parquet else ""
        raise AlcieError(f"{source.file or source.layout} has no categories; set data.columns.category{more}")
    source.columns["category"] = "(the category named in the caption)"
    return category_in_caption(source.rows["caption"], domains)


def load_dataset(data: Data, as_domain: str | None = None) -> Dataset:
    """Read, divide and check the data. With `as_domain`, all of it is one domain of that name."""
    if as_domain is not None and not as_domain.strip():
        raise AlcieError("the domain's name is empty")
    source = read_catalogue(data)
    chosen = source.shipped_map if data.domains == "auto" else data.domains
    domain_map = shipped_map(chosen) if isinstance(chosen, str) else chosen
    table, dropped = (
        source.rows.reindex(columns=FIELDS, fill_value="").fillna("").astype("str"),
        Counter(source.dropped),
    )
    rows_read = len(table) + dropped.total()
    if as_domain is not None:
        table = table.assign(category=table["category"].mask(table["category"].str.strip() == "", as_domain))
    elif "category" not in source.rows:
        table["category"] = _categories(source, domain_map)
    table, unusable = clean(table, data.lowercase)
    dropped += unusable
    if table.empty:
        raise AlcieError(f"{data.path} has no usable rows{_counted(dropped)}")

    if as_domain is not None:
        table, domains = table.assign(domain=as_domain), [as_domain]
    else:
        column, domains = assign_domains(table["category"], domain_map, data.order)
        dropped["category in no domain"] = int(column.isna().sum())
        table = table.assign(domain=column)[column.notna()]

    table, unused, bad_images = choose_rows(table.sort_values("id", ignore_index=True), domains, data)
    dropped += unused
    places = pd.Index(SPLITS).get_indexer(table["split"]), pd.Index(domains).get_indexer(table["domain"])
    table = table.iloc[np.lexsort(places)][COLUMNS].reset_index(drop=True)
    # The ids say so, which keeps the label on an exported copy of the drawn catalogue.
    synthetic = bool(table["id"].str.fullmatch(r"drawn-[a-z]+-\d{3}-\d+").all())
    path = data.path and data.path.expanduser().resolve()
    name = "drawn catalogue" if path is None else source.shipped_map or path.stem
    path = source.file.resolve() if source.file else path
    reading = Reading(source.layout, source.columns, rows_read, dict(+dropped), tuple(bad_images), path)
    return Dataset(table, tuple(domains), name, synthetic, data.split_by, reading)
