"""A user's own code: finding it, telling whether it has changed, and sending it to workers."""

import ast
import functools
import hashlib
import importlib
import inspect
import logging
import pkgutil
import sys
import textwrap
from collections.abc import Generator, Iterator, Mapping
from itertools import filterfalse
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle
import joblib

from alcie.base.errors import AlcieError

DIGEST = "file-"
"""How a digest of source begins. Format 1 had digests of another kind, which cannot be computed any more."""
_beside: list[Path] = []
_imported: dict[str, tuple[Any, str]] = {}
log = logging.getLogger(__name__)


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
        # A notebook that `reproduce` runs knows the parameter file's folder only from sys.path.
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
    if not set(name) & set(".:"):
        raise AlcieError(f"Unknown {what}, '{name}'. Use {', '.join(built_in)}, or your own as file.py:Name")
    return import_own(name, what)


def name_of(own: Any) -> str:
    """The import path of a user's function or class."""
    return (
        own
        if isinstance(own, str)
        else f"{own.__module__}:{getattr(own, '__qualname__', type(own).__name__)}"
    )


def _is_library(module: Any) -> bool:
    top = module.__name__.partition(".")[0]
    installed = {"site-packages", "dist-packages"} & set(Path(getattr(module, "__file__", None) or "").parts)
    return top == "alcie" or top in sys.stdlib_module_names or bool(installed)


def _code(source: str) -> str:
    return ast.unparse(ast.parse(textwrap.dedent(source)))


def _file(module: Any, defined: Any) -> str:
    """A module's code as it was imported, whatever has become of its file since."""
    text = Path(module.__file__).read_text(encoding="utf-8")
    if _imported.get(module.__name__, [None])[0] is not module.__spec__:
        code = getattr(defined, "__code__", None)
        compiled = _nested(compile(text, module.__file__, "exec", dont_inherit=True))
        stale = code and code.co_filename == module.__file__ and code not in compiled
        _imported[module.__name__] = module.__spec__, f"before {text!r}" if stale else text
    if (known := _imported[module.__name__][1]) != text:
        log.warning("%s has changed since it was imported, and its old code is in use", module.__file__)
    return known if known.startswith("before ") else _code(known)


def _nested(code: CodeType) -> list[CodeType]:
    return [code, *(inner for part in code.co_consts if inspect.iscode(part) for inner in _nested(part))]


def _parts(thing: Any, seen: list[Any], named: bool = False) -> Iterator[str]:
    """The text of a user's code, and of the values and other code of theirs that it names."""
    if any(thing is other for other in seen):
        return
    if isinstance(thing, functools.partial):
        yield from _parts(thing.func, seen, named)
        inner = [*thing.args, *thing.keywords, *thing.keywords.values()]
    elif inspect.isroutine(thing) or inspect.isclass(thing) or inspect.ismodule(thing):
        seen.append(thing)
        inner = yield from _definition(thing, named)
    elif isinstance(thing, list | tuple | dict):
        inner = list(thing.items() if isinstance(thing, dict) else thing)
    elif callable(thing) and hasattr(thing, "__dict__"):
        seen.append(thing)
        inner = [getattr(thing, "__wrapped__", type(thing)), vars(thing)]
        yield from _parts(inner.pop(0), seen, named)
    else:
        yield _value(thing)
        return
    for part in inner:
        yield from _parts(part, seen)


def _definition(thing: Any, named: bool) -> Generator[str, None, list[Any]]:
    """A definition's text, and then what it refers to. Code in a file counts by the whole file."""
    module = thing if inspect.ismodule(thing) else sys.modules.get(getattr(thing, "__module__", None) or "")
    if module and _is_library(module) and not named:
        yield getattr(thing, "__qualname__", module.__name__)
        return []
    function = inspect.isfunction(thing)
    closure = (
        [inspect.getclosurevars(thing).nonlocals, thing.__defaults__, thing.__kwdefaults__]
        if function
        else []
    )
    if module and module.__name__ != "__main__" and getattr(module, "__file__", None):
        yield getattr(thing, "__qualname__", "") + _file(module, thing)
        homes = map(inspect.getmodule, list(vars(module).values()))
        return [*closure, *(home for home in homes if home and home is not module and not _is_library(home))]
    if not function:  # A notebook keeps the text of a class's methods, but not of the class.
        members = vars(thing).items() if inspect.isclass(thing) else ()
        own = {key: value for key, value in members if inspect.isfunction(value) or not key.startswith("_")}
        return [getattr(thing, "__bases__", ()), own]
    codes = _nested(thing.__code__)
    names = {name for code in codes for name in code.co_names}
    try:
        yield (text := _code(inspect.getsource(thing)))
        names &= {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
    except (OSError, SyntaxError):  # Typed at a prompt, or a lambda in the middle of a line.
        yield repr(
            [(code.co_code, code.co_names, *filterfalse(inspect.iscode, code.co_consts)) for code in codes]
        )
    return [*closure, {name: thing.__globals__[name] for name in sorted(names & thing.__globals__.keys())}]


def _value(value: Any) -> str:
    try:
        return str(joblib.hash(value))
    except Exception:  # A lock, an open file and their like each refuse in their own way.
        return type(value).__name__


def source_digest(own: Any) -> str:
    """A digest of the file that defines a function or class; in a notebook, of its text and what that names."""
    return DIGEST + hashlib.sha256(repr(list(_parts(own, [], named=True))).encode()).hexdigest()[:16]


def send_by_value(own: Any) -> None:
    """Have workers receive the code as it is now. A queued job would otherwise import whatever it has become."""
    seen: list[Any] = []
    list(_parts(own, seen))
    for module in filter(None, map(inspect.getmodule, seen)):
        if module.__name__ != "__main__" and not _is_library(module):
            cloudpickle.register_pickle_by_value(module)
