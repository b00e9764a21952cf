"""A `.txt` or `.caption` beside each image, with a caption on each line."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from alcie.config.data import Data
from alcie.data.documents import check_rows, read_text, reading
from alcie.data.paths import IMAGE_SUFFIXES, place_images
from alcie.data.source import Source

_TEXTS = (".txt", ".caption")
_FORMER_IMAGES = (".jpg", ".jpeg", ".png", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff", ".ppm")


def _files(root: Path, data: Data) -> Iterator[tuple[str, Path | None, bool]]:
    """Each image's path, with its text (`a.txt` or `a.jpg.txt`) and True; and each other file's, with False."""
    suffixes, endings = (_FORMER_IMAGES, _TEXTS[:1]) if data.former else (IMAGE_SUFFIXES, _TEXTS)
    seen, count = set(), 0
    for folder, inner, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__MACOSX")))
        files = [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
        texts = {file.stem: file for end in endings[::-1] for file in files if file.suffix.lower() == end}
        own = {f: texts.get(f.name) or texts.get(f.stem) for f in files if f.suffix.lower() in suffixes}
        taken = set(own.values())
        check_rows(root, count := count + len(files) - len(taken - {None}))
        yield from ((f.relative_to(root).as_posix(), own.get(f), f in own) for f in files if f not in taken)


def find(path: Path, data: Data) -> list[Path]:
    """A folder in which some image has a text."""
    return [path] if path.is_dir() and any(text for _, text, _ in _files(path, data)) else []


def read(files: list[Path], data: Data) -> Source:
    """An image's path is its id."""
    root, entries = files[0], []
    for name, text, is_image in _files(root, data):
        lines = []
        if text:
            with reading(text):
                lines = [line for line in read_text(text, data.encoding).splitlines() if line.strip()]
        known = is_image or name.lower().endswith(_TEXTS)
        fault = "" if known else f"a {Path(name).suffix.lower() or 'bare'} file is not read as an image"
        entries += [(name, name if is_image else "", line, fault) for line in lines or [""]]
    rows = pd.DataFrame(entries, columns=["id", "image", "caption", "fault"], dtype="str")
    columns = {"caption": "<image>.txt or <image>.caption"}
    return Source(place_images(rows, root, data), "a text beside each image", columns)
