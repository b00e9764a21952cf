"""A run's progress: a bar on a terminal, lines in a log, and a file for `alcie status`."""

import logging
import math
import os
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from alcie.base.bars import QUIET_SECONDS, Bar, time_left
from alcie.base.files import write_json
from alcie.base.layout import shown_name
from alcie.training.state import State

log = logging.getLogger(__name__)
_OFTEN = 5.0
"""Seconds between two writes of the file, and at least between two epochs' lines."""
_RECENT = 128
"""The loss that is shown is the mean over so many of the latest samples."""


def _validated(loss: float) -> str:
    return "" if math.isnan(loss) else f", validation loss {loss:.3f}"


class Progress:
    """`steps` holds each phase's optimiser steps. The time left is judged from this process's own pace.

    Rounds of labelling have `epochs` of unequal length and no validation, so for them it is None.
    """

    def __init__(self, folder: Path, steps: list[int], epochs: int | None) -> None:
        self._folder, self._steps, self._epochs, self._done = folder, steps, epochs, 0
        self._first: tuple[float, int] | None = None
        self._name, self._written, self._said = shown_name(folder), -math.inf, time.monotonic()
        self._bar = Bar(self._name, sum(steps), position=int(os.environ.get("ALCIE_WORKER", 0)))

    def _seconds_left(self) -> float | None:
        if self._first is None or self._done <= self._first[1]:
            return None
        pace = (time.monotonic() - self._first[0]) / (self._done - self._first[1])
        return pace * (sum(self._steps) - self._done)

    def _say(self, text: str) -> None:
        self._said = time.monotonic()
        log.info("%s: %s%s", self._name, text, time_left(self._seconds_left()))

    def stepped(self, domain: str, state: State) -> None:
        """An optimiser step is done."""
        now, self._done = time.monotonic(), sum(self._steps[: state.phase]) + state.step
        if self._first is None:
            self._first = now, self._done
            self._bar.n = self._bar.initial = self._bar.last_print_n = self._done
        epoch, within = divmod(state.step - 1, length := self._steps[state.phase] // (self._epochs or 1))
        place = (
            f"epoch {epoch + 1} of {self._epochs}" if self._epochs else f"{len(state.bought)} captions bought"
        )
        text = f"{domain}, {place}, loss {fmean(state.losses[-_RECENT:]):.3f}"
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update(self._done - self._bar.n)
        if self._bar.disable:
            if within + 1 == length and (epoch == 0 or now - self._said > _OFTEN):
                self._say(text + _validated(state.validation[-1]))
            elif now - self._said > QUIET_SECONDS:
                self._say(text)
        if now - self._written > _OFTEN:
            self._written, share = now, self._done / sum(self._steps)
            record = {"domain": domain, "done": share, "seconds_left": self._seconds_left()}
            write_json(self._folder / "progress.json", record)

    def finished(self, phase: dict[str, Any]) -> None:
        """A phase is done."""
        self._say(f"learned {phase['after_domain']}{_validated(phase['validation_loss'])}")

    def close(self) -> None:
        """Take the bar and the file away."""
        self._bar.close()
        (self._folder / "progress.json").unlink(missing_ok=True)
