"""The base of every group of parameters."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    """Immutable, and strict about unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


def added(default: Any, **constraints: Any) -> Any:
    """A field that format 1 lacks. At its default it is not recorded, so stored runs keep their identity."""
    return Field(default=default, **constraints)
