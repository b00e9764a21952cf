"""Progress and warnings go to standard error."""

import logging
import sys

from tqdm import tqdm


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


def log_to_stderr() -> None:
    """Show ALCIE's log, unless the caller has set up its own."""
    logger = logging.getLogger("alcie")
    if not logger.handlers:
        logger.addHandler(_AboveBars())
        logger.setLevel(logging.INFO)
        logger.propagate = False
