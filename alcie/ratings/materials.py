"""The files that participants are shown. Each is read when it is asked for, since it may change while served."""

import io
from pathlib import Path

from PIL import Image

from alcie.base.errors import AlcieError
from alcie.ratings import database

_RESTORE = "the same `alcie study build` restores it, and keeps answers"


def _present(file: Path) -> Path:
    if not file.is_file():
        raise AlcieError(f"{file} is missing: {_RESTORE}.")
    return file


def consent_words(out: Path) -> str:
    """What a participant is asked to agree to."""
    file = database.folder(out) / "consent.txt"
    try:
        words = _present(file).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise AlcieError(f"{file} is not UTF-8 text: save it as UTF-8.") from error
    if not any(map(str.isalnum, words)):
        raise AlcieError(f"{file} is empty: write in it what participants agree to.")
    return words


def photograph(out: Path, trial: database.Trial) -> bytes:
    """A trial's JPEG. It is decoded first, because a browser shows part of a cut file as if all were well."""
    file = database.folder(out) / "images" / trial.file
    content = _present(file).read_bytes()
    try:
        Image.open(io.BytesIO(content)).load()
    except OSError as error:
        raise AlcieError(f"{file} is damaged: {_RESTORE}.") from error
    return content
