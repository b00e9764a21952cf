"""A catalogue in a table: anyone's own, or the one of Fashion Product Images."""

import os
import re
from collections import Counter
from functools import cache
from pathlib import Path

import pandas as pd

from alcie.data.catalogue import FIELDS, Catalogue
from alcie.data.domains import category_in_caption, shipped_map
from alcie.data.headers import Wanted, check_rows
from alcie.data.images import LOCATOR
from alcie.data.settings import Data
from alcie.data.tables import read_columns
from alcie.errors import AlcieError

USUAL_HEADINGS = {
    "image": ["image", "image_path", "image_file", "file_name"],
    "caption": ["caption", "text", "description"],
    "category": ["domain", "category"],
    "product": ["product", "product_id"],
    "id": ["id"],
    "split": ["split"],
}
_FASHION_HEADINGS = {"id": ["id"], "caption": ["productDisplayName"], "category": ["articleType"]}
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:/|//")


def _wanted(data: Data, usual: dict[str, list[str]], required: list[str]) -> Wanted:
    given = {name: [heading] for name, heading in data.columns.model_dump(exclude_none=True).items()}
    return Wanted({name: usual[name] for name in required} | given, usual | given, spills="caption")


def _locators(written: list[str], beside: Path) -> list[str]:
    """Locators for paths as a table in the folder `beside` gives them."""

    @cache
    def folder(name: str) -> str:
        if _WINDOWS_ROOT.match(name) and not Path(name).is_dir():
            # Written on another machine: take the longest ending of the path that is beside the table.
            parts = name.split("/")[1:]
            endings = (beside.joinpath(*parts[start:]) for start in range(len(parts)))
            return str(next(ending for ending in endings if ending.is_dir()))
        return os.path.normpath(beside / os.path.expanduser(name))  # noqa: PTH111

    def locator(path: str) -> str:
        if not path or LOCATOR.fullmatch(path) or path.startswith(("http://", "https://")):
            return path
        cut = path.rfind("/") + 1
        return f"{folder(path[:cut])}/{path[cut:]}"

    return [locator(path) for path in written]


def _names(written: list[str]) -> list[str]:
    """Ids from image paths. Absolute paths lose the folder they share, so that the data can move."""
    absolute = re.compile(r"/|[A-Za-z]:/").match
    shared = os.path.commonprefix([path for path in written if absolute(path)]).rfind("/") + 1
    return [path[shared:] if absolute(path) else path.removeprefix("./") for path in written]


def read_shop(files: list[Path], data: Data, need_category: bool) -> Catalogue:
    """One table, or the shards of one."""
    domains = None if data.domains == "auto" else data.domains
    # FACAD's Parquet mirrors have no category, but their captions name the garment.
    from_captions = domains is not None and files[0].suffix.lower() == ".parquet"
    required = ["image", "caption"] + ["category"] * (need_category and not from_captions)
    frames: list[pd.DataFrame] = []
    dropped: Counter[str] = Counter()
    for file in files:
        try:
            table = read_columns(file, _wanted(data, USUAL_HEADINGS, required), data.encoding)
        except AlcieError as error:
            if " has no column " not in str(error):
                raise
            hint = "; name yours in data.columns"
            if file.suffix.lower() == ".parquet" and "'category'" in str(error):
                hint += ", or set data.domains (say, to facad) to find each category in its caption"
            raise AlcieError(f"{error}{hint}") from None
        rows = table.frame.reindex(columns=FIELDS, fill_value="")
        written = rows["image"].tolist()
        if written and written[0].startswith("parquet:") and written[0].endswith(str(file)):
            shard = file.relative_to(os.path.commonpath([other.parent for other in files])).with_suffix("")
            names = [f"{shard}-{row:07}" for row in range(len(rows))]
        else:
            written = [path.replace("\\", "/").removeprefix("file://") for path in written]
            rows["image"], names = _locators(written, file.parent), _names(written)
        frames.append(rows.assign(id=rows["id"].mask(rows["id"] == "", pd.Series(names, dtype="str"))))
        dropped += table.dropped
        check_rows(file.parent, sum(map(len, frames)))
    rows, columns = pd.concat(frames, ignore_index=True), dict(table.headings)
    if "split" in columns:
        columns["split"] = f"(dealt anew: the column {columns['split']!r} is not used)"
    if need_category and domains is not None and "category" not in columns:
        named = shipped_map(domains) if isinstance(domains, str) else domains
        rows["category"] = category_in_caption(rows["caption"], named)
        columns["category"] = "(the category named in the caption)"
    layout = "a table" if len(files) == 1 else f"a table in {len(files)} files"
    return Catalogue(rows, "; ".join([layout, *table.notes]), columns, dropped, file=files[0])


def read_fashion_products(file: Path, data: Data) -> Catalogue:
    """`styles.csv` beside `images/<id>.jpg`."""
    table = read_columns(file, _wanted(data, _FASHION_HEADINGS, list(_FASHION_HEADINGS)), data.encoding)
    if not (images := file.parent / "images").is_dir():
        raise AlcieError(f"{images} does not exist: Fashion Product Images keeps it beside {file.name}")
    rows = table.frame.reindex(columns=FIELDS, fill_value="")
    rows["image"] = [name and f"{images}/{name}.jpg" for name in rows["id"]]
    columns = {"image": "images/<id>.jpg", **table.headings}
    layout = "; ".join(["Fashion Product Images", *table.notes])
    return Catalogue(rows, layout, columns, table.dropped, "fashion-products", file)
