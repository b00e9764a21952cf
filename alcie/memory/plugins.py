"""A user's own selection: finding it, telling whether it has changed, and sending it to workers."""

import hashlib
import importlib
import pkgutil
import sys
from pathlib import Path

import cloudpickle

from alcie.errors import AlcieError
from alcie.memory.batch import Selection
from alcie.memory.reach import Reach, is_library

_beside: list[Path] = []


def look_beside(parameter_file: Path) -> None:
    """From now on, look for selections in this file's folder first."""
    _beside[:] = [parameter_file.resolve().parent]


def _search(*folders: Path) -> None:
    sys.path.extend(folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path)
    importlib.invalidate_caches()  # The file may have been written a moment ago.


def _locate(path: str) -> tuple[str, Path | None]:
    """The path as `module:function`, with the user's file or package that it means, now made importable."""
    source, _, function = path.rpartition(":")
    folders = [*_beside, Path.cwd()]
    if source.endswith(".py"):
        # A notebook that `reproduce` runs knows the parameter file's folder only from sys.path.
        for folder in [*folders, *map(Path, sys.path)]:
            if (file := folder / Path(source).expanduser()).is_file():
                _search(file.parent, folder)
                return f"{file.stem}:{function}", file
        raise AlcieError(f"The selection '{path}' names no file in {' or '.join(map(str, folders))}")
    top = path.replace(":", ".").partition(".")[0]
    for folder in folders:
        for file in (folder / top / "__init__.py", folder / f"{top}.py"):
            if file.is_file():
                _search(folder)
                return path, file
    _search(*(folder for folder in folders if (folder / top).is_dir()))
    return path, None


def import_selection(path: str) -> Selection:
    """`module:function` or `file.py:function`: beside the parameter file, in the working directory, or installed."""
    if path.endswith(".py"):
        raise AlcieError(f"The selection '{path}' must name its function too: {path}:FUNCTION")
    name, file = _locate(path)
    top = name.replace(":", ".").partition(".")[0]
    try:
        origin = getattr(importlib.import_module(top), "__file__", None)
        shadowed = file is not None and not (origin and file.samefile(origin))
        found = None if shadowed else pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:  # The user's module may do anything as it is imported.
        raise AlcieError(f"The selection '{path}' cannot be imported: {error!r}") from error
    if shadowed:
        raise AlcieError(f"{file} has the name of another module ({origin or top}); rename it")
    if not callable(found):
        raise AlcieError(f"The selection '{path}' is not a function")
    return found


def source_digest(select: Selection) -> str:
    """A digest of a function's code, with the helpers and constants that it names. Comments do not count."""
    return hashlib.sha256(repr(Reach(select).lines).encode()).hexdigest()[:16]


def send_by_value(select: Selection) -> None:
    """Have workers receive the code as it is now. A queued job would otherwise import whatever it has become."""
    for name in Reach(select).modules & sys.modules.keys() - {"__main__"}:
        if not is_library(name):
            cloudpickle.register_pickle_by_value(sys.modules[name])
