"""Finding a source's files, and the images that its rows name."""

import os
import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pandas as pd
from PIL import Image

from alcie.base.errors import AlcieError
from alcie.base.frames import FRAME_FOLDER
from alcie.config.data import Data
from alcie.data.cells import listed
from alcie.data.domains import some
from alcie.data.images import FORMATS, LOCATOR
from alcie.data.splits import split_named
from alcie.data.tables import TABLE_SUFFIXES

IMAGE_SUFFIXES = tuple(
    sorted(suffix for suffix, kind in Image.registered_extensions().items() if kind in FORMATS)
)
_LINKS = ("http://", "https://")
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:/|//")
_MAY_LIST = re.compile(r"[\s,;|\[]")
# A separator parts two images only after a suffix or before a link, since names and links may hold one too.
_BETWEEN = re.compile(
    rf"({'|'.join(map(re.escape, IMAGE_SUFFIXES))}) *+[,;|\r\n][\s,;|]*+|(?<![\s,;|])[\s,;|]++(?=https?://)",
    re.I,
)


def paths_in(cell: str) -> list[str]:
    """The distinct paths or links in a cell, which may be a list, or parted by commas, semicolons, bars or lines."""
    if cell and not _MAY_LIST.search(cell):
        return [cell]
    parts = (part for item in listed(cell) for part in _BETWEEN.sub("\\1\0", item).split("\0"))
    return list(dict.fromkeys(filter(None, parts)))


def row_for_each(rows: pd.DataFrame, images: list[list[str]]) -> pd.DataFrame:
    """Each row, under its label, once for each of its `images`. A row's second image has the id `ID/2`."""
    rows = rows.assign(image=pd.Series(images, rows.index, dtype=object)).explode("image")
    if "id" in rows:
        turns = zip(rows["id"].tolist(), rows.groupby(level=0).cumcount().tolist(), strict=True)
        rows["id"] = [f"{name}/{at + 1}" if name and at else name for name, at in turns]
    return rows


def matching(path: Path, pattern: str) -> list[Path]:
    """A file that matches, or those in a folder, without the ones that macOS and Excel leave beside them.

    The suffix may be in any letter case.
    """
    pattern = re.sub(r"[a-z](?=\w*$)", lambda letter: f"[{letter[0]}{letter[0].upper()}]", pattern)
    if not path.is_dir():
        return [path] if path.match(pattern) else []
    return sorted(file for file in path.glob(pattern) if not file.name.startswith((".", "~$")))


def tables_in(folder: Path) -> list[Path]:
    """A folder's tables."""
    files = [file for file in matching(folder, "*") if file.suffix.lower() in TABLE_SUFFIXES]
    return (
        (matching(folder, "styles.csv") or files or matching(folder, "*/*.parquet"))
        if folder.is_dir()
        else []
    )


def subfolders(folder: Path) -> list[Path]:
    """The folders in a folder, but for hidden ones."""
    with os.scandir(folder) as entries:
        return sorted(
            Path(e.path) for e in entries if e.is_dir() and not e.name.startswith((".", "__MACOSX"))
        )


def image_root(data: Data, beside: Path) -> Path:
    """`data.image_root`, from the working directory or else from the source's folder; or that folder."""
    beside = Path.cwd() if beside.suffix == FRAME_FOLDER else beside
    if data.image_root is None:
        return beside
    given = Path(data.image_root).expanduser()
    if not (root := given if given.is_dir() else beside / given).is_dir():
        raise AlcieError(f"data.image_root is not a folder, here or in {beside}: {data.image_root}")
    return root.resolve()


