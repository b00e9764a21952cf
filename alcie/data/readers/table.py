"""Anyone's own table, or the Parquet shards of one."""

import os
from collections import Counter
from pathlib import Path

import pandas as pd

from alcie.data.catalogue import Catalogue
from alcie.data.domains import some
from alcie.data.headers import Wanted
from alcie.data.paths import locators, matching, names
from alcie.data.settings import Data
from alcie.data.tables import TABLE_SUFFIXES, check_rows, read_columns
from alcie.errors import AlcieError

USUAL_HEADINGS = {
    "image": ["image", "image_path", "image_file", "file_name"],
    "caption": ["caption", "text", "description"],
    "category": ["domain", "category"],
    "product": ["product", "product_id"],
    "id": ["id"],
    "split": ["split"],
}


def wanted(data: Data, usual: dict[str, list[str]], required: list[str]) -> Wanted:
    """The usual headings, but for those that `data.columns` names."""
    given = {name: [heading] for name, heading in data.columns.model_dump(exclude_none=True).items()}
    needed = {name: usual[name] for name in required} | given
    return Wanted(needed, usual | given, "caption", "; name yours in data.columns")


def find(path: Path, data: Data) -> list[Path]:
    """Any file; or a folder's one table, or its shards."""
    if not path.is_dir():
        return [path]
    files = [file for file in matching(path, "*") if file.suffix.lower() in TABLE_SUFFIXES]
    files = matching(path, "styles.csv") or files or matching(path, "*/*.parquet")
    if len(files) > 1 and any(file.suffix != ".parquet" for file in files):
        raise AlcieError(f"{path} holds {some([file.name for file in files])}; set data.path to one of them")
    return files


def read(files: list[Path], data: Data) -> Catalogue:
    """A row is named by its `id`, or else by its image."""
    frames: list[pd.DataFrame] = []
    dropped: Counter[str] = Counter()
    for file in files:
        table = read_columns(file, wanted(data, USUAL_HEADINGS, ["image", "caption"]), data.encoding)
        rows, written = table.frame, table.frame["image"].tolist()
        if written and written[0].startswith("parquet:") and written[0].endswith(str(file)):
            shard = file.relative_to(os.path.commonpath([other.parent for other in files])).with_suffix("")
            ids = [f"{shard}-{row:07}" for row in range(len(rows))]
        else:
            written = [path.replace("\\", "/").removeprefix("file://") for path in written]
            rows["image"], ids = locators(written, file.parent), names(written)
        frames.append(rows.assign(id=rows["id"].mask(rows["id"] == "", ids) if "id" in rows else ids))
        dropped += table.dropped
        check_rows(file.parent, sum(map(len, frames)))
    layout = ("a table" if len(files) == 1 else f"a table in {len(files)} files") + table.note
    return Catalogue(pd.concat(frames, ignore_index=True), layout, table.headings, dropped, file=files[0])
