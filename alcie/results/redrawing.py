"""Drawing a report over an earlier one. What a person wrote or edited there is kept, in `edited/<number>/`."""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from alcie.base.files import atomic, read_json, write_json

_RECORD = "figures/.drawn.json"
_PLACES = ("report.html", "figures/[!.]*", "notebooks/*.ipynb")
log = logging.getLogger(__name__)


def _digests(out: Path) -> dict[str, str]:
    files = (path for pattern in _PLACES for path in out.glob(pattern) if path.is_file())
    return {path.relative_to(out).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


@contextmanager
def redrawing(out: Path) -> Iterator[None]:
    """Clear what the last report left as it was. Copy all else aside, and keep the copies of what the block changes."""
    drawn = read_json(out / _RECORD, "Delete it") if (out / _RECORD).is_file() else {}
    found = _digests(out)
    theirs = {name: digest for name, digest in found.items() if drawn.get(name) != digest}
    aside = next(path for number in count(1) if not (path := out / "edited" / str(number)).exists())
    for name in theirs:
        with atomic(aside / name) as scratch:
            shutil.copy2(out / name, scratch)
    for name in found.keys() - theirs:
        (out / name).unlink()
    try:
        yield
    finally:
        now = _digests(out)
        for name in (name for name, digest in theirs.items() if now.get(name) == digest):
            (aside / name).unlink()
            del now[name]
        for folder in (aside / "figures", aside / "notebooks", aside, aside.parent):
            with suppress(OSError):  # It is not empty.
                folder.rmdir()
        if aside.exists():
            log.warning("Some files may have been edited since they were drawn. They are kept in %s", aside)
        write_json(out / _RECORD, now)
