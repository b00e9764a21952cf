"""What is done against forgetting, one file each. A strategy names one as its `method`.

A method imports torch, which a process that only directs workers does without. So they are listed by name, and what
must be known of `replay`, the usual one, is known without importing it.
"""

import inspect
import pkgutil
from typing import TYPE_CHECKING, Any

from alcie.base.errors import AlcieError
from alcie.config.runs import RunSettings
from alcie.training.strategy import method_arguments, selection_of

if TYPE_CHECKING:
    from alcie.training.method import Method

METHODS = {
    "replay": "alcie.methods.replay:ExperienceReplay",
    "ewc": "alcie.methods.ewc:Ewc",
    "lwf": "alcie.methods.lwf:Lwf",
    "derpp": "alcie.methods.derpp:Derpp",
    "agem": "alcie.methods.agem:Agem",
    "mir": "alcie.methods.mir:Mir",
    "merge": "alcie.methods.merge:Merge",
    "experts": "alcie.methods.experts:Experts",
}


def method_class(settings: RunSettings) -> Any:
    """A run's method: a built-in one, or the user's own that came with the settings."""
    return settings.method_class or pkgutil.resolve_name(METHODS[settings.method])


def build_method(settings: RunSettings) -> "Method":
    """A fresh method for a run."""
    from alcie.training.method import Method

    kind, name = method_class(settings), settings.method
    if not (inspect.isclass(kind) and issubclass(kind, Method)):
        raise AlcieError(f"The method '{name}' must be a subclass of alcie.Method")
    arguments = {} if name == "replay" else method_arguments(settings, kind)
    try:
        method = kind(**arguments)
    except (TypeError, ValueError) as error:
        raise AlcieError(f"The method '{name}' refuses the arguments {arguments}: {error}") from error
    if not hasattr(method, "kept"):
        raise AlcieError(f"The method '{name}' must call super().__init__()")
    return method


def check_method(settings: RunSettings) -> None:
    """Refuse, before any training, a method that cannot be built, does not suit the model or has no memory to use."""
    if settings.method == "replay":
        return
    method = build_method(settings)
    if settings.model.fitted and method.needs_gradients:
        raise AlcieError(
            f"The method '{settings.method}' needs gradients, but models.{settings.model_name} is fitted without "
            "them. Give it a strategy that only selects what to store, such as random"
        )
    if settings.has_memory:
        selects = inspect.signature(selection_of(settings)[0]).parameters
        if both := method_arguments(settings, type(method)).keys() & selects:
            raise AlcieError(
                f"strategies.{settings.strategy}: both its method and its selection take '{min(both)}'"
            )
    elif method.uses_memory:
        raise AlcieError(
            f"The method '{settings.method}' uses a memory, so its selection cannot be {settings.selection}"
        )


def shares_first_phase(settings: RunSettings) -> bool:
    """Whether a run's first phase is that of its seed's other strategies."""
    if settings.selection == "joint" or settings.labelling:
        return False
    return settings.method == "replay" or bool(method_class(settings).shares_first_phase)
