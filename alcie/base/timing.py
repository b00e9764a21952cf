"""Time by part. Parts nest, and the inner one's time is not counted for the outer."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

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


class Clock:
    """Adds to `seconds`. `wait` lets a GPU's queued work finish before each reading."""

    def __init__(self, seconds: dict[str, float], wait: Callable[[], None]) -> None:
        self.seconds, self._wait = seconds, wait
        self._part: str | None = None
        self._since = time.perf_counter()

    def switch(self, part: str | None) -> str | None:
        """Count the time from now on for `part`, and return the part that was running."""
        self._wait()
        now, before = time.perf_counter(), self._part
        if before:
            self.seconds[before] = self.seconds.get(before, 0.0) + now - self._since
        self._part, self._since = part, now
        return before


_clock: ContextVar[Clock | None] = ContextVar("clock", default=None)


@contextmanager
def recording(seconds: dict[str, float], wait: Callable[[], None]) -> Iterator[None]:
    """Within the block, `timed` adds to `seconds`."""
    token = _clock.set(Clock(seconds, wait))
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
