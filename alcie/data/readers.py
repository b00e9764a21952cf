"""Recognise a layout and read it."""

import os
from pathlib import Path

from alcie.data import facad
from alcie.data.catalogue import Catalogue
from alcie.data.domains import some
from alcie.data.drawn import drawn_rows
from alcie.data.headers import fold
from alcie.data.settings import Data
from alcie.data.shop import read_fashion_products, read_shop
from alcie.data.tables import TABLE_SUFFIXES
from alcie.errors import AlcieError


def _find(folder: Path, pattern: str) -> list[Path]:
    """Matching files, without the ones that macOS and Excel leave beside them."""
    return sorted(file for file in folder.glob(pattern) if not file.name.startswith((".", "~$")))


def _is_fashion_products(file: Path, data: Data) -> bool:
    if file.name != "styles.csv" or data.columns.image is not None:
        return False
    with file.open("rb") as start:  # without the zeros, UTF-16 reads as ASCII
        return "articletype" in fold(start.read(10_000).replace(b"\0", b"").decode("ascii", "ignore"))


def _read_file(file: Path, data: Data, need_category: bool) -> Catalogue:
    if file.match(facad.META):
        return facad.read_meta(file)
    if file.match(facad.HDF5):
        return facad.read_hdf5([file])
    if _is_fashion_products(file, data):
        return read_fashion_products(file, data)
    return read_shop([file], data, need_category)


def _read_folder(folder: Path, data: Data, need_category: bool) -> Catalogue:
    if files := _find(folder, facad.HDF5):
        return facad.read_hdf5(files)
    if files := _find(folder, facad.THESIS) or _find(folder, Path(facad.THESIS).name):
        return facad.read_thesis_layout(files)
    tables = [file for file in _find(folder, "*") if file.suffix.lower() in TABLE_SUFFIXES]
    files = _find(folder, facad.META) or _find(folder, "styles.csv") or tables or _find(folder, "*/*.parquet")
    if len(files) == 1:
        return _read_file(files[0], data, need_category)
    if not files:
        raise AlcieError(
            f"{folder} holds no table, and is in no known layout (FACAD, Fashion Product Images)"
        )
    if any(file.suffix != ".parquet" for file in files):
        raise AlcieError(
            f"{folder} holds {some([file.name for file in files])}; set data.path to one of them"
        )
    return read_shop(files, data, need_category)


def read_catalogue(data: Data, need_category: bool) -> Catalogue:
    """Read whatever `data` points at."""
    if data.path is None:
        if data.drawn_products is None:
            raise AlcieError("no data: set data.path to a table or a folder, as in --set data.path=FOLDER")
        return Catalogue(drawn_rows(data.drawn_products, data.drawn_views), "the drawn catalogue")
    path = Path(os.path.expanduser(data.path))  # noqa: PTH111
    try:
        if not path.exists():
            raise AlcieError(f"data.path does not exist: {data.path}")
        if path.is_dir():
            return _read_folder(path.resolve(), data, need_category)
        # A linked file keeps its own name and folder: Hugging Face's cache links to files with no suffix.
        return _read_file(path.parent.resolve() / path.name, data, need_category)
    except OSError as error:
        raise AlcieError(f"data.path cannot be read: {error}") from error
