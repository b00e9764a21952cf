"""Telling a file that was cut short, as a broken copy leaves it, from a whole one.

A manifest records what the run's files hold, and scoring.json what its scores hold: a table's rows, or another
file's bytes.
"""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from alcie.base.errors import Damaged
from alcie.base.files import read_json, write_json
from alcie.results.migration import ends_early

TRAINED = ("phases.csv", "buffer.csv", "held.csv", "captions.csv", "batch.json", "timings.json")
WEIGHTS = ("model.safetensors", "method.safetensors")
SCORED = ("scoring.json", "scores.csv", "items.csv", "controls.csv")
RETRAIN = "Copy it again, or train the run again with `alcie run --redo`"
RESCORE = "Copy it again, or repeat `alcie run`, which scores the run again"
REWRITE = "Copy it again, or repeat `alcie run`, which writes it again"


def _rows(path: Path) -> list[list[str]]:
    """A table's header and rows. Raises ValueError if it ends within one."""
    with path.open(encoding="utf-8", newline="") as file:
        lines = list(file)
    if not lines or not lines[-1].endswith(("\n", "\r")):
        raise ValueError
    csv.field_size_limit(2**30)
    try:
        return list(csv.reader(lines, strict=True))
    except csv.Error as error:
        raise ValueError from error


def _extent(path: Path) -> int:
    """How much a file holds, whatever its line endings. JSON is whole if it can be read."""
    if path.suffix == ".json":
        read_json(path)
        return 0
    return len(_rows(path)) - 1 if path.suffix == ".csv" else path.stat().st_size


def extents(folder: Path, names: Iterable[str]) -> dict[str, int]:
    """The record of those files that exist."""
    return {name: _extent(folder / name) for name in names if (folder / name).is_file()}


def _cut(folder: Path, names: Iterable[str], recorded: dict[str, int]) -> Iterator[Path]:
    for name in dict.fromkeys([*names, *recorded]):
        try:
            if (folder / name).is_file() and _extent(folder / name) < recorded.get(name, 0):
                yield folder / name
        except ValueError:
            yield folder / name


def _check(folder: Path, manifest: dict[str, Any], names: tuple[str, ...], record: Any, remedy: str) -> None:
    for path in _cut(folder, names, record or {}):
        raise Damaged(path, remedy)
    for path in (folder / name for name in names if record is None and name.endswith(".csv")):
        if path.is_file() and ends_early(path, manifest):
            raise Damaged(path, remedy)


def check_training(folder: Path, manifest: dict[str, Any]) -> None:
    """Refuse a finished run of which a file that only training can write is cut short."""
    _check(folder, manifest, TRAINED, manifest.get("files"), RETRAIN)


def check_scores(folder: Path, manifest: dict[str, Any]) -> None:
    """Refuse a run whose scores are cut short."""
    if (folder / "scoring.json").is_file():
        _check(folder, manifest, SCORED, read_json(folder / "scoring.json", RESCORE).get("files"), RESCORE)


def check_run(folder: Path, manifest: dict[str, Any]) -> None:
    """Both."""
    check_training(folder, manifest)
    check_scores(folder, manifest)


def record_scores(folder: Path, manifest: dict[str, Any]) -> None:
    """Note in scoring.json what the tables that training did not write now hold."""
    names = sorted({path.name for path in folder.glob("[!.]*.csv")} - {*TRAINED, *manifest.get("files", ())})
    write_json(
        folder / "scoring.json", read_json(folder / "scoring.json") | {"files": extents(folder, names)}
    )


def cut_data(data: Path) -> list[Path]:
    """The files of a study's `data` folder that are cut short. All can be written again."""
    if cut := list(_cut(data, ["summary.json", "files.json"], {})):
        return cut
    if (data / "files.json").is_file():
        return list(_cut(data, (), read_json(data / "files.json")))
    counts = (
        read_json(data / "summary.json").get("per_domain", {}) if (data / "summary.json").is_file() else {}
    )
    images = sum(own.get(split, 0) for own in counts.values() for split in ("train", "validation", "test"))
    return list(_cut(data, ["samples.csv"], {"catalogue.csv": images}))


def check_data(data: Path) -> None:
    """Refuse those."""
    for path in cut_data(data):
        raise Damaged(path, REWRITE)


def record_data(data: Path) -> None:
    """Note what a study's `data` folder holds, unless that is known."""
    paths = sorted([*data.glob("[!.]*.csv"), *data.glob("samples/[!.]*")])
    record = extents(data, (path.relative_to(data).as_posix() for path in paths))
    if not (data / "files.json").is_file() or read_json(data / "files.json") != record:
        write_json(data / "files.json", record)
