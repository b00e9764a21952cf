"""Time by part. Parts nest, and the inner one's time is not counted for the outer."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

PARTS = (
    "features",
    "training",
    "validation",
    "entropy",
    "embedding",
    "clustering",
    "selection",
    "replay",
    "method",
    "captioning",
)
MACHINES = "machines.json"
"""A run's file: for each machine that worked on it, `processor`, `device`, `threads`, and `cpu_seconds` by part."""


class Clock:
    """Adds to `seconds` and `cpu_seconds`. `wait` lets a GPU's queued work finish before each reading."""

    def __init__(
        self, seconds: dict[str, float], cpu_seconds: dict[str, float], wait: Callable[[], None]
    ) -> None:
        self._totals, self._wait = (seconds, cpu_seconds), wait
        self._part: str | None = None
        self._since = time.perf_counter(), time.process_time()

    def switch(self, part: str | None) -> str | None:
        """Count the time from now on for `part`, and return the part that was running."""
        self._wait()
        now, before = (time.perf_counter(), time.process_time()), self._part
        if before:
            for totals, end, start in zip(self._totals, now, self._since, strict=True):
                totals[before] = totals.get(before, 0.0) + end - start
        self._part, self._since = part, now
        return before


_clock: ContextVar[Clock | None] = ContextVar("clock", default=None)


def _account(machines: list[dict[str, Any]], machine: Mapping[str, Any]) -> dict[str, float]:
    """A machine's CPU seconds in a run's list, to which it is added if it is new."""
    own = next((known for known in machines if machine.items() <= known.items()), None)
    if own is None:
        machines.append(own := {**machine, "cpu_seconds": {}})
    seconds: dict[str, float] = own["cpu_seconds"]
    return seconds


@contextmanager
def recording(
    seconds: dict[str, float],
    wait: Callable[[], None],
    machines: list[dict[str, Any]],
    machine: Mapping[str, Any],
) -> Iterator[None]:
    """Within the block, `timed` adds to `seconds`, and to the CPU seconds of `machine` among the run's `machines`."""
    if seconds and not machines:  # The run began where no processor was recorded.
        _account(machines, {"processor": None})
    token = _clock.set(Clock(seconds, _account(machines, machine), wait))
    try:
        yield
    finally:
        _clock.reset(token)


@contextmanager
def timed(part: str | None) -> Iterator[None]:
    """Count a block, or a decorated function, for `part`; None counts it for nothing."""
    clock = _clock.get()
    outer = clock.switch(part) if clock else None
    try:
        yield
    finally:
        if clock:
            clock.switch(outer)
