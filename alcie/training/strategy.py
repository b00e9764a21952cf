"""A strategy's functions, and its `arguments` dealt between its method and its selection."""

import inspect
from typing import Any

from alcie.config.runs import RunSettings
from alcie.memory.acquisitions import BUILT_IN, Acquisition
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


def acquisition_of(settings: RunSettings) -> tuple[Acquisition, dict[str, Any]]:
    """The acquisition of a run that buys its captions, and its arguments."""
    assert settings.labelling
    return settings.acquire or BUILT_IN[str(settings.labelling.acquisition)], settings.labelling.arguments
