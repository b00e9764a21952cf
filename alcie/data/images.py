"""Images by locator: a file's path, `drawn:DESIGN`, or `KIND:POSITION:PATH` for one of many in a file."""

import base64
import errno
import hashlib
import io
import re
import time
import unicodedata
import warnings
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from alcie.base.errors import AlcieError
from alcie.data.drawn import draw
from alcie.data.pixels import as_seen

MOST_PIXELS = 120_000_000
MOST_BYTES = 1_000_000_000
SKETCH_SIDE = 8
LOCATOR = re.compile(r"(drawn):(.+)()|(hdf5|base64|parquet):([\d.]+):(.+)")
_LINK = "links are not fetched: download the images, and name their folder in data.image_root"
# A file newer than this could change again without its times showing it.
_SETTLED_SECONDS = 2
# Pillow opens some other formats by starting outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM")
_SEAL = b"\nALCIE copy of "
# The most that a decoder and the conversion to RGB hold at once.
_BYTES_A_PIXEL = 12


class BadImage(AlcieError):
    """An image that cannot be used. `reason` is one of a few words, by which such images are counted."""

    reason = "damaged"


class Inspection(NamedTuple):
    """What was found on opening an image."""

    digest: str
    size: int
    sketch: str
    """In hexadecimal, the brightness of 8 x 8 cells and the colour of 4 x 4, by which a resaved copy is found."""


def _bad(locator: str, reason: str, detail: object = "") -> BadImage:
    error = BadImage(f"image {locator} is {reason}" + (f" ({detail})" if detail else ""))
    error.reason = reason
    return error


def _hdf5_row(path: str, row: int) -> Image.Image:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        if file["images"].shape[2] * file["images"].shape[3] > MOST_PIXELS:
            raise Image.DecompressionBombError
        return Image.fromarray(np.ascontiguousarray(file["images"][row].transpose(1, 2, 0)))


@lru_cache(maxsize=1)
def _parquet_group(path: str, _changed: int, column: str, group: int) -> Any:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        return file.read_row_group(group, columns=[file.schema_arrow.names[int(column)]]).column(0)


def _parquet_cell(path: str, position: str) -> bytes:
    column, group, row = position.split(".")
    cell = _parquet_group(path, Path(path).stat().st_mtime_ns, column, int(group))[int(row)].as_py()
    if isinstance(cell, list):
        if len(cell) > 1:
            raise _bad(f"parquet:{position}:{path}", "one of several in a cell", "give each its own row")
        cell = cell[0] if cell else None
    if isinstance(cell, dict):  # Hugging Face's image feature holds bytes, or else a path
        cell = cell["bytes"] or (cell.get("path") and _file(Path(path).parent / cell["path"]))
    if not cell:
        raise FileNotFoundError
    return cell


def _base64_line(path: str, offset: int) -> bytes:
    with Path(path).open("rb") as file:
        file.seek(offset)
        return base64.urlsafe_b64decode(file.readline().split(b"\t")[1].strip() + b"==")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


@lru_cache(maxsize=16)
def _listing(folder: Path, _changed: int) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for child in folder.iterdir():
        names.setdefault(_plain(child.name), []).append(child.name)
    return names


def _respelled(path: Path) -> Path:
    """The one path that Windows or macOS, which ignore letter case, would take `path` for."""
    if path.exists():
        return path
    folder = _respelled(path.parent)
    names = _listing(folder, folder.stat().st_mtime_ns).get(_plain(path.name), [])
    if len(names) != 1:
        raise FileNotFoundError
    return folder / names[0]


def _file(path: Path) -> bytes:
    if not path.is_file() and not (path := _respelled(path)).is_file():
        raise FileNotFoundError
    if path.stat().st_size > MOST_BYTES:
        raise _bad(str(path), "too large", f"the limit is {MOST_BYTES:,} bytes")
    return path.read_bytes()


def stored(locator: str) -> bytes | Image.Image:
    """An image as it is kept: encoded bytes, or bare pixels."""
    match = LOCATOR.fullmatch(locator)
    if not match:
        return _file(Path(locator))
    if match[1]:
        return draw(match[2])
    kind, position, path = match.groups()[3:]
    if kind == "hdf5":
        return _hdf5_row(path, int(position))
    return _parquet_cell(path, position) if kind == "parquet" else _base64_line(path, int(position))


