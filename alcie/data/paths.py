"""Finding a source's files, and the images that its rows name."""

import os
import re
from functools import cache
from pathlib import Path

from alcie.data.images import LOCATOR

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:/|//")


def matching(path: Path, pattern: str) -> list[Path]:
    """A file that matches, or those in a folder, without the ones that macOS and Excel leave beside them."""
    if not path.is_dir():
        return [path] if path.match(pattern) else []
    return sorted(file for file in path.glob(pattern) if not file.name.startswith((".", "~$")))


def opening(file: Path) -> str:
    """The ASCII at a file's start, by which its layout is recognised. Without its zeros, UTF-16 is ASCII too."""
    with file.open("rb") as start:
        return start.read(10_000).replace(b"\0", b"").decode("ascii", "ignore")


def locators(written: list[str], beside: Path) -> list[str]:
    """Locators for paths as a table in the folder `beside` gives them."""

    @cache
    def folder(name: str) -> str:
        if _WINDOWS_ROOT.match(name) and not Path(name).is_dir():
            # Written on another machine: take the longest ending of the path that is beside the table.
            parts = name.split("/")[1:]
            endings = (beside.joinpath(*parts[start:]) for start in range(len(parts)))
            return str(next(ending for ending in endings if ending.is_dir()))
        return os.path.normpath(beside / os.path.expanduser(name))  # noqa: PTH111

    def locator(path: str) -> str:
        if not path or LOCATOR.fullmatch(path) or path.startswith(("http://", "https://")):
            return path
        cut = path.rfind("/") + 1
        return f"{folder(path[:cut])}/{path[cut:]}"

    return [locator(path) for path in written]


def names(written: list[str]) -> list[str]:
    """Ids from image paths. Absolute paths lose the folder they share, so that the data can move."""
    absolute = re.compile(r"/|[A-Za-z]:/").match
    shared = os.path.commonprefix([path for path in written if absolute(path)]).rfind("/") + 1
    return [path[shared:] if absolute(path) else path.removeprefix("./") for path in written]
