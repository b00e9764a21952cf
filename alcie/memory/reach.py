"""Everything that a function's result can depend on, as text that is the same in every process."""

import ast
import copy
import copyreg
import dis
import functools
import importlib.util
import inspect
import linecache
import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

log = logging.getLogger(__name__)
_SHIPPED = {"alcie", *sys.stdlib_module_names}
_PLAIN = (str, bytes, bool, int, float, complex, type(None), type(...))


def is_library(module: str) -> bool:
    """Whether a module is Python's, ALCIE's or installed, rather than a file or notebook of the user's."""
    top = module.partition(".")[0]
    places = []
    with suppress(ValueError):  # A notebook has no spec.
        if top != "__main__" and (spec := importlib.util.find_spec(top)):
            places = [spec.origin or "", *(spec.submodule_search_locations or ())]
    folders = {part for place in places for part in Path(place).parts}
    return top in _SHIPPED or bool(folders & {"site-packages", "dist-packages"})


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _source(code: CodeType) -> str | None:
    """A `def` without comments, docstring or layout. None if there is no text that is known to be this code."""
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename))
    on_disk = code.co_filename.endswith(".py") and Path(code.co_filename).is_file()
    try:
        tree = ast.parse(text)
        stale = on_disk and code not in _nested(compile(text, code.co_filename, "exec", dont_inherit=True))
    except SyntaxError:
        stale = True
    if stale:
        log.warning("%s has changed since it was imported, and its old code is in use", code.co_filename)
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if first == code.co_firstlineno:
                node.body = node.body[ast.get_docstring(node) is not None :]
                return ast.unparse(node)
    return None


class Reach:
    """A walk from a selection through the user's own code and values. A library's part counts by its name."""

    def __init__(self, select: Any) -> None:
        self.lines: list[str] = []
        self.modules: set[str] = set()
        """Where the user's functions and classes were defined."""
        self._open: list[Any] = []
        self._seen: list[Any] = []
        inner = select.func if isinstance(select, functools.partial) else select
        self._home = (getattr(inner, "__module__", None) or "").partition(".")[0]
        self._visit(select)

    def _is_own(self, module: str | None) -> bool:
        """The selection's own package is followed even where it is installed."""
        top = (module or "__main__").partition(".")[0]
        return (top == self._home and top not in _SHIPPED) or not is_library(top)

    def _visit(self, thing: Any) -> None:
        if type(thing) in _PLAIN:
            self.lines.append(repr(thing))
            return
        # Code is described once. A value is described wherever it stands, unless it stands within itself.
        known = self._seen if isinstance(thing, FunctionType | type) else self._open
        if places := [place for place, other in enumerate(known) if other is thing]:
            self.lines.append(f"again {places[0]}")
            return
        known.append(thing)
        parts = self._parts(thing)
        self.lines.append(f"{type(thing).__name__} of {len(parts)}")
        for part in parts:
            self._visit(part)
        if known is self._open:
            known.pop()

    def _apart(self, thing: Any) -> list[str]:
        """The lines of a set's member, whichever of them comes first."""
        walk = copy.copy(self)
        walk.lines, walk._seen = [], list(self._seen)
        walk._visit(thing)
        return walk.lines

    def _parts(self, thing: Any) -> list[Any]:
        if isinstance(thing, ModuleType):
            return [thing.__name__]
        if isinstance(thing, CodeType):
            return [thing.co_code, thing.co_names, thing.co_varnames, thing.co_consts]
        if isinstance(thing, FunctionType):
            return self._function(thing)
        if isinstance(thing, type):
            return self._class(thing)
        if type(thing) in (list, tuple):
            return list(thing)
        if type(thing) is dict:
            return list(thing.items())
        if isinstance(thing, set | frozenset):
            return sorted(map(self._apart, thing))
        if inspect.ismethod(thing):
            return [thing.__func__, thing.__self__]
        if isinstance(thing, property | functools.cached_property):
            return [thing.fget if isinstance(thing, property) else thing.func]
        return self._object(thing)

    def _object(self, thing: Any) -> list[Any]:
        if (wrapped := inspect.getattr_static(thing, "__wrapped__", None)) is not None:
            return [type(thing), thing.__wrapped__ if inspect.isdatadescriptor(wrapped) else wrapped]
        if hasattr(type(thing), "__array__"):  # Arrays, tensors and tables.
            values = np.asarray(thing.tolist() if hasattr(thing, "tolist") else thing)
            labels = [axis.tolist() for axis in getattr(thing, "axes", ())]
            content = values.tolist() if values.dtype == object else values.tobytes()
            return [values.shape, str(values.dtype), labels, content]
        try:  # The parts from which pickle would rebuild it.
            reducer = copyreg.dispatch_table.get(type(thing))
            recipe = reducer(thing) if reducer else thing.__reduce_ex__(4)
        except Exception:  # A lock, an open file and their like each refuse in their own way.
            return [type(thing)]
        if isinstance(recipe, str):
            return [getattr(thing, "__module__", None), recipe]
        return [*recipe[:3], *(list(items or ()) for items in recipe[3:5])]

    def _class(self, kind: type) -> list[Any]:
        if not self._is_own(kind.__module__):
            return [kind.__module__.partition(".")[0], kind.__qualname__]
        self.modules.add(kind.__module__)
        members = {
            name: value
            for name, value in vars(kind).items()
            if not name.startswith("__") or inspect.isfunction(value)
        }
        return [kind.__bases__, members]

    def _function(self, function: FunctionType) -> list[Any]:
        code, module = function.__code__, function.__globals__.get("__name__")
        if not self._is_own(module):
            return [str(module).partition(".")[0], code.co_qualname, getattr(function, "__wrapped__", None)]
        self.modules.add(str(module))
        cells = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # Not yet assigned.
                cells.append(cell.cell_contents)
        named = self._named(function)
        return [_source(code) or code, function.__defaults__, function.__kwdefaults__, cells, named]

    def _named(self, function: FunctionType) -> dict[str, Any]:
        """The globals that a function reads, and what it may take from the user's modules."""
        steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]
        read = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        named = {name: function.__globals__[name] for name in read if name in function.__globals__}
        modules = [value for value in named.values() if isinstance(value, ModuleType)]
        modules += self._imported(steps, function.__globals__.get("__package__"))
        attributes = sorted({name for code in _nested(function.__code__) for name in code.co_names})
        for module in modules:  # The list grows with each submodule.
            for name in filter(
                vars(module).__contains__, attributes if self._is_own(module.__name__) else ()
            ):
                value = named[f"{module.__name__}.{name}"] = vars(module)[name]
                modules += [value] if isinstance(value, ModuleType) and value not in modules else []
        return dict(sorted(named.items()))

    def _imported(self, steps: list[dis.Instruction], package: str | None) -> Iterator[ModuleType]:
        """The user's modules that a function imports in its body."""
        steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME" and (level.argval or self._is_own(step.argval)):
                with suppress(Exception):  # The trial batch reports an import that fails.
                    scope = {"__package__": package}
                    yield __import__(step.argval, scope, None, names.argval, level.argval)
