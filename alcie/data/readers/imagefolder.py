"""Hugging Face's imagefolder: `metadata.jsonl` or `.csv` beside the images, in one folder or in one for each split."""

from pathlib import Path

from alcie.config.data import Data
from alcie.data.paths import matching, tables_in
from alcie.data.readers import table
from alcie.data.source import Source

NAMES = ("metadata.jsonl", "metadata.csv")


def find(path: Path, data: Data) -> list[Path]:
    """The files of metadata."""
    if own := tables_in(path) if path.is_dir() else [path]:
        return own if len(own) == 1 and own[0].name in NAMES else []
    return sorted(file for name in NAMES for under in ("*/", "*/*/") for file in matching(path, under + name))


def read(files: list[Path], data: Data) -> Source:
    """They are tables, whose paths start at their own folders."""
    return table.read(files, data, imagefolder=True)
