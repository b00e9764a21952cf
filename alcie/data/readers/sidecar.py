"""A `.txt` beside each image, with a caption on each line."""

import os
from pathlib import Path

import pandas as pd

from alcie.config.data import Data
from alcie.data.documents import check_rows, read_text, reading
from alcie.data.paths import IMAGE_SUFFIXES, place_images, tables_in
from alcie.data.source import Source


def _pairs(root: Path) -> list[tuple[str, Path | None]]:
    """Each image with its text, `a.txt` or `a.jpg.txt`; and each text that has no image, with ""."""
    pairs: list[tuple[str, Path | None]] = []
    seen = set()
    for folder, inner, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__MACOSX")))
        names = sorted(name for name in names if not name.startswith("."))
        texts = {name[:-4]: Path(folder, name) for name in names if name.lower().endswith(".txt")}
        images = [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]
        own = [texts.get(name) or texts.get(name.rpartition(".")[0]) for name in images]
        pairs += zip((Path(folder, name).relative_to(root).as_posix() for name in images), own, strict=True)
        pairs += [("", text) for text in sorted(set(texts.values()) - set(own)) if images]
        check_rows(root, len(pairs))
    return pairs


def find(path: Path, data: Data) -> list[Path]:
    """A folder with no table, in which some image has a text."""
    return [path] if path.is_dir() and not tables_in(path) and any(map(all, _pairs(path))) else []


def read(files: list[Path], data: Data) -> Source:
    """An image's path is its id."""
    root, entries = files[0], []
    for image, text in _pairs(root):
        lines = []
        if text and image:
            with reading(text):
                lines = [line for line in read_text(text, data.encoding).splitlines() if line.strip()]
        name = image or str(text).removeprefix(f"{root}/")
        entries += [(name, image, line) for line in lines or [""]]
    rows = pd.DataFrame(entries, columns=["id", "image", "caption"], dtype="str")
    return Source(place_images(rows, root, data), "a text beside each image", {"caption": "<image>.txt"})
