"""The names in a study's folder that both its writers and its readers need. docs/outputs.md describes the files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from alcie.base.errors import AlcieError

FORMAT = 3
"""`results/migration.py` reads what earlier releases wrote."""
UNTRAINED = "(untrained)"
"""The `after_domain` of captions made before any training."""
UNLABELLED = "unlabelled"
"""Within a run, the split of a training image whose caption has not been bought. No file has such a row."""
CHECKPOINT = "checkpoint.safetensors"
FIRST_PHASES = ".first_phases"
LOCK = ".lock"
RUN = ["model", "strategy", "seed", "order"]
"""What tells a study's runs apart."""
SCORES = ["model", "strategy", "seed", "split", "metric", "after_domain", "test_domain", "score", "order"]
"""The columns of a study's scores.csv."""


def check_format(version: int, path: Path) -> None:
    """Refuse a file from a later release."""
    if version > FORMAT:
        raise AlcieError(f"{path} has format {version}, and this ALCIE reads up to {FORMAT}. Upgrade it")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other process works on a run or a study. The lock ends with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        yield


def run_name(folder: Path, out: Path) -> str:
    """A run's name, after that of its sweep if it is in one."""
    return (folder.parents[1].relative_to(out) / folder.name).as_posix()


def shown_name(folder: Path) -> str:
    """The same for a progress line, which has only the run's folder to go by."""
    swept = folder.match("sweeps/*/*/runs/*")
    return run_name(folder, folder.parents[4]) if swept else folder.name
