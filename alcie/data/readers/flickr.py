"""Flickr8k's and Flickr30k's token files: lines of `image.jpg#0`, a tab, and a caption."""

import re
from pathlib import Path

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.config.data import Data
from alcie.data.documents import opening, read_text, reading
from alcie.data.domains import some
from alcie.data.paths import find_images, matching, place_images
from alcie.data.source import Source
from alcie.data.splits import split_named

# A spreadsheet may have saved it with another separator, and with quotes.
_LINE = re.compile(r'"?([^\t#"]+)#\d+"?(?:[\s,;]+(.*))?$')
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def find(path: Path, data: Data) -> list[Path]:
    """A token file. Flickr8k's has a lemmatised copy beside it, which is passed over."""
    if not path.is_dir():
        tabbed = re.match(r"\s*[^\t\n\r#,;]+\.\w+#\d+\s", opening(path))
        return [path] if tabbed or re.search(r"\.token(\.txt)?$", path.name, re.I) else []
    patterns = ["*.token", "*.token.txt", "*/*.token", "*/*.token.txt"]
    return [file for pattern in patterns for file in matching(path, pattern) if ".lemma." not in file.name]


def _lines(file: Path, data: Data) -> list[str]:
    with reading(file):
        return [line.strip() for line in re.split("[\r\n]+", read_text(file, data.encoding)) if line.strip()]


def read(files: list[Path], data: Data) -> Source:
    """The splits are lists of images beside it: `Flickr_8k.trainImages.txt` and its like, or `train.txt`."""
    if len(files) > 1:
        raise AlcieError(
            f"there are several token files ({some(list(map(str, files)))}); set data.path to one"
        )
    splits: dict[str, list[str]] = {}
    for listing in matching(files[0].parent, "*.txt"):
        if listing != files[0] and (split := split_named(listing.stem.split(".")[-1].removesuffix("Images"))):
            for name in dict.fromkeys(_lines(listing, data)):
                splits.setdefault(name.rsplit(".", 1)[0], []).append(split)
    entries, lines = [], _lines(files[0], data)
    if sum(len(re.split("\t+", line)) > 2 for line in lines) > len(lines) / 2:
        raise AlcieError(f"{files[0]} has more columns than image#number and a caption; remove the others")
    for line in lines:
        if found := _LINE.match(line):
            quoted = _QUOTED.fullmatch(found[2] or "")
            caption = quoted[1].replace('""', '"') if quoted else found[2]
            own = splits.get(found[1].rsplit(".", 1)[0], [""])
            entries += [
                ("", found[1], caption, split, "") for split in own[: None if data.split_by == "given" else 1]
            ]
        else:
            entries.append((line, "", "", "", "not image#number and a caption"))
    rows = pd.DataFrame(entries, columns=["id", "image", "caption", "split", "fault"], dtype="str")
    apart = files[0].parent.name.lower() in ("flickr8k_text", "flickr30k")
    root = find_images(data, files[0].parent, rows["image"].tolist(), above=apart)
    return Source(place_images(rows, root, data, confined=True), "Flickr's token file", file=files[0])
