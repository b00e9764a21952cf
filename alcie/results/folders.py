"""A study's folder and the runs in it. docs/outputs.md describes the files."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from alcie.base.errors import AlcieError, Damaged
from alcie.base.files import read_csv, read_json, write_csv
from alcie.base.layout import LOCK, RUN, SCORES, check_format, locked
from alcie.results.damage import SCORED, check_run, check_scores, check_training
from alcie.results.edits import keeping_edits
from alcie.results.migration import drop_orderless, migrate

log = logging.getLogger(__name__)
_KEYS = """
    model strategy seed finished capacity description revisions versions parameters data scoring scoring.metrics
    data.name data.synthetic data.fingerprint data.split_by data.domains data.settings
    parameters.model parameters.training parameters.decoding parameters.evaluation parameters.selection
    parameters.source parameters.arguments parameters.memory parameters.replay parameters.embedder
"""


def _lacking(manifest: dict[str, Any]) -> Iterator[str]:
    """The keys that every release has written, and that are not there. A record of scores alone needs none."""
    if manifest.keys().isdisjoint({"scoring", "revisions", "versions"}):
        return
    for key in [*_KEYS.split(), *(["max_new_tokens"] if manifest.get("finished") else [])]:
        group, _, name = key.rpartition(".")
        if not (isinstance(holder := manifest.get(group) if group else manifest, dict) and name in holder):
            yield key


def read_manifest(path: Path) -> dict[str, Any]:
    """A manifest or a `study.json`; empty if there is none."""
    lost = "its run's folder" if path.name == "manifest.json" else "it"
    remedy = f"Copy it again, or delete {lost} and repeat `alcie run`"
    try:
        record = read_json(path, remedy)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    if not (isinstance(record, dict) and isinstance(record.get("format"), int)):
        raise Damaged(
            path, "It has no format, so it may not be ALCIE's. Copy it again, or name another folder"
        )
    check_format(record["format"], path)
    if path.name == "manifest.json" and (lacking := next(_lacking(record), None)):
        raise Damaged(path, f"It has no '{lacking}'. {remedy}")
    try:
        return migrate(record)
    except (AttributeError, KeyError, TypeError) as error:
        raise Damaged(path, remedy) from error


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


@lru_cache(maxsize=4096)
def _scores_of(folder: Path, *versions: object) -> pd.DataFrame | None:
    """A finished run's rows. Each run of a study collects all, so they are read again only for new `versions`."""
    if not (manifest := read_manifest(folder / "manifest.json")).get("finished"):
        return None
    check_scores(folder, manifest)
    if not (folder / "scores.csv").is_file():
        return None
    return read_csv(folder / "scores.csv").assign(**{key: manifest[key] for key in RUN})[SCORES]


def collect_scores(out: Path) -> None:
    """Write `OUT/scores.csv` from the runs' own files."""
    with locked(out):
        tables = []
        for folder in sorted(path.parent for path in out.glob("runs/*/scoring.json")):
            versions = []
            for name in ("manifest.json", *SCORED):
                with suppress(FileNotFoundError):
                    found = (folder / name).stat()
                    versions.append((found.st_ino, found.st_size, found.st_ctime_ns))
            try:
                if (table := _scores_of(folder, *versions)) is not None:
                    tables.append(table)
            except Damaged as error:
                log.warning("%s. Its scores are left out of %s", error, out / "scores.csv")
        scores = pd.concat(tables) if tables else pd.DataFrame(columns=SCORES)
        drop_orderless(out / "scores.csv", scores)
        with keeping_edits(out, "scores.csv"):
            write_csv(out / "scores.csv", scores)
