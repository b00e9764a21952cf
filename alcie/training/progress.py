"""A run's progress: a bar on a terminal, a line a phase in a log, and a file for `alcie status`."""

import logging
import os
import time
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from alcie.base.files import write_json
from alcie.store.folders import shown_name
from alcie.store.state import State

log = logging.getLogger(__name__)
_WRITE_EVERY = 5.0


class Progress:
    """`steps` holds each phase's optimiser steps. The time left is judged from this process's own pace."""

    def __init__(self, folder: Path, steps: list[int]) -> None:
        self._folder, self._steps, self._done = folder, steps, 0
        self._first: tuple[float, int] | None = None
        self._name, self._written = shown_name(folder), 0.0
        position = int(os.environ.get("ALCIE_WORKER", 0))
        self._bar = tqdm(desc=self._name, total=sum(steps), position=position, leave=False, disable=None)

    def _seconds_left(self) -> float | None:
        if self._first is None or self._done <= self._first[1]:
            return None
        return (
            (time.monotonic() - self._first[0])
            / (self._done - self._first[1])
            * (sum(self._steps) - self._done)
        )

    def stepped(self, domain: str, state: State) -> None:
        """An optimiser step is done."""
        self._done = sum(self._steps[: state.phase]) + state.step
        if self._first is None:
            self._first = time.monotonic(), self._done
            self._bar.n = self._bar.initial = self._bar.last_print_n = self._done
        self._bar.set_postfix_str(domain, refresh=False)
        self._bar.update(self._done - self._bar.n)
        if time.monotonic() - self._written > _WRITE_EVERY:
            self._written = time.monotonic()
            record = {
                "domain": domain,
                "done": self._done / sum(self._steps),
                "seconds_left": self._seconds_left(),
            }
            write_json(self._folder / "progress.json", record)

    def finished(self, phase: dict[str, Any]) -> None:
        """A phase is done."""
        if self._bar.disable:
            left = (
                f", about {tqdm.format_interval(seconds)} left" if (seconds := self._seconds_left()) else ""
            )
            log.info(
                "%s: learned %s, validation loss %.3f%s",
                *(self._name, phase["after_domain"], phase["validation_loss"], left),
            )

    def close(self) -> None:
        """Take the bar and the file away."""
        self._bar.close()
        (self._folder / "progress.json").unlink(missing_ok=True)