def find_images(data: Data, beside: Path, written: list[str], above: bool = False) -> Path:
    """The folder that published paths start from: the source's own, or one or two down, from it or from `above` it."""
    inside = [name for name in dict.fromkeys(written) if name and ".." not in name and name[0] != "/"]
    tried = inside[:: max(1, len(inside) // 20)]

    def found(folder: Path) -> int:
        return sum(os.path.isfile(folder / name) for name in tried)  # noqa: PTH113 (a name may be too long)

    level = [root := image_root(data, beside)]
    if above and not data.image_root and not found(beside):
        level = [beside.parent]
    counts: dict[Path, int] = {}
    for depth in range(3):
        counts |= {folder.resolve(): found(folder) for folder in level}
        if depth == 2 or 2 * max(counts.values()) > len(tried):
            break
        level = [child for folder in level if os.access(folder, os.R_OK) for child in subfolders(folder)]
    if len(best := [folder for folder, count in counts.items() if 0 < count == max(counts.values())]) > 1:
        raise AlcieError(f"the images are in {some(list(map(str, best)))}; set data.image_root to one")
    return best[0] if best else root


def _locators(written: list[str], root: Path, data: Data) -> list[str]:
    @cache
    def folder(name: str) -> str:
        if name.startswith(_LINKS) or (_WINDOWS_ROOT.match(name) and not Path(name).is_dir()):
            # Written for another machine: take the longest ending of the path that is in the root.
            parts = [part for part in name.split("/")[1:] if part != ".."]
            endings = (root.joinpath(*parts[start:]) for start in range(len(parts)))
            return str(next(ending for ending in endings if ending.is_dir()))
        return os.path.normpath(root / os.path.expanduser(name))  # noqa: PTH111

    under_root = cache(lambda name: os.path.isdir(f"{root}{name}"))  # noqa: PTH112 (a name may be too long)

    def locator(path: str) -> str:
        if not path or LOCATOR.fullmatch(path) or (path.startswith(_LINKS) and data.image_root is None):
            return path
        path = _bare(path) if path.startswith(_LINKS) else path
        cut = path.rfind("/") + 1
        if path[0] == "/" and not data.former and under_root(path[:cut]) and not os.path.lexists(path):
            return f"{folder('.' + path[:cut])}/{path[cut:]}"  # A web shop's paths start at its own root.
        return f"{folder(path[:cut])}/{path[cut:]}"

    return list(map(locator, written))


def _bare(link: str) -> str:
    return unquote(urlsplit(link)._replace(query="", fragment="").geturl())


def _names(written: list[str]) -> list[str]:
    """Ids from image paths. Absolute paths lose the folder they share, so that the data can move."""
    absolute = re.compile(r"/|[A-Za-z]:/").match
    shared = os.path.commonprefix([path for path in written if absolute(path)]).rfind("/") + 1
    return [path[shared:] if absolute(path) else path.removeprefix("./") for path in written]


def place_images(rows: pd.DataFrame, root: Path, data: Data, confined: bool = False) -> pd.DataFrame:
    """`rows` with locators for the paths as written. A path also stands in for a missing id or split.

    A published set is `confined` to its folder. A user's own table may point anywhere.
    """
    codes, unique = pd.factorize(rows["image"].fillna(""))
    written = [str(path).replace("\\", "/").removeprefix("file://") for path in unique.tolist()]
    places = pd.Series(_locators(written, root, data), dtype="str")
    faults = pd.Series("", places.index, dtype="str")
    if confined:
        faults[~places.str.startswith(f"{root}/") & (places != "")] = "path leaves the folder"
    links = pd.Series({at: _bare(path) for at, path in enumerate(written) if path.startswith(_LINKS)})
    if data.image_root and len(links):
        faults[links.index[links.groupby(places).transform("nunique") > 1]] = (
            "different links share a file name"
        )
    split_of = cache(lambda folder: split_named(*folder.split("/")[-3:]))
    splits = [split_of(path.rpartition("/")[0]) for path in written]
    rows = rows.assign(image=places.array.take(codes))
    for column, values in (("id", _names(written)), ("split", splits), ("fault", faults)):
        implied = pd.array(values, dtype="str").take(codes)
        own = rows[column].fillna("") if column in rows else None
        rows[column] = implied if own is None else own.mask(own == "", implied)
    return rows


def folders(locators: list[str]) -> list[str]:
    """The name of each image's folder; "" where that is a split's, or the image has no file of its own."""
    name_of = cache(lambda folder: "" if split_named(name := folder.rpartition("/")[2]) else name)
    return ["" if LOCATOR.match(image) else name_of(image.rpartition("/")[0]) for image in locators]
