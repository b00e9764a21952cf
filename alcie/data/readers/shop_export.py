"""The product exports of Shopify, WooCommerce and Google Merchant, where a product has several rows or images."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd

from alcie.config.data import Data
from alcie.data.headers import fold
from alcie.data.paths import image_root, paths_in, place_images, row_for_each, tables_in
from alcie.data.readers.table import USUAL_HEADINGS, read_rows
from alcie.data.source import Source
from alcie.data.tables import first_rows

SHOPS = {
    "Shopify": {
        "image": ["Image Src", "Product image URL"],
        "caption": ["Title"],
        "category": ["Type", "Product Type", "Product Category"],
        "product": ["Handle", "URL handle"],
        "more": ["Variant Image", "Variant image URL"],
    },
    "WooCommerce": {
        "image": ["Images"],
        "caption": ["Description", "Short description", "Name"],
        "category": ["Categories"],
        "id": ["ID", "SKU"],
        "sku": ["SKU"],
        "parent": ["Parent"],
    },
    "Google Merchant": {
        "image": ["image_link"],
        "caption": ["description", "title"],
        "category": ["product_type", "google_product_category"],
        "product": ["item_group_id"],
        "id": ["id"],
        "more": ["additional_image_link"],
    },
}
# A column that the owner added under one of a table's usual headings comes before the shop's.
_ADDED = USUAL_HEADINGS | {"caption": ["caption", "text"], "category": ["domain", "category"]}
_SIGNS = {
    "Shopify": ["image", "product"],
    "WooCommerce": ["image", "category", "caption"],
    "Google Merchant": ["image", "caption"],
}


def _shop(file: Path) -> str | None:
    for row in first_rows(file):
        headings = set(map(fold, row))
        for shop, signs in _SIGNS.items():
            if all(headings & set(map(fold, SHOPS[shop][sign])) for sign in signs):
                return shop
    return None


def find(path: Path, data: Data) -> list[Path]:
    """A table with one of these shops' headings."""
    files = tables_in(path) if path.is_dir() else [path]
    return files if len(files) == 1 and _shop(files[0]) else []


def _parents(rows: pd.DataFrame) -> pd.Series:
    """WooCommerce names a variation's product as `id:7`, or by its SKU."""
    own = rows["id"].mask(rows["id"] == "", rows["sku"])
    by_sku = dict(zip(rows["sku"], own, strict=True))
    parents = [name[3:] if name.startswith("id:") else by_sku.get(name, name) for name in rows["parent"]]
    return own.mask(rows["parent"] != "", parents)


def _one_category(cells: pd.Series, data: Data) -> pd.Series:
    """Of several: one that `data.domains` lists; the deepest; the one most often a product's only; the first."""
    several = {
        cell: [part.strip().replace("\\,", ",") for part in re.split(r"(?<!\\),", cell)]
        for cell in set(cells)
    }
    alone = Counter(several[cell][0] for cell in cells if len(several[cell]) == 1)
    members = data.domains.values() if isinstance(data.domains, dict) else []
    listed = {name.casefold() for names in members for name in names}

    def best(cell: str) -> str:
        if cell.casefold() in listed:
            return cell
        return max(several[cell], key=lambda name: (name.casefold() in listed, name.count(">"), alone[name]))

    return cells.map({cell: best(cell) for cell in several})


def read(files: list[Path], data: Data) -> Source:
    """A row for each image. A row that lacks a caption or a category takes its product's."""
    shop = _shop(file := files[0]) or "Google Merchant"
    headings = _ADDED | {name: _ADDED.get(name, []) + own for name, own in SHOPS[shop].items()}
    table = read_rows(file, data, headings, ["image", "caption"])
    rows, columns = table.frame, table.headings
    rows = rows.assign(**{name: "" for name in ("id", "more", "sku", "parent") if name not in rows})
    if shop == "WooCommerce":
        rows["product"] = rows["product"] if "product" in rows else _parents(rows)
        rows["caption"] = rows["caption"].str.replace("\\n", " ")
        rows["category"] = _one_category(rows["category"], data)
        columns.setdefault("product", "Parent, or else the row's own id")
    product = (
        rows["product"].mask(rows["product"] == "") if "product" in rows else pd.Series(None, rows.index)
    )
    for name in rows.columns.intersection(["caption", "category", "split"]):
        own = rows[name].mask(rows[name] == "")
        rows[name] = own.fillna(own.groupby(product).transform("first")).fillna("")
    cells = zip(rows["image"], rows["more"], strict=True)
    images = [[*dict.fromkeys(paths_in(first) + paths_in(more))] for first, more in cells]
    bare = pd.Series([not names for names in images], rows.index)
    pictured = product.isin(product[~bare].dropna())
    rows["fault"] = (bare & pictured).map({True: "variant with no image of its own", False: ""})
    if "more" in columns:
        columns["image"] += f", {columns['more']}"
    columns = {name: heading for name, heading in columns.items() if name not in ("more", "sku", "parent")}
    rows = place_images(row_for_each(rows, images), image_root(data, file.parent), data)
    return Source(rows, f"{shop}'s export{table.note}", columns, table.dropped, file=file, extras=table.whole)
