"""Pydantic's findings as one line that names the key."""

import difflib
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from alcie.base.errors import AlcieError

Model = TypeVar("Model", bound=BaseModel)


def _keys(model: type[BaseModel]) -> list[str]:
    return [*model.model_fields, *(key for kind in model.__subclasses__() for key in _keys(kind))]


def validate(model: type[Model], values: Any, where: str = "") -> Model:
    """`model` made from `values`, which stand under the dotted key `where`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
    problem = next((problem for problem in problems if problem["type"] == "extra_forbidden"), problems[0])
    # A union's location ends in the type that was tried, such as `constrained-int`.
    path = [
        str(part)
        for part in problem["loc"]
        if not str(part).startswith(("constrained-", "dict[", "literal["))
    ]
    key = ".".join(filter(None, [where, *path]))
    if problem["type"] == "extra_forbidden":
        known = set(_keys(model.__mro__[model.__mro__.index(BaseModel) - 1])) - {path[-1]}
        close = difflib.get_close_matches(path[-1].lower(), known, n=1, cutoff=0.7)
        raise AlcieError(
            f"Unknown parameter '{key}'" + "".join(f"; did you mean '{word}'?" for word in close)
        )
    if problem["type"] == "value_error":
        raise AlcieError(f"{key or 'Parameters'}: {problem['msg'].removeprefix('Value error, ')}")
    given = "" if problem["type"] == "missing" else f" (got {problem['input']!r:.80})"
    raise AlcieError(f"{key}: {problem['msg']}{given}")
