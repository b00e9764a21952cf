"""Long work made visible: a bar on a terminal, and a line now and then in a log. Times have units."""

import logging
import time
from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeVar

from tqdm.auto import tqdm

log = logging.getLogger(__name__)
Batch = TypeVar("Batch", bound=Sized)
QUIET_SECONDS = 30.0
"""A log hears of work at least this often."""


def duration(seconds: float) -> str:
    """A time to two units, such as `5 min 55 s`."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return "{} h {} min".format(*divmod(round(seconds / 60), 60))
    return f"{minutes} min {rest} s" if minutes else f"{max(1, rest)} s"


def time_left(seconds: float | None) -> str:
    """The end of a progress line; nothing while the pace is unknown."""
    return f", about {duration(seconds)} left" if seconds else ""


class Bar(tqdm):
    """Drawn only on a terminal or in a notebook, and taken away at its end."""

    def __init__(self, title: str, total: int, **options: Any) -> None:
        shape = "{desc}: {percentage:3.0f}%|{bar}| {n}/{total}{postfix}{left}"
        super().__init__(desc=title, total=total, leave=False, disable=None, bar_format=shape, **options)

    @property
    def format_dict(self) -> dict[str, Any]:
        values = super().format_dict
        done = values["n"] - values.get("initial", 0)
        left = values["elapsed"] / done * (values["total"] - values["n"]) if done > 0 else None
        return {**values, "left": time_left(left)}


def counted(batches: Iterable[Batch], title: str, total: int) -> Iterator[Batch]:
    """Go through batches that hold `total` things in all, and show how far that has come."""
    started = said = time.monotonic()
    done = 0
    with Bar(title, total) as bar:
        if bar.disable and total:
            log.info("%s: %s to do", title, f"{total:,}")
        for batch in batches:
            yield batch
            done += len(batch)
            bar.update(len(batch))
            if bar.disable and done < total and (now := time.monotonic()) - said > QUIET_SECONDS:
                said, left = now, time_left((now - started) / done * (total - done))
                log.info("%s: %s of %s%s", title, f"{done:,}", f"{total:,}", left)
