import logging
import sys

import cloudpickle
import numpy as np
import pytest

from alcie.base import plugins
from alcie.memory.batch import Batch


@pytest.fixture(scope="session")
def batch_of():
    """A batch with the ids 10, 11, ... A number as an embedding is a point on a line."""

    def make(entropies=None, embeddings=None, lengths=None, draws=None, seed=0):
        size = len(next(given for given in (entropies, embeddings, draws) if given is not None))
        losses, entropies, points, lengths, draws = (
            np.ones(size) if given is None else np.array(given, dtype=float)
            for given in (None, entropies, embeddings, lengths, draws)
        )
        points, rng = points.reshape(size, -1), np.random.default_rng(seed)
        return Batch(
            10 + np.arange(size), losses, lengths, draws, rng, entropies, lambda ids: points[ids - 10]
        )

    return make


@pytest.fixture
def forget(tmp_path, monkeypatch):
    """A function that forgets the modules under tmp_path, as a new process would. It is also called at the end."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(plugins, "_beside", [])

    def forget():
        for name, module in list(sys.modules.items()):
            if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__spec__")):
                if name in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.unregister_pickle_by_value(module)
                del sys.modules[name]

    yield forget
    forget()


@pytest.fixture
def caplog(caplog, monkeypatch):
    """A study run earlier in the process leaves ALCIE's log on standard error alone."""
    monkeypatch.setattr(logging.getLogger("alcie"), "propagate", True)
    return caplog
