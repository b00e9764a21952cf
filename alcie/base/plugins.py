"""Finding a user's own code. Naming it runs it, so a name that was stored comes only through `results/trust.py`."""

import importlib
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from alcie.base.errors import AlcieError

_beside: list[Path] = []


def is_import_path(name: Any) -> bool:
    """Whether a name is `file.py:Name`, `module:Name` or `module.Name`, and not that of a built-in part."""
    return isinstance(name, str) and ("." in name or ":" in name)


def look_beside(parameter_file: Path) -> None:
    """From now on, look for a user's code in this file's folder first."""
    _beside[:] = [parameter_file.resolve().parent]


def _search(*folders: Path) -> None:
    sys.path.extend(folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path)
    importlib.invalidate_caches()  # The file may have been written a moment ago.


def _locate(path: str, what: str) -> tuple[str, Path | None]:
    """The path as `module:function`, with the user's file or package that it means, now made importable."""
    source, _, function = path.rpartition(":")
    folders = [*_beside, Path.cwd()]
    if source.endswith(".py"):
        for folder in [*folders, *map(Path, sys.path)]:
            if (file := folder / Path(source).expanduser()).is_file():
                _search(file.parent, folder)
                return f"{file.stem}:{function}", file
        raise AlcieError(f"The {what} '{path}' names no file in {' or '.join(map(str, folders))}")
    top = path.replace(":", ".").partition(".")[0]
    for folder in folders:
        for file in (folder / top / "__init__.py", folder / f"{top}.py"):
            if file.is_file():
                _search(folder)
                return path, file
    _search(*(folder for folder in folders if (folder / top).is_dir()))
    return path, None


def import_own(path: str, what: str) -> Any:
    """`module:Name` or `file.py:Name`: beside the parameter file, in the working directory, or installed."""
    if path.endswith(".py"):
        raise AlcieError(f"The {what} '{path}' must name what it defines too: {path}:NAME")
    name, file = _locate(path, what)
    top = name.replace(":", ".").partition(".")[0]
    try:
        origin = getattr(importlib.import_module(top), "__file__", None)
        shadowed = file is not None and not (origin and file.samefile(origin))
        found = None if shadowed else pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:  # The user's module may do anything as it is imported.
        raise AlcieError(f"The {what} '{path}' cannot be imported: {error!r}") from error
    if shadowed:
        raise AlcieError(f"{file} has the name of another module ({origin or top}); rename it")
    if not callable(found):
        raise AlcieError(f"The {what} '{path}' is not a function or a class")
    return found


def find(name: str, built_in: Mapping[str, str], what: str) -> Any:
    """A built-in part by its name, or a user's own by its import path."""
    if name.lower() in built_in:
        return pkgutil.resolve_name(built_in[name.lower()])
    if not is_import_path(name):
        raise AlcieError(f"Unknown {what}, '{name}'. Use {', '.join(built_in)}, or your own as file.py:Name")
    return import_own(name, what)


def name_of(own: Any) -> str:
    """The import path of a user's function or class."""
    if isinstance(own, str):
        return own
    return f"{own.__module__}:{getattr(own, '__qualname__', type(own).__name__)}"


def last_name(own: Any) -> str:
    """The same without its file or module."""
    return name_of(own).replace(":", ".").rpartition(".")[2]
