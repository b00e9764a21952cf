"""A pandas DataFrame or a Hugging Face Dataset as a file, which workers, and a run that is resumed, read as any other.

Files are named by their content, so the same rows give the same data in any process.
"""

import atexit
import hashlib
import io
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import ExifTags, Image

from alcie.base.errors import AlcieError
from alcie.base.files import atomic

FRAME_FOLDER = ".frame"
"""The suffix of such a file's folder. Its relative paths start from the working directory."""
_FOLDER, _TABLE = "tables", "table.jsonl"
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
Row = dict[Any, Any]


def is_frame(given: object) -> bool:
    """Whether this is a table in memory. Hugging Face's are known by their methods, so `datasets` is not imported."""
    return isinstance(given, pd.DataFrame) or hasattr(given, "with_format")


def _dataset_rows(dataset: Any) -> Iterator[Row]:
    """Images come undecoded, and class numbers by their names. A DatasetDict's keys become the column `split`."""
    if isinstance(dataset, dict):
        for split, part in dataset.items():
            yield from ({"split": split} | row for row in _dataset_rows(part))
        return
    if not hasattr(dataset, "num_rows"):
        raise AlcieError(
            "A streamed data set cannot be split; give some of it, as Dataset.from_list(list(stream))"
        )
    labels = {
        key: dict(enumerate(own.names)) for key, own in dataset.features.items() if hasattr(own, "names")
    }
    for batch in dataset.with_format("arrow").iter(batch_size=64):
        for row in batch.to_pylist():
            yield row | {key: names.get(row[key]) for key, names in labels.items()}


def _frame_rows(frame: pd.DataFrame) -> Iterator[Row]:
    """An index with a name is a column too."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    if len(twice := frame.columns[frame.columns.duplicated()]):
        raise AlcieError(f"The DataFrame has several columns named {twice[0]!r}; rename all but one")
    return (dict(zip(frame.columns, row, strict=True)) for row in frame.itertuples(index=False, name=None))


def _encoded(image: Image.Image) -> bytes:
    """The pixels without loss, and no tag but the orientation. The file that they came from may differ by now."""
    image.load()
    tags, content = Image.Exif(), io.BytesIO()
    tags[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    image.copy().save(content, "PNG" if image.mode in _PNG_MODES else "TIFF", exif=tags, compress_level=1)
    return content.getvalue()


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _keep(file: Path, content: bytes) -> Path:
    if not (file.is_file() and file.stat().st_size == len(content)):
        with atomic(file) as scratch:
            scratch.write_bytes(content)
    return file


def _plain(cell: Any, images: Path) -> Any:
    """A cell as JSON can hold it. An image becomes the path of its file, and an embedding is left out."""
    if isinstance(cell, dict) and cell.keys() == {"bytes", "path"}:
        cell = cell["bytes"] or cell["path"]
    if isinstance(cell, Image.Image):
        cell = _encoded(cell)
    if isinstance(cell, bytes):
        return str(_keep(images / _name(cell), cell))
    if isinstance(cell, dict):
        return {str(key): _plain(inner, images) for key, inner in cell.items()}
    if isinstance(cell, np.ndarray) and cell.ndim > 1:
        raise ValueError("it is an array; give an image as a path, or as Image.fromarray(array)")
    if isinstance(cell, list | tuple | np.ndarray):
        numbers = len(cell) and all(isinstance(inner, float | np.floating) for inner in cell)
        return None if numbers else [_plain(inner, images) for inner in cell]
    if pd.isna(cell):
        return None
    # pandas keeps whole numbers as floats in a column that has a gap.
    return str(int(cell) if isinstance(cell, float | np.floating) and cell.is_integer() else cell)


def kept_files(cache: Path) -> tuple[list[Path], list[Path]]:
    """The tables that `table_file` has written under `cache`, and their images."""
    folder = cache.expanduser().absolute() / _FOLDER
    return list(folder.glob(f"*{FRAME_FOLDER}/{_TABLE}")), list(folder.glob("images/[!.]*"))


def table_file(given: Any, cache: Path | None) -> Path:
    """A path as it is. A table in memory is written under `cache` or, with none, for as long as this process lives."""
    if not is_frame(given):
        return Path(given)
    if cache is None:
        atexit.register(shutil.rmtree, cache := Path(tempfile.mkdtemp(prefix="alcie-")), ignore_errors=True)
    folder, lines = Path(cache).expanduser().absolute() / _FOLDER, []
    for number, row in enumerate(
        _frame_rows(given) if isinstance(given, pd.DataFrame) else _dataset_rows(given)
    ):
        record = {}
        for heading, cell in row.items():
            try:
                record[str(heading)] = _plain(cell, folder / "images")
            except (OSError, ValueError) as error:
                raise AlcieError(
                    f"The table's {heading!r} in row {number} cannot be stored: {error}"
                ) from error
        lines.append(json.dumps(record) + "\n")
    content = "".join(lines).encode()
    return _keep(folder / f"{_name(content)}{FRAME_FOLDER}" / _TABLE, content)
