"""A study's folder and the runs in it. docs/outputs.md describes the files."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from alcie.base.errors import AlcieError, Damaged
from alcie.base.files import read_csv, read_json, write_csv
from alcie.results.damage import check_run, check_scores, check_training

FORMAT = 2
"""2 adds methods, kinds of model, and several references an image. A folder of format 1 is read as it is."""
UNTRAINED = "(untrained)"
"""The `after_domain` of captions made before any training."""
CHECKPOINT = "checkpoint.safetensors"
LOCK = ".lock"
log = logging.getLogger(__name__)
_SCORES = ["model", "strategy", "seed", "split", "metric", "after_domain", "test_domain", "score"]


def check_format(version: int, path: Path) -> None:
    """Refuse a file from a later release."""
    if version > FORMAT:
        raise AlcieError(f"{path} has format {version}, and this ALCIE reads up to {FORMAT}. Upgrade it")


def read_manifest(path: Path) -> dict[str, Any]:
    """A manifest or a `study.json`; empty if there is none."""
    try:
        record = dict(read_json(path))
        version = int(record["format"])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (KeyError, TypeError, ValueError) as error:
        lost = "its run's folder" if path.name == "manifest.json" else "it"
        raise Damaged(path, f"Copy it again, or delete {lost} and repeat `alcie run`") from error
    check_format(version, path)
    return record


def is_finished(folder: Path) -> bool:
    """Whether a run's training and captions are complete."""
    return bool(read_manifest(folder / "manifest.json").get("finished"))


def only_run(folder: Path) -> Path:
    """A study that has just one run stands for it."""
    runs = [path.parent for path in folder.glob("runs/*/manifest.json")]
    return runs[0] if len(runs) == 1 else folder


def require_files(folder: Path, *names: str) -> None:
    """Refuse a run that was passed on without these files."""
    for name in names:
        if not (folder / name).is_file():
            raise AlcieError(f"{folder} has no {name}, so it holds scores alone")


def finished_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of a run that a user names."""
    manifest = read_manifest(folder / "manifest.json")
    if not manifest:
        example = next((f", such as {path}" for path in sorted(folder.glob("runs/*"))), "")
        raise AlcieError(f"{folder} has no manifest.json. Name a run's folder{example}")
    if not manifest["finished"]:
        raise AlcieError(f"The run {folder} is not finished. Repeat its command to resume it")
    check_training(folder, manifest)
    return manifest


def damage(folder: Path) -> Damaged | None:
    """What is wrong with a run's files, if anything."""
    try:
        if (manifest := read_manifest(folder / "manifest.json")).get("finished"):
            check_run(folder, manifest)
    except Damaged as error:
        return error
    return None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other process works on a run or a study. The lock ends with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        yield


def empty(folder: Path) -> None:
    """Delete a run's files. The caller holds its lock."""
    (folder / "manifest.json").unlink(missing_ok=True)  # First, so that no half of a run looks finished.
    for path in folder.iterdir():
        if path.name != LOCK:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def is_running(folder: Path) -> bool:
    """Whether some process holds a run's lock."""
    try:
        if (folder / LOCK).exists():
            with FileLock(folder / LOCK, timeout=0):
                pass
    except Timeout:
        return True
    except OSError:  # A read-only copy.
        pass
    return False


def refuse_mixed_scorers(folders: Iterable[Path], wanted: Mapping[str, str]) -> None:
    """Stop if one metric's name stands for two things, such as BERTScore from two models."""
    known = dict(wanted)
    for folder in folders:
        try:
            metrics = read_json(folder / "scoring.json")["metrics"]
        except Damaged:  # Such a run is left out until it is scored again.
            continue
        for metric, scorer in metrics.items():
            if known.setdefault(metric, scorer) != scorer:
                raise AlcieError(
                    f"{folder} has {scorer}, not {known[metric]}. Score all of the folder's runs alike, "
                    "by `alcie run` with all their strategies and seeds, or use another --out"
                )


def run_name(folder: Path, out: Path) -> str:
    """A run's name, after that of its sweep if it is in one."""
    return (folder.parents[1].relative_to(out) / folder.name).as_posix()


def shown_name(folder: Path) -> str:
    """The same for a progress line, which has only the run's folder to go by."""
    swept = folder.match("sweeps/*/*/runs/*")
    return run_name(folder, folder.parents[4]) if swept else folder.name


def collect_scores(out: Path) -> None:
    """Write `OUT/scores.csv` from the runs' own files."""
    with locked(out):
        tables = []
        for path in sorted(out.glob("runs/*/scoring.json")):
            try:
                if (manifest := read_manifest(path.with_name("manifest.json"))).get("finished"):
                    check_scores(path.parent, manifest)
            except Damaged as error:
                log.warning("%s. Its scores are left out of %s", error, out / "scores.csv")
                continue
            if manifest.get("finished") and path.with_name("scores.csv").is_file():
                run = {key: manifest[key] for key in _SCORES[:3]}
                tables.append(read_csv(path.with_name("scores.csv")).assign(**run)[_SCORES])
        write_csv(out / "scores.csv", pd.concat(tables) if tables else pd.DataFrame(columns=_SCORES))
