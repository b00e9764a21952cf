"""Telling whether a user's own code has changed, and sending it to workers as it is now.

Code in a file counts by that file's text, and by that of the user's other modules that it imports. A notebook has no
file, so there a function counts by its own text, and by the functions and values that it names.
Stored runs hold these digests: a change to what goes into one makes every such run look edited.
"""

import ast
import functools
import hashlib
import inspect
import logging
import sys
import textwrap
from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle
import joblib

from alcie.base.errors import AlcieError

DIGEST = "file-"
"""How every digest begins."""
_imported: dict[str, tuple[Any, str]] = {}
"""By module: the import in use, and the text that it had."""
log = logging.getLogger(__name__)


def _is_library(module: Any) -> bool:
    top = module.__name__.partition(".")[0]
    installed = {"site-packages", "dist-packages"} & set(Path(getattr(module, "__file__", None) or "").parts)
    return top == "alcie" or top in sys.stdlib_module_names or bool(installed)


def _without_layout(source: str) -> str:
    return ast.unparse(ast.parse(textwrap.dedent(source)))


def _nested(code: CodeType) -> list[CodeType]:
    return [code, *(inner for part in code.co_consts if inspect.iscode(part) for inner in _nested(part))]


def _file_text(module: Any, defined: Any) -> str:
    """A module's code as it was imported, whatever has become of its file since."""
    path, code = module.__file__, getattr(defined, "__code__", None)
    text = Path(path).read_text(encoding="utf-8")
    if _imported.get(module.__name__, [None])[0] is not module.__spec__:
        if (
            code
            and code.co_filename == path
            and code not in _nested(compile(text, path, "exec", dont_inherit=True))
        ):
            raise AlcieError(
                f"{path} has changed since it was imported. Restart Python, or the notebook's kernel"
            )
        _imported[module.__name__] = module.__spec__, text
    if (known := _imported[module.__name__][1]) != text:
        log.warning("%s has changed since it was imported, and its old code is in use", path)
    return _without_layout(known)


def _typed_function(function: Any) -> tuple[str, dict[str, Any]]:
    """The text of a function that has no file, and the globals that it names."""
    codes = _nested(function.__code__)
    names = {name for code in codes for name in code.co_names} & function.__globals__.keys()
    try:
        text = _without_layout(inspect.getsource(function))
        names &= {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
    except (OSError, SyntaxError):  # Typed at a prompt, or a lambda in the middle of a line.
        text = repr(
            [(one.co_code, one.co_names, *filterfalse(inspect.iscode, one.co_consts)) for one in codes]
        )
    return text, {name: function.__globals__[name] for name in sorted(names)}


def _definition(thing: Any, named: bool) -> tuple[list[str], list[Any]]:
    """The text of some code, and what it refers to. A library's is read only if the user `named` it."""
    module = thing if inspect.ismodule(thing) else sys.modules.get(getattr(thing, "__module__", None) or "")
    if module and _is_library(module) and not named:
        return [getattr(thing, "__qualname__", module.__name__)], []
    bound = []
    if inspect.isfunction(thing):
        bound = [inspect.getclosurevars(thing).nonlocals, thing.__defaults__, thing.__kwdefaults__]
    if module and module.__name__ != "__main__" and getattr(module, "__file__", None):
        homes = map(inspect.getmodule, list(vars(module).values()))
        imported = [home for home in homes if home and home is not module and not _is_library(home)]
        return [getattr(thing, "__qualname__", "") + _file_text(module, thing)], [*bound, *imported]
    if inspect.isfunction(thing):
        text, values = _typed_function(thing)
        return [text], [*bound, values]
    # A notebook keeps the text of a class's methods, but not of the class.
    members = vars(thing).items() if inspect.isclass(thing) else ()
    own = {key: value for key, value in members if inspect.isfunction(value) or not key.startswith("_")}
    return [], [getattr(thing, "__bases__", ()), own]


def _parts(thing: Any, seen: list[Any], named: bool = False) -> Iterator[str]:
    """The text of a user's code, and of the values and other code of theirs that it names."""
    if any(thing is other for other in seen):
        return
    if isinstance(thing, functools.partial):
        yield from _parts(thing.func, seen, named)
        inner = [*thing.args, *thing.keywords, *thing.keywords.values()]
    elif inspect.isroutine(thing) or inspect.isclass(thing) or inspect.ismodule(thing):
        seen.append(thing)
        texts, inner = _definition(thing, named)
        yield from texts
    elif isinstance(thing, list | tuple | dict):
        inner = list(thing.items() if isinstance(thing, dict) else thing)
    elif callable(thing) and hasattr(thing, "__dict__"):
        seen.append(thing)
        yield from _parts(getattr(thing, "__wrapped__", type(thing)), seen, named)
        inner = [vars(thing)]
    else:
        yield _value(thing)
        return
    for part in inner:
        yield from _parts(part, seen)


def _value(value: Any) -> str:
    try:
        return str(joblib.hash(value))
    except Exception:  # A lock, an open file and their like each refuse in their own way.
        return type(value).__name__


def source_digest(own: Any) -> str:
    """The digest of a user's function or class."""
    return DIGEST + hashlib.sha256(repr(list(_parts(own, [], named=True))).encode()).hexdigest()[:16]


def send_by_value(own: Any) -> None:
    """Have workers receive the code as it is now. A queued job would otherwise import whatever it has become."""
    seen: list[Any] = []
    list(_parts(own, seen))
    for module in filter(None, map(inspect.getmodule, seen)):
        if module.__name__ != "__main__" and not _is_library(module):
            cloudpickle.register_pickle_by_value(module)
