"""Images by locator: a file's path, `drawn:DESIGN`, or `KIND:POSITION:PATH` for one of many in a file."""

import base64
import hashlib
import io
import re
import struct
import time
import unicodedata
import warnings
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from alcie.base.errors import AlcieError
from alcie.data.drawn import draw

MOST_PIXELS = 120_000_000
MOST_BYTES = 1_000_000_000
LOCATOR = re.compile(r"(drawn):(.+)()|(hdf5|base64|parquet):([\d.]+):(.+)")
_LINK = "links are not fetched: download the images, and name their folder in data.image_root"
# A file newer than this could change again without its times showing it.
_SETTLED_SECONDS = 2
# Pillow opens some other formats by starting outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM")


class BadImage(AlcieError):
    """An image that cannot be used. `reason` is one of a few words, by which such images are counted."""

    reason = "damaged"


class Inspection(NamedTuple):
    """What was found on opening an image."""

    digest: str
    size: int


def _bad(locator: str, reason: str, detail: object = "") -> BadImage:
    error = BadImage(f"image {locator} is {reason}" + (f" ({detail})" if detail else ""))
    error.reason = reason
    return error


def _hdf5_row(path: str, row: int) -> Image.Image:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        return Image.fromarray(np.ascontiguousarray(file["images"][row].transpose(1, 2, 0)))


@lru_cache(maxsize=1)
def _parquet_group(path: str, _changed: int, column: str, group: int) -> Any:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        return file.read_row_group(group, columns=[file.schema_arrow.names[int(column)]]).column(0)


def _parquet_cell(path: str, position: str) -> bytes:
    column, group, row = position.split(".")
    cell = _parquet_group(path, Path(path).stat().st_mtime_ns, column, int(group))[int(row)].as_py()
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


def _load(source: str | bytes | Image.Image, *, glance: bool) -> tuple[bytes | None, Image.Image]:
    locator = source if isinstance(source, str) else "given in memory"
    try:
        if isinstance(source, Image.Image):
            return None, _upright_rgb(source.copy())
        content = stored(source) if isinstance(source, str) else source
        if not isinstance(content, bytes):
            return None, content
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        if glance:
            image.draft(None, (1, 1))  # a JPEG is still read to its end, but decoded at an eighth of its size
        image.load()
        return content, _upright_rgb(image)
    except BadImage:
        raise
    except FileNotFoundError:
        link = _LINK if "://" in locator else ""
        raise _bad(locator, "missing", link) from None
    except Image.DecompressionBombError:
        raise _bad(locator, "too large", f"the limit is {MOST_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise _bad(locator, "damaged", f"not one of {', '.join(_FORMATS)}") from None
    except Exception as error:  # decoders raise all kinds, from SyntaxError to struct.error
        raise _bad(locator, "damaged", " ".join(str(error).split())) from error


def _upright_rgb(image: Image.Image) -> Image.Image:
    # Pillow turns the pixels, then rewrites the camera's notes, which fails on the odd ones that viewers ignore.
    with suppress(AttributeError, SyntaxError, TypeError, ValueError, struct.error):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these to white, or to black
        levels = np.asarray(image) / (1 / 255 if image.mode == "F" else 257)
        if "transparency" in image.info:
            levels[np.asarray(image) == image.info["transparency"]] = 255
        image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def open_image(locator: str | Path | bytes | Image.Image) -> Image.Image:
    """The image in RGB, upright, with anything transparent on white."""
    return _load(str(locator) if isinstance(locator, Path) else locator, glance=False)[1]


@lru_cache(maxsize=200_000)
def _inspect(locator: str, *_state: int) -> Inspection:
    content, image = _load(locator, glance=True)
    content = image.tobytes() if content is None else content
    return Inspection(hashlib.sha256(content).hexdigest(), len(content))


def inspect(locator: str) -> Inspection:
    """Prove that an image decodes, and give the digest and size of what is stored. An unchanged file is read once."""
    with suppress(OSError, ValueError):
        state = Path(locator).stat()
        if time.time() - state.st_ctime > _SETTLED_SECONDS:
            return _inspect(locator, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
    return _inspect.__wrapped__(locator)
