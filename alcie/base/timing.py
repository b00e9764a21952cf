"""Time by part. Parts nest, and the inner one's time is not counted for the outer."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, Self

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


class Moment(Protocol):
    """When the work that had been queued was done, or will be. A CUDA event is one."""

    def query(self) -> bool: ...
    def synchronize(self) -> None: ...
    def elapsed_time(self, later: Any) -> float: ...


class Now:
    """The moment of a CPU, which queues no work."""

    def __init__(self) -> None:
        self._seconds = time.perf_counter()

    def query(self) -> bool:
        """Whether it has come."""
        return True

    def synchronize(self) -> None:
        """Wait for it."""

    def elapsed_time(self, later: Self) -> float:
        """In milliseconds."""
        return 1000 * (later._seconds - self._seconds)


class Clock:
    """Adds to `seconds` and `cpu_seconds`. It never holds a GPU up: a span is added once its end has come."""

    def __init__(
        self, seconds: dict[str, float], cpu_seconds: dict[str, float], mark: Callable[[], Moment]
    ) -> None:
        self._seconds, self._cpu_seconds, self._mark = seconds, cpu_seconds, mark
        self._part: str | None = None
        self._since, self._cpu_since = mark(), time.process_time()
        self._spans: deque[tuple[str, Moment, Moment]] = deque()

    def switch(self, part: str | None) -> str | None:
        """Count the time from now on for `part`, and return the part that was running."""
        now, cpu_now, before = self._mark(), time.process_time(), self._part
        if before:
            self._cpu_seconds[before] = self._cpu_seconds.get(before, 0.0) + cpu_now - self._cpu_since
            self._spans.append((before, self._since, now))
        self._part, self._since, self._cpu_since = part, now, cpu_now
        self.settle(wait=False)
        return before

    def settle(self, wait: bool) -> None:
        """Add the spans that have ended or, with `wait`, all."""
        while self._spans and (wait or self._spans[0][2].query()):
            part, start, end = self._spans.popleft()
            end.synchronize()
            self._seconds[part] = self._seconds.get(part, 0.0) + start.elapsed_time(end) / 1000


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
    mark: Callable[[], Moment],
    machines: list[dict[str, Any]],
    machine: Mapping[str, Any],
) -> Iterator[None]:
    """Within the block, `timed` adds to `seconds`, and to the CPU seconds of `machine` among the run's `machines`."""
    if seconds and not machines:  # The run began where no processor was recorded.
        _account(machines, {"processor": None})
    token = _clock.set(clock := Clock(seconds, _account(machines, machine), mark))
    try:
        yield
        clock.settle(wait=True)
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
