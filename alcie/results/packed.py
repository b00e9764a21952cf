"""A study's scores in few files: each table of all its runs as one Parquet file under `tables/`."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from json import dumps
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.errors import AlcieError, Damaged
from alcie.base.files import atomic, parse_json, read_csv, read_json

INDEX = "tables/index.parquet"
"""A row for each packed file: its `path`, and as `json` its content or, for a table, its columns' types."""
FORMAT = 1


@dataclass(frozen=True)
class Files:
    """The tables and records in a folder, whether they lie there or were packed."""

    folder: Path
    packed: Mapping[Path, Callable[[], Any]] = field(default_factory=dict, compare=False, repr=False)

    def __truediv__(self, name: str | Path) -> "Files":
        return Files(self.folder / name, self.packed)

    def has(self, name: str) -> bool:
        """Whether there is such a file."""
        return self.folder / name in self.packed or (self.folder / name).is_file()

    def glob(self, pattern: str) -> list[str]:
        """The names that match, in order."""
        wanted = re.compile(re.escape(f"{self.folder / pattern}").replace(r"\*", f"[^{re.escape(os.sep)}]*"))
        paths = {*(path for path in self.packed if wanted.fullmatch(str(path))), *self.folder.glob(pattern)}
        return sorted(path.relative_to(self.folder).as_posix() for path in paths)

    def read(self, name: str) -> Any:
        """A `.csv` as a table, or a `.json` as its value."""
        path = self.folder / name
        try:
            if path in self.packed:
                return self.packed[path]()
            return read_csv(path) if path.suffix == ".csv" else read_json(path)
        except ValueError as error:
            raise AlcieError(f"{path} is damaged: {str(error).splitlines()[0]}") from error


def _parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (FileNotFoundError, ValueError) as error:
        raise Damaged(path, "Copy it again") from error


def unpack(folder: Path) -> Files:
    """A study's files. A packed table is read when it is first asked for."""
    if not (folder / INDEX).is_file():
        return Files(folder)
    index = _parquet(folder / INDEX)
    if index.attrs.get("format", 0) > FORMAT:
        raise AlcieError(f"{folder / INDEX} was packed by a later ALCIE. Upgrade it")

    @cache
    def whole(stem: str) -> pd.DataFrame:
        return _parquet(folder / "tables" / f"{stem}.parquet")

    @cache
    def alike(stem: str, text: str) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The files whose columns have these types, converted together; and where each one's rows are."""
        types, rows = parse_json(text, folder / INDEX), whole(stem)
        rows = rows[rows["path"].isin(index["path"][index["json"] == text])]
        return rows.reindex(columns=list(types)).astype(types), rows.groupby("path").indices

    def table(path: str, text: str) -> pd.DataFrame:
        rows, places = alike(Path(path).stem, text)
        return rows.take(places.get(path, [])).reset_index(drop=True)

    packed = {
        folder / path: partial(table, path, text)
        if path.endswith(".csv")
        else partial(parse_json, text, folder / INDEX)
        for path, text in zip(index["path"], index["json"], strict=True)
    }
    return Files(folder, packed)


def pack(folder: Path, contents: Mapping[str, Any]) -> None:
    """Write tables and records, each by the path that it would have in `folder`."""
    index, tables = {}, defaultdict(list)
    for path, content in sorted(contents.items()):
        if isinstance(content, pd.DataFrame):
            tables[Path(path).stem].append(content.assign(path=path))
            content = content.dtypes.astype(str).to_dict()
        index[path] = dumps(content, ensure_ascii=False)
    frames = {
        stem: pd.concat([t for t in own if len(t)] or own, ignore_index=True) for stem, own in tables.items()
    }
    frames["index"] = pd.DataFrame(
        index.items(), columns=["path", "json"]
    )  # Last, as it names the others' rows.
    frames["index"].attrs["format"] = FORMAT
    for stem, frame in frames.items():
        with atomic(folder / "tables" / f"{stem}.parquet") as scratch:
            frame.to_parquet(scratch, compression="zstd", index=False)
