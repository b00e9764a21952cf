"""The parameters of active learning."""

from collections.abc import Callable
from typing import Any

from pydantic import Field, PositiveInt, field_validator

from alcie.base.plugins import is_import_path
from alcie.config.settings import Settings

ACQUISITIONS = ("random", "uncertainty", "diversity", "typical")


class Labelling(Settings):
    """The learner sees all of a domain's training images, and reads only the captions that it asks for."""

    budget: PositiveInt
    """Training images of each domain whose captions may be read. No validation caption is read."""
    rounds: int = Field(default=4, ge=1, le=1000)
    """The budget is spent in so many equal parts. After each, the model trains on all that the domain has given."""
    acquisition: str | Callable[..., Any] = "random"
    """What chooses the images: a name, an import path (`file.py:function`) or, in Python, the function."""
    arguments: dict[str, Any] = {}
    """Its keyword arguments."""

    @field_validator("acquisition")
    @classmethod
    def _known(cls, name: Any) -> Any:
        if not isinstance(name, str) or is_import_path(name):
            return name
        if name.lower() not in ACQUISITIONS:
            raise ValueError(f"unknown acquisition '{name}'; use {', '.join(ACQUISITIONS)} or an import path")
        return name.lower()

    def bought(self, available: int) -> list[int]:
        """How many captions a domain of so many training images has given after each round."""
        budget, rounds = min(self.budget, available), min(self.rounds, self.budget)
        return [-(-budget * done // rounds) for done in range(1, rounds + 1)]
