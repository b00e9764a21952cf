"""Continual image captioning with an episodic memory.

These names, the command line, and the files in docs/outputs.md are the public interface. Submodules are internal,
but for the functions that the notebooks call.
"""

from importlib import import_module
from typing import Any

from alcie.base.cores import share_cores

share_cores()

# Imported on first use, so that drawing a report or asking for help does not wait for torch.
_HOMES = {
    "AlcieError": "base.errors",
    "Batch": "memory.batch",
    "Captioner": "models.captioner",
    "Method": "training.method",
    "ModelSettings": "config.models",
    "Parameters": "config.schema",
    "caption": "catalogue.captioning",
    "learn": "catalogue.learning",
    "load": "catalogue.captioning",
    "load_parameters": "config.loading",
    "load_results": "results.loading",
    "notebook_parameters": "config.loading",
    "run": "runner.study",
    "run_sweeps": "runner.study",
    "start": "runner.study",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'alcie' has no attribute {name!r}")
    return getattr(import_module(f"alcie.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
