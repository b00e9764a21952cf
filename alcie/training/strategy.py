"""A strategy's `arguments`, dealt between its method and its selection."""

import inspect
from typing import Any

from alcie.config.runs import RunSettings
from alcie.memory.batch import Selection
from alcie.memory.strategies import SELECTIONS


def method_arguments(settings: RunSettings, method: type) -> dict[str, Any]:
    """Those that the method names; with no memory, all."""
    named = inspect.signature(method).parameters
    return {
        key: value for key, value in settings.arguments.items() if key in named or not settings.has_memory
    }


def selection_of(settings: RunSettings, method: type = object) -> tuple[Selection, dict[str, Any]]:
    """The selection function of a run that has a memory, and the arguments that its method leaves."""
    taken = method_arguments(settings, method)
    left = {key: value for key, value in settings.arguments.items() if key not in taken}
    return settings.function or SELECTIONS[settings.selection], left
