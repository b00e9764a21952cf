"""A user's own selection: finding it, and telling whether it has changed."""

import ast
import functools
import hashlib
import inspect
import pkgutil
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from alcie.errors import AlcieError
from alcie.memory.batch import Selection

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))


def import_selection(path: str) -> Selection:
    """`module:function` or `module.function`, where the module is installed or in the working directory."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(path)
    except Exception as error:  # The user's module may raise anything as it is imported.
        raise AlcieError(f"The selection '{path}' cannot be imported: {error!r}") from error
    if not callable(found):
        raise AlcieError(f"The selection '{path}' is not a function")
    return found


def source_digest(select: Selection) -> str:
    """A digest of a function's code, with the helpers and constants that it names. Comments do not count."""
    return hashlib.sha256("\n".join(_describe(select, set(), own=True)).encode()).hexdigest()[:16]


def _is_users(thing: Any) -> bool:
    module = inspect.getmodule(thing)
    name, file = getattr(module, "__name__", ""), getattr(module, "__file__", None)
    return name.partition(".")[0] != "alcie" and (
        not file.startswith(_INSTALLED) if file else name == "__main__"
    )


def _names(code: CodeType) -> list[str]:
    inner = [
        name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)
    ]
    return [*code.co_names, *inner]


def _code(code: CodeType) -> str:
    constants = [_code(value) if isinstance(value, CodeType) else repr(value) for value in code.co_consts]
    return f"{code.co_code.hex()} {code.co_names} {constants}"


def _describe(thing: Any, visited: set[int], own: bool = False) -> Iterator[str]:
    if isinstance(thing, str | bytes | int | float | None | np.generic):
        yield repr(thing)
        return
    if id(thing) in visited:
        return
    visited.add(id(thing))
    parts: list[Any] = []
    if isinstance(thing, np.ndarray):
        yield repr(thing.tolist())
    elif isinstance(thing, list | tuple):
        parts = list(thing)
    elif isinstance(thing, set | frozenset):
        parts = sorted(thing, key=repr)
    elif isinstance(thing, dict):
        parts = [*thing, *thing.values()]
    elif isinstance(thing, functools.partial):
        parts = [thing.func, thing.args, thing.keywords]
    elif inspect.ismethod(thing):
        parts = [thing.__func__, thing.__self__]
    elif inspect.isfunction(thing):
        if own or _is_users(thing):
            yield _function_source(thing)
            names = _names(thing.__code__)
            parts = [thing.__globals__[name] for name in names if name in thing.__globals__]
            modules = [part for part in parts if isinstance(part, ModuleType) and _is_users(part)]
            parts += [vars(module)[name] for module in modules for name in names if name in vars(module)]
            parts += [
                thing.__defaults__,
                thing.__kwdefaults__,
                *(c.cell_contents for c in thing.__closure__ or ()),
            ]
    elif inspect.isclass(thing):
        bases = [base for base in thing.__mro__ if _is_users(base)]
        parts = [
            value
            for base in bases
            for name, value in vars(base).items()
            if name[:2] != "__" or callable(value)
        ]
    elif not isinstance(thing, ModuleType) and _is_users(type(thing)):
        parts = [type(thing), getattr(thing, "__dict__", None)]
    for part in parts:
        yield from _describe(part, visited)


def _function_source(function: Any) -> str:
    try:
        return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function.__code__))))
    except (OSError, SyntaxError):  # Typed at a prompt, or a lambda in the middle of a statement.
        return _code(function.__code__)
