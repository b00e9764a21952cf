"""Saving where a run stands: by time, on a signal, and after each phase."""

import json
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from alcie.base.files import parse_json
from alcie.base.layout import FORMAT, check_format
from alcie.base.timing import timed
from alcie.models.weights import read_tensors, set_weights, trained_weights, write_tensors
from alcie.training.model import Model
from alcie.training.optimiser import Optimiser
from alcie.training.state import State

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGUSR2") if hasattr(signal, name)]
"""Slurm warns of pre-emption with the last of these."""


class Checkpoint:
    """A run's state, in one file that is replaced atomically. With no path, nothing is saved."""

    def __init__(
        self, path: Path | None, model: Model, every: float = math.inf, state: State | None = None
    ) -> None:
        self.path, self.state = path, state or State()
        self.best: dict[str, Tensor] = {}
        """The weights of this phase's best epoch."""
        # Only the model's parts, since a run that held what holds it would outlive its job.
        self._captioner, self._method, self._device = model.captioner, model.method, model.device
        self._every, self._saved = every, time.monotonic()
        self._optimiser: Optimiser | None = None
        self._moments: dict[str, Tensor] = {}
        self._signals: list[int] = []
        self._handlers: dict[int, Any] = {}

    def load(self) -> None:
        """Go on from the file, if there is one."""
        if not (self.path and self.path.is_file()):
            return
        tensors = read_tensors(self.path, "Copy it again, or delete it to train this much again")
        record = parse_json(tensors["state"].numpy().tobytes(), self.path)
        check_format(record.pop("format"), self.path)
        weights, self.best, self._moments, method = (
            {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
            for prefix in ("weights/", "best/", "optimiser/", "method/")
        )
        set_weights(self._captioner, weights, str(self.path))
        self._method.restore(method, self._device.name)
        self.state = State(**record)

    def track(self, optimiser: Optimiser | None) -> None:
        """Save this optimiser too, having given it the loaded state. None, once a phase's training is over."""
        if optimiser and self._moments:
            optimiser.restore(self._moments)
        self._optimiser, self._moments = optimiser, {}

    @timed(None)
    def save(self) -> None:
        """Write the file now."""
        assert self.path
        record = bytearray(json.dumps({"format": FORMAT, **vars(self.state)}).encode())
        moments = self._optimiser.tensors() if self._optimiser else self._moments
        groups = {
            "weights": trained_weights(self._captioner, copy=False),
            "best": self.best,
            "optimiser": moments,
            "method": self._method.tensors(),
        }
        tensors = {f"{group}/{key}": value for group, held in groups.items() for key, value in held.items()}
        write_tensors(self.path, tensors | {"state": torch.frombuffer(record, dtype=torch.uint8)})
        self._saved = time.monotonic()

    def poll(self) -> None:
        """Call wherever the state is whole. Saves if it is time, or if the process has been asked to stop."""
        if self._signals or time.monotonic() - self._saved >= self._every:
            self.save()
            self._pass_on_signal()

    def _pass_on_signal(self) -> None:
        while self._signals:
            number = self._signals.pop(0)
            ours = signal.signal(number, self._handlers[number])
            signal.raise_signal(number)
            signal.signal(number, ours)

    @contextmanager
    def holding_signals(self) -> Iterator[None]:
        """Hold a request to stop until `poll` has saved, then hand it to whoever would have had it."""

        def hold(number: int, _: Any) -> None:
            self._signals.append(number)

        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, hold) for number in STOP_SIGNALS}
        try:
            yield
            self._pass_on_signal()
        finally:
            for number, handler in self._handlers.items():
                signal.signal(number, handler)
