"""What is to be captioned: image files, folders of them, or the rows of a table."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from alcie.base.errors import AlcieError
from alcie.catalogue import marks
from alcie.catalogue.layouts import read_later
from alcie.config.data import Data
from alcie.data.facts import split_facts
from alcie.data.images import BadImage, inspect
from alcie.data.paths import IMAGE_SUFFIXES, image_root, paths_in, place_images, row_for_each
from alcie.data.readers import read_source
from alcie.data.readers.table import USUAL_HEADINGS, read_rows
from alcie.data.source import Source
from alcie.data.tables import TABLE_SUFFIXES

log = logging.getLogger(__name__)
COLUMNS = ["id", "name", "image", "digest", "product", "category", "caption", "facts"]
OF_TABLE = ("data.columns", "data.image_root", "data.encoding")
"""The keys that say how a table is read."""
_TABLES = (*TABLE_SUFFIXES, ".json", ".txt", ".xls", ".ods", ".numbers")
_UNREAD = (".heic", ".heif", ".jxl", ".psd", ".dng", ".cr2", ".nef", ".svg")
"""Files in a folder that are images to their owner: any that cannot be read is named, not passed over."""


@dataclass(frozen=True, eq=False)
class Products:
    """`rows` has `COLUMNS`, for each file or row of the table that has a readable photograph, under its number."""

    rows: pd.DataFrame
    skipped: dict[int, str]
    """What is wrong with each of the others."""
    source: Source | None = None
    """The table, if they are a table's."""
    data: Data | None = None
    """How it was read."""

    @property
    def facts(self) -> list[dict[str, str]]:
        """What is known of each of `rows`."""
        return list(map(split_facts, self.rows["facts"]))


def _in_folder(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.suffix.lower() in (*IMAGE_SUFFIXES, *_UNREAD))
    found = sorted(
        path
        for path in files
        if not path.is_dir() and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not found:
        raise AlcieError(f"{folder} holds no image ({', '.join(IMAGE_SUFFIXES)})")
    return found


def _readable(rows: pd.DataFrame) -> tuple[pd.DataFrame, dict[int, str]]:
    """The first readable photograph under each label, and what is wrong where there is none."""
    digests, problems = [], dict[int, str]()
    listed = zip(rows.index, rows["image"], rows["fault"], strict=True)
    for label, image, fault in tqdm(listed, "checking images", len(rows), False, delay=3, disable=None):
        try:
            if fault or not image:
                raise BadImage(fault or "no image")
            digests.append(inspect(image).digest)
        except BadImage as error:
            digests.append("")
            problems.setdefault(label, str(error))
    rows = rows.assign(digest=digests).query("digest != ''")
    if rows.empty:
        first, *others = problems.values()
        raise AlcieError(f"No image can be read: {first}" + (f", and {len(others):,} more" if others else ""))
    skipped = {label: problem for label, problem in problems.items() if label not in rows.index}
    return rows.loc[~rows.index.duplicated(), COLUMNS], skipped


def _perhaps_uncaptioned(data: Data) -> Source:
    """New products may have no column for their captions yet."""
    try:
        return read_source(data)
    except AlcieError:
        if not (data.path and data.path.is_file()):
            raise
    bare = data.model_copy(update={"columns": data.columns.model_copy(update={"caption": None})})
    table = read_rows(file := data.path.absolute(), bare, USUAL_HEADINGS | {"caption": []}, ["image"])
    rows = row_for_each(table.frame, list(map(paths_in, table.frame["image"])))
    rows = place_images(rows, image_root(data, file.parent), data)
    return Source(rows, "a table", table.headings, table.dropped, file=file, extras=table.whole)


def _of_table(given: Data, root: Path | None, fixed: Collection[str]) -> Products:
    source, data = read_later(given, root, _perhaps_uncaptioned, fixed)
    rows = source.fields(data.columns.facts).set_index("row").rename_axis(None)
    # A shop's export has rows for sizes, which show their product's photograph.
    pictured = rows["product"].isin(rows["product"][(rows["image"] != "") & (rows["product"] != "")])
    rows = rows[(rows["image"] != "") | ~pictured]
    if rows.empty:
        raise AlcieError(f"{given.path} has no rows")
    own = marks.cells(source, source.columns["caption"])[rows.index] if "caption" in source.columns else ""
    rows, skipped = _readable(rows.assign(name=rows["id"], caption=own))
    skipped = {row: f"row {row + 1} under the header: {problem}" for row, problem in skipped.items()}
    return Products(rows, skipped, source, data)


def _of_files(paths: Sequence[Path], strict: bool) -> Products:
    for path in paths if strict else ():
        if not path.is_dir():
            inspect(str(path.absolute()))
    files = [file for path in paths for file in (_in_folder(path) if path.is_dir() else [path])]
    # As objects, since a file's name need not be Unicode.
    names, images = list(map(str, files)), [str(file.absolute()) for file in files]
    rows = pd.DataFrame({"id": names, "name": names, "image": images}, dtype=object)
    return Products(*_readable(rows.assign(**dict.fromkeys([*COLUMNS[3:], "fault"], ""))))


def find_products(
    paths: Sequence[Path],
    data: Data,
    root: Path | None = None,
    *,
    strict: bool = False,
    fixed: Collection[str] = (),
) -> Products:
    """The products in one table, which is read as `read_later` does; or those in files and folders of images.

    With `strict`, an image that is named by itself must be readable.
    """
    tables = [path for path in paths if path.suffix.lower() in _TABLES and not path.is_dir()]
    if tables and len(paths) > 1:
        raise AlcieError(f"{tables[0]} is a table. Name one table alone, or else images and folders")
    if tables and not tables[0].exists():
        raise AlcieError(f"{tables[0]} does not exist")
    if tables:
        products = _of_table(data.model_copy(update={"path": tables[0]}), root, fixed)
    else:
        products = _of_files(paths, strict)
        if data.columns.facts:
            log.warning(
                "The run writes from facts too (%s), which only a table gives", ", ".join(data.columns.facts)
            )
    for problem in products.skipped.values():
        log.warning("Skipped: %s", problem)
    return products
