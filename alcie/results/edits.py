"""Writing a study's tables and report again. What a person wrote or edited among them is kept, in `edited/`."""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from alcie.base.files import atomic, read_json, write_json

_RECORD = ".written.json"
"""The digest of each file as ALCIE left it."""
log = logging.getLogger(__name__)


def _digests(out: Path, patterns: tuple[str, ...]) -> dict[str, str]:
    files = (path for pattern in patterns for path in out.glob(pattern) if path.is_file())
    return {path.relative_to(out).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def _record(out: Path) -> dict[str, str]:
    with suppress(FileNotFoundError, TypeError, ValueError):  # Without it, every file counts as a person's.
        return dict(read_json(out / _RECORD))
    return {}


@contextmanager
def keeping_edits(out: Path, *patterns: str) -> Iterator[list[Path]]:
    """Yield the matching files that are as ALCIE left them. The others are copied aside if the block changes them."""
    record, before = _record(out), _digests(out, patterns)
    theirs = {name: digest for name, digest in before.items() if record.get(name) != digest}
    stamps = {name: (out / name).stat().st_mtime_ns for name in theirs}
    copies = {name: out / "edited" / f"{digest[:8]}-{Path(name).name}" for name, digest in theirs.items()}
    copies = {name: copy for name, copy in copies.items() if not copy.exists()}
    for name, copy in copies.items():
        with atomic(copy) as scratch:
            shutil.copy2(out / name, scratch)
    try:
        yield [out / name for name in before if name not in theirs]
    finally:
        after = _digests(out, patterns)
        for name in [name for name, digest in theirs.items() if after.get(name) == digest]:
            if name in copies:
                copies.pop(name).unlink()
            if (out / name).stat().st_mtime_ns == stamps[name]:  # It is still theirs.
                del after[name]
        with suppress(OSError):  # It is not empty.
            (out / "edited").rmdir()
        if copies:
            log.warning(
                "%d file(s) may have been edited by hand, and are kept in %s", len(copies), out / "edited"
            )
        latest = _record(out)
        if (merged := {name: own for name, own in latest.items() if name not in before} | after) != latest:
            write_json(out / _RECORD, merged)
