"""Anyone's own table, or the Parquet shards of one."""

import os
import re
from collections import Counter
from itertools import product
from pathlib import Path

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.config.data import Data
from alcie.data.cells import is_missing
from alcie.data.documents import check_rows
from alcie.data.domains import some
from alcie.data.headers import Wanted, fold
from alcie.data.paths import image_root, paths_in, place_images, row_for_each, tables_in
from alcie.data.source import Source
from alcie.data.splits import split_named
from alcie.data.tables import Table, cell_text, read_columns

USUAL_HEADINGS = {
    "image": ["image", "image_path", "image_file", "file_name", "image_name", "images"],
    "caption": ["caption", "text", "description", "captions", "comment", "conversations", "messages"],
    "category": ["domain", "category", "label"],
    "product": ["product", "product_id", "item_group_id"],
    "id": ["id"],
    "split": ["split"],
}
VARIANTS = ["product", "product_id"]
_FAMILIES = {"product": ["item_group_id", *VARIANTS], "variant": VARIANTS}
"""Beside an item group or a column that the user names, a product's number is a variant's."""
_FIELD = re.compile(r"\{([^{}:]+)(?::([^{}]*))?\}")


def read_rows(file: Path, data: Data, usual: dict[str, list[str]], required: list[str]) -> Table:
    """A table under its `usual` headings, but for those that `data.columns` names. An image pattern is filled in."""
    named = data.columns.model_dump(exclude_none=True, exclude={"facts"})
    given = {name: [heading] for name, heading in named.items()}
    needed, optional = {name: usual[name] for name in required} | given, usual | given
    if parts := _FIELD.findall(pattern := data.columns.image or ""):
        del needed["image"], optional["image"]
        needed |= {f"{{{heading}}}": [heading] for heading, _ in parts}
    paths = ["image", *(f"{{{heading}}}" for heading, _ in parts)]
    wanted = Wanted(needed, optional, "caption", "; name yours in data.columns", paths)
    table = read_columns(file, wanted, data.encoding)
    for name in (
        () if data.former else table.frame.columns.intersection(["id", "product", "variant", "sku", "parent"])
    ):
        # pandas writes whole numbers as 7.0 in a column that has a gap.
        if table.frame[name].str.fullmatch(r"(?:\d+\.0)?").all():
            table.frame[name] = table.frame[name].str.removesuffix(".0")
    if parts:
        cells = {heading: table.frame.pop(f"{{{heading}}}").tolist() for heading in dict(parts)}
        rows = (dict(zip(cells, values, strict=True)) for values in zip(*cells.values(), strict=True))
        table.frame["image"] = [cell_text(_fill(pattern, row, data)) for row in rows]
        others = {name: heading for name, heading in table.headings.items() if name in table.frame}
        table = table._replace(headings={"image": pattern, **others})
    return table


def _several(cell: str, data: Data) -> list[str]:
    return [cell] if data.former and cell else paths_in(cell)


def _fill(pattern: str, row: dict[str, str], data: Data) -> list[str]:
    """The paths that a row's cells make. An empty cell makes none."""
    fields = [(_several(row[heading], data), spec) for heading, spec in _FIELD.findall(pattern)]
    between = _FIELD.split(pattern)[::3]
    try:
        texts = [[format(cell, spec) for cell in cells] for cells, spec in fields]
    except ValueError:
        raise AlcieError(
            f"data.columns.image cannot be filled in: {pattern!r}. Cells are text: {{id:0>8}} pads with zeros"
        ) from None
    if sum(len(cells) > 1 for cells in texts) > 1:
        raise AlcieError(
            f"data.columns.image cannot be filled in: {pattern!r} has two cells of several paths"
        )
    return ["".join(map("".join, zip(between, [*cells, ""], strict=True))) for cells in product(*texts)]


def grouped(products: pd.Series, heading: str, variants: pd.Series | None) -> pd.Series:
    """A row that belongs to no group goes by its variant's number, or by none. Shops write 0 for no parent."""
    alone = products.isin(["", "0"] if "parent" in fold(heading) else [""])
    if variants is None:
        return products.mask(alone, "")
    return products.mask(alone | products.map(is_missing).astype(bool), variants)


def find(path: Path, data: Data) -> list[Path]:
    """Any file; or a folder's one table, or its shards."""
    files = tables_in(path) if path.is_dir() else [path]
    if len(files) > 1 and any(file.suffix != ".parquet" for file in files):
        raise AlcieError(f"{path} holds {some([file.name for file in files])}; set data.path to one of them")
    return files


def read(files: list[Path], data: Data, imagefolder: bool = False) -> Source:
    """A row is named by its `id`, or else by its image. A file named after a split gives its rows that split."""
    frames: list[pd.DataFrame] = []
    wholes: list[pd.DataFrame] = []
    dropped: Counter[str] = Counter()
    for file in files:
        table = read_rows(
            file, data, USUAL_HEADINGS | ({} if data.former else _FAMILIES), ["image", "caption"]
        )
        table.headings.pop("variant", None)
        if "product" in table.frame and not data.former:
            own = table.frame["product"], table.headings["product"], table.frame.get("variant")
            table.frame["product"] = grouped(*own)
        rows, shard = table.frame, file.relative_to(os.path.commonpath([other.parent for other in files]))
        if "split" not in rows and (split := split_named(shard.stem, *shard.parts[:-1])):
            rows["split"] = split
        if len(rows) and rows["image"][0].startswith("parquet:") and rows["image"][0].endswith(str(file)):
            ids = [f"{shard.with_suffix('')}-{row:07}" for row in range(len(rows))]
            rows["id"] = rows["id"].mask(rows["id"] == "", ids) if "id" in rows else ids
        else:
            confined = imagefolder and table.headings["image"] == "file_name"
            rows = row_for_each(rows, [_several(cell, data) for cell in rows["image"].tolist()])
            rows = place_images(rows, image_root(data, file.parent), data, confined)
            if confined and "id" not in table.headings:
                rows["id"] = "".join(f"{part}/" for part in shard.parts[:-1]) + rows["id"]
        frames.append(rows.set_axis(rows.index + sum(map(len, wholes))))
        wholes.append(table.whole)
        dropped += table.dropped
        check_rows(file.parent, sum(map(len, frames)))
    if "split" in table.headings and data.split_by != "given":
        table.headings["split"] += " (not used: data.split_by=given would keep it)"
    layout = "Hugging Face's imagefolder" if imagefolder else "a table"
    layout += (f" in {len(files)} files" if len(files) > 1 else "") + table.note
    rows, extras = pd.concat(frames), pd.concat(wholes, ignore_index=True)
    return Source(rows, layout, table.headings, dropped, file=files[0], extras=extras)
