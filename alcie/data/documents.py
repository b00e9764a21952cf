"""A file as text or as JSON, within the limits that hold for every source."""

import codecs
import json
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from alcie.base.errors import AlcieError

log = logging.getLogger(__name__)

MOST_ROWS = 5_000_000
MOST_TEXT_BYTES = 2_000_000_000
MOST_UNPACKED_BYTES = 500_000_000
MOST_LEVELS = 50
# What Windows-1252 makes of other scripts, and of UTF-8: whole words of accents and signs, or an Ã before each.
_GARBLED = re.compile(r"([^\0-\x7f])(?!\1)[^\0-\x7f]{3,}|[ÂÃ][^\0-\x7f]|â€.")
_TOO_DEEP = f"nests lists or objects more than {MOST_LEVELS} deep, which is the limit"
# Numbers stay as they were written, and NaN is an empty cell.
_AS_WRITTEN: dict[str, Any] = {
    "parse_int": str,
    "parse_float": str,
    "parse_constant": lambda _: None,
    "strict": False,
}
_JSON = json.JSONDecoder(**_AS_WRITTEN)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a parser makes of a broken file into one line that names the file."""
    if not path.is_file():
        raise AlcieError(f"{path} is a folder, not a file" if path.is_dir() else f"{path} does not exist")
    try:
        yield
    except AlcieError:
        raise
    except MemoryError:
        raise AlcieError(
            f"there is not enough memory to read {path}; free some, or make the file smaller"
        ) from None
    except RecursionError:
        raise AlcieError(f"{path} {_TOO_DEEP}") from None
    except KeyError as error:
        raise AlcieError(f"{path} cannot be read: an entry lacks {error}") from error
    except Exception as error:  # parsers raise all kinds, from TypeError to zlib.error
        raise AlcieError(f"{path} cannot be read: {' '.join(str(error).split())[:200]}") from error


def check_rows(path: Path, rows: int, unit: str = "rows") -> None:
    """Refuse a source past the limit."""
    if rows > MOST_ROWS:
        raise AlcieError(f"{path} has more than {MOST_ROWS:,} {unit}, which is the limit")


def check_unpacked(path: Path, size: int) -> None:
    """Refuse a compressed table whose cells take more bytes than the limit."""
    if size > MOST_UNPACKED_BYTES:
        raise AlcieError(
            f"{path} unpacks to more than {MOST_UNPACKED_BYTES:,} bytes, which is the limit; "
            "save only the columns that are needed, or save it as CSV"
        )


def _check_depth(path: Path, level: list[Any]) -> None:
    """JSON that parses may still be too deep for the code that walks it."""
    for _ in range(MOST_LEVELS):
        insides = (one.values() if isinstance(one, dict) else one for one in level)
        level = [inner for inside in insides for inner in inside if isinstance(inner, dict | list)]
    if level:
        raise AlcieError(f"{path} {_TOO_DEEP}")


def opening(file: Path) -> str:
    """The ASCII at a file's start, by which its layout is recognised. Without its zeros, UTF-16 is ASCII too."""
    with file.open("rb") as start:
        return start.read(10_000).replace(b"\0", b"").decode("ascii", "ignore")


def _is_garbled(text: str) -> bool:
    garbled = sum(len(found[0]) for found in _GARBLED.finditer(text))
    return 2 * garbled > len(text) - len(text.encode("ascii", "ignore"))


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text: in the encoding given, or that of its byte-order mark, or UTF-8, or Windows-1252."""
    if path.stat().st_size > MOST_TEXT_BYTES:
        raise AlcieError(
            f"{path} is over {MOST_TEXT_BYTES:,} bytes, the limit for text; save it as Parquet, in shards"
        )
    content = path.read_bytes()
    if path.suffix.lower() != ".json":  # An indented list has many lines to a row.
        check_rows(path, max(map(content.count, (b"\n", b"\r"))) - 1, "lines")
    if encoding:
        return content.decode(encoding).lstrip("\ufeff")
    if content in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE):
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text, used = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if decoded.contains_replacement_characters or (used == "windows-1252" and _is_garbled(text)):
        raise AlcieError(
            f"{path} is not text in UTF-8, or in Windows-1252; "
            "save it as UTF-8 (a catalogue may instead set data.encoding)"
        )
    if not used.startswith("utf"):
        log.warning("%s was read as %s; if its letters look wrong, save it as UTF-8", path, used)
    return text.lstrip("\ufeff")


def json_records(path: Path, encoding: str | None = None) -> list[dict[str, Any]]:
    """The objects of a JSON list, or of JSON Lines."""
    text, records = read_text(path, encoding), []
    whole = text.lstrip().startswith("[")
    for line, part in enumerate([text] if whole else re.split("(?:\r\n?|\n)\ufeff?", text)):
        try:
            records += _JSON.decode(part if whole else f"[{part}]")
        except json.JSONDecodeError as error:
            raise AlcieError(f"{path}, line {line + error.lineno}: not valid JSON ({error.msg})") from None
    if not all(isinstance(record, dict) for record in records):
        raise AlcieError(f"{path}: expected JSON objects, one a row")
    _check_depth(path, records)
    return records


def read_document(
    path: Path, lists: list[str], shrink: Callable[[Any], Any] | None = None, encoding: str | None = None
) -> dict[str, Any]:
    """A JSON object that must have `lists`. `shrink` replaces each object in it as soon as that is parsed."""
    document = json.loads(read_text(path, encoding) or "{}", object_hook=shrink, **_AS_WRITTEN)
    for key in lists:
        if not isinstance(document, dict) or not isinstance(document.get(key), list):
            raise AlcieError(f"{path} has no list {key!r}")
    return document
