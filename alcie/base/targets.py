"""Writing where a user points. Nothing that a person wrote or edited is ever replaced.

A hidden record keeps the digest of what was written. Only a target that still matches it, or is empty, gives way.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from alcie.base.errors import AlcieError
from alcie.base.files import atomic, drop_scratch, scratch_beside, write_text

_RECORD = ".alcie"


def _record(target: Path) -> Path:
    return target / _RECORD if target.is_dir() else target.with_name(f".{target.name}{_RECORD}")


def _digest(target: Path) -> str:
    if target.is_file():
        with target.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    # Running an exported script leaves a __pycache__.
    inside = (path for path in sorted(target.iterdir()) if path.name not in (_RECORD, "__pycache__"))
    return hashlib.sha256(ascii([(path.name, _digest(path)) for path in inside]).encode()).hexdigest()


def _is_ours(target: Path) -> bool:
    record = _record(target)
    return record.is_file() and _digest(target).encode() in record.read_bytes().split()


def _check(target: Path, free: bool) -> None:
    if not free:
        raise AlcieError(
            f"{target} exists, and is not as ALCIE wrote it, so it may hold someone's work. "
            "Name another, or move it away"
        )
    parent = next(folder for folder in target.resolve().parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise AlcieError(f"{target} cannot be written. Name another")


def check_file(file: Path, content: bytes = b"") -> None:
    """Refuse a file that must not or cannot be written. One that holds `content` already has nothing to lose."""
    if file.is_file():
        same = file.stat().st_size == len(content) and file.read_bytes() == content
        _check(file, same or not file.stat().st_size or _is_ours(file))
    else:
        _check(file, not os.path.lexists(file))


def check_folder(folder: Path) -> None:
    """Refuse a folder that must not or cannot be written."""
    if folder.is_dir():
        _check(folder, not any(folder.iterdir()) or _is_ours(folder))
    else:
        _check(folder, not os.path.lexists(folder))


def write_targets(contents: Mapping[Path, str | bytes]) -> None:
    """Write all of the files, or none. Text becomes UTF-8. Before long work, call `check_file` too."""
    files = {file: own.encode() if isinstance(own, str) else own for file, own in contents.items()}
    for file, content in files.items():
        check_file(file, content)
    with ExitStack() as until_all_are_whole:
        for file, content in files.items():
            drop_scratch(file.parent)
            scratch = until_all_are_whole.enter_context(atomic(file))
            scratch.write_bytes(content)
            # The old digest stays on record, in case the new file never arrives.
            digests = [_digest(path) for path in (scratch, file) if path.is_file()]
            write_text(_record(file), "\n".join(digests) + "\n")


@contextmanager
def target_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files become those of `folder` once the block has written them all."""
    check_folder(folder)
    drop_scratch(folder.resolve().parent)
    with scratch_beside(folder.resolve()) as scratch:
        yield scratch
        write_text(_record(scratch), _digest(scratch) + "\n")
        check_folder(folder)
        folder.mkdir(exist_ok=True)  # The folder itself stays, since it may be the working directory.
        for path in list(folder.iterdir()):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for path in list(scratch.iterdir()):
            path.rename(folder / path.name)
