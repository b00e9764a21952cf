"""Progress and warnings go to standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


@contextmanager
def warning_once() -> Iterator[None]:
    """Within the block a warning is not repeated, though its file may be read several times."""
    ours = [handler for handler in logging.getLogger("alcie").handlers if isinstance(handler, _AboveBars)]
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.levelno < logging.WARNING or record.getMessage() not in seen
        seen.add(record.getMessage())
        return new

    for handler in ours:
        handler.addFilter(is_new)
    try:
        yield
    finally:
        for handler in ours:
            handler.removeFilter(is_new)


def log_to_stderr() -> None:
    """Show ALCIE's log, unless the caller has set up its own."""
    logger = logging.getLogger("alcie")
    if not logger.handlers:
        logger.addHandler(_AboveBars())
        logger.setLevel(logging.INFO)
        logger.propagate = False
