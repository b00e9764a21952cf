"""Readers: a path in, a catalogue out. Each file here is one, with `find(path, data)` and `read(files, data)`."""

import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.plugins import find
from alcie.config.data import Columns, Data
from alcie.data.drawn import drawn_rows
from alcie.data.headers import NoColumn
from alcie.data.paths import image_root, place_images, tables_in
from alcie.data.source import FIELDS, Source
from alcie.data.tables import cell_text

# `table` takes any file, so it is asked last.
READERS = sorted((module.name for module in iter_modules(__path__)), key=lambda name: name == "table")
_WITHOUT_TABLES = ("coco", "flickr", "karpathy", "sidecar")


def _own(name: str, path: Path, data: Data) -> Source:
    """A user's reader gives rows with `image` and `caption`, and may give the other fields."""
    rows = pd.DataFrame(find(name, dict.fromkeys(READERS, __name__), "reader")(path), dtype=object)
    if not {"image", "caption"} <= set(rows):
        raise AlcieError(f"The reader '{name}' must give rows with 'image' and 'caption'")
    rows, root = rows.reset_index(drop=True), image_root(data, path if path.is_dir() else path.parent)
    fields = rows[rows.columns.intersection(FIELDS)].map(cell_text)
    return Source(place_images(fields, root, data), f"rows from {name}", extras=rows)


def recognised(file: Path) -> bool:
    """Whether a file is in a layout whose columns are known."""
    others = (name for name in READERS if name not in ("table", "imagefolder"))
    return any(import_module(f"{__name__}.{name}").find(file, Data()) for name in others)


def _first(names: list[str], path: Path, data: Data) -> Source | None:
    for name in names:
        reader = import_module(f"{__name__}.{name}")
        if files := reader.find(path, data) or ([path] if data.reader and path.is_file() else []):
            return reader.read(files, data)
    return None


def _read(path: Path, data: Data) -> Source:
    """A folder's table comes before its other layouts, unless it turns out to be no catalogue."""
    if data.reader and data.reader.lower() not in READERS:
        return _own(data.reader, path, data)
    names = [data.reader.lower()] if data.reader else READERS
    later = [name for name in names if name in _WITHOUT_TABLES] if tables_in(path) else []
    try:
        source = _first([name for name in names if name not in later] + later, path, data)
    except NoColumn:
        if data.columns != Columns() or not (source := _first(later, path, data)):
            raise
        return replace(
            source, layout=f"{source.layout}, as the folder's table names no images or no captions"
        )
    if source is None:
        known = f"holds no table, and is in no known layout ({', '.join(READERS)}); name a file in data.path"
        raise AlcieError(
            f"{path} " + (f"has no files for the reader {data.reader!r}" if data.reader else known)
        )
    return source


def read_source(data: Data) -> Source:
    """Read whatever `data` points at."""
    if data.path is None:
        if data.drawn_products is None:
            raise AlcieError("no data: set data.path to a table or a folder, as in --set data.path=FOLDER")
        return Source(drawn_rows(data.drawn_products, data.drawn_views), "the drawn catalogue")
    try:
        if not (path := Path(os.path.expanduser(data.path))).exists():  # noqa: PTH111
            raise AlcieError(f"data.path does not exist: {data.path}")
        # A linked file keeps its own name and folder: Hugging Face's cache links to files with no suffix.
        return _read(path.resolve() if path.is_dir() else path.parent.resolve() / path.name, data)
    except OSError as error:
        raise AlcieError(f"data.path cannot be read: {error}") from error