def reading_order(locator: str) -> tuple[str, tuple[int, ...]]:
    """A sort key that goes through each file from its start, so that neighbours in Parquet share one read."""
    match = LOCATOR.fullmatch(locator)
    if not match or match[1]:
        return locator, ()
    return match[6], tuple(map(int, re.findall(r"\d+", match[5])))


def sealed(copy: bytes, digest: str) -> bytes:
    """A copy that goes by its original's digest. Decoders ignore the ending, and any edit of the file voids it."""
    content = copy + _SEAL + digest.encode()
    return content + hashlib.sha256(content).digest()


def unsealed(content: bytes) -> tuple[bytes, str]:
    """A file without any ending from `sealed`, and the digest that it goes by."""
    copy_ends, digest_starts = -96 - len(_SEAL), -96
    if content[copy_ends:digest_starts] == _SEAL:
        copy, digest = content[:copy_ends], content[digest_starts:-32].decode("ascii", "replace")
        if re.fullmatch("[0-9a-f]{64}", digest) and sealed(copy, digest) == content:
            return copy, digest
    return content, hashlib.sha256(content).hexdigest()


def _lacks_memory(error: Exception, pixels: int) -> bool:
    """Some decoders report memory that was refused as broken data, so the memory is asked for again."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    try:
        np.empty(pixels * _BYTES_A_PIXEL, np.uint8)
    except MemoryError:
        return True
    return False


def _load(source: str | bytes | Image.Image, side: int = 0) -> tuple[bytes | None, Image.Image]:
    """An image's bytes, if it has any, and its pixels. With `side`, a JPEG may be decoded at as little as that."""
    locator, pixels = source if isinstance(source, str) else "given in memory", 0
    try:
        if isinstance(source, Image.Image):
            return None, as_seen(source.copy())
        content = stored(source) if isinstance(source, str) else source
        if not isinstance(content, bytes):
            return None, content
        pixels = MOST_PIXELS  # WebP's decoder takes its memory before it tells the size.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
        if (pixels := image.width * image.height) > MOST_PIXELS:
            raise Image.DecompressionBombError
        if side and (draft := image.draft(None, (side, side))):
            image = image.resize(image.size, box=draft[1])  # The last row and column may be part padding.
        return content, as_seen(image)
    except BadImage:
        raise
    except FileNotFoundError:
        link = _LINK if "://" in locator else ""
        raise _bad(locator, "missing", link) from None
    except PermissionError as error:
        raise _bad(locator, "unreadable", error.strerror) from None
    except Image.DecompressionBombError:
        raise _bad(locator, "too large", f"the limit is {MOST_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise _bad(locator, "damaged", f"not one of {', '.join(FORMATS)}") from None
    except Exception as error:  # decoders raise all kinds, from SyntaxError to struct.error
        if _lacks_memory(
            error, pixels
        ):  # Not a BadImage: to skip it would make the data depend on the machine.
            raise AlcieError(
                f"there is not enough memory to open the image {locator}; free some, or make the image smaller"
            ) from None
        raise _bad(locator, "damaged", " ".join(str(error).split())) from error


def open_image(locator: str | Path | bytes | Image.Image) -> Image.Image:
    """The image in RGB, upright and without its tags."""
    return _load(str(locator) if isinstance(locator, Path) else locator)[1]


def open_reduced(locator: str, side: int) -> Image.Image:
    """As `open_image`, but quicker: a larger image may come with as few as `side` pixels a side."""
    return _load(locator, side)[1]


@lru_cache(maxsize=200_000)
def _inspect(locator: str, *_state: int) -> Inspection:
    content, image = _load(locator, 8 * SKETCH_SIDE)
    brightness, *colours = image.resize((SKETCH_SIDE, SKETCH_SIDE)).convert("YCbCr").split()
    sketch = brightness.tobytes() + b"".join(colour.reduce(2).tobytes() for colour in colours)
    content = image.tobytes() if content is None else content
    return Inspection(unsealed(content)[1], len(content), sketch.hex())


def inspect(locator: str) -> Inspection:
    """Prove that an image decodes, and say what is stored. An unchanged file is read once."""
    with suppress(OSError, ValueError):
        state = Path(locator).stat()
        if time.time() - state.st_ctime > _SETTLED_SECONDS:
            return _inspect(locator, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
    return _inspect.__wrapped__(locator)
