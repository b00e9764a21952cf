"""Continual image captioning with an episodic memory.

These names, the command line, and the files in docs/outputs.md are the public interface. Submodules are internal,
but for the functions that the notebooks call.
"""

from importlib import import_module
from typing import Any

# Imported on first use, so that drawing a report or asking for help does not wait for torch.
_HOMES = {
    "AlcieError": "errors",
    "Batch": "memory.batch",
    "Parameters": "config",
    "caption": "usage.captioning",
    "learn": "usage.teaching",
    "load_parameters": "parameters",
    "load_results": "report.results",
    "notebook_parameters": "parameters",
    "run": "experiment",
    "run_sweeps": "experiment",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'alcie' has no attribute {name!r}")
    return getattr(import_module(f"alcie.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
