"""Which runs of a study are finished, running, failed or waiting."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from alcie.base.bars import time_left
from alcie.base.errors import AlcieError
from alcie.base.files import read_json
from alcie.base.layout import CHECKPOINT, run_name
from alcie.results.folders import damage, is_finished, is_running, read_manifest


def run_status(folder: Path) -> tuple[str, str]:
    """A run's state, and a few words on it."""
    if problem := damage(folder):
        return "failed", str(problem)
    if is_running(folder):
        with suppress(FileNotFoundError, ValueError):
            progress = read_json(folder / "progress.json")
            estimate = time_left(progress["seconds_left"])
            return "running", f"{progress['domain']}, {progress['done']:.0%}{estimate}"
        return "running", "scoring" if is_finished(folder) else "preparing"
    if (folder / "error.txt").is_file():
        return "failed", (folder / "error.txt").read_text(encoding="utf-8").partition("\n")[0]
    if is_finished(folder):
        return ("finished", "") if (folder / "scoring.json").is_file() else ("waiting", "trained, not scored")
    return "waiting", "resumes from its checkpoint" if (folder / CHECKPOINT).is_file() else ""


def _run_folders(out: Path) -> Iterator[Path]:
    for study in [out, *sorted(path.parent for path in out.glob("sweeps/*/*/study.json"))]:
        planned = [study / "runs" / name for name in read_manifest(study / "study.json").get("runs", [])]
        yield from sorted({*planned, *(path.parent for path in study.glob("runs/*/manifest.json"))})


def status(out: Path) -> str:
    """A line for each run of a study and its sweeps, or for one run, and the totals."""
    if read_manifest(out / "study.json"):
        rows = [(run_name(folder, out), *run_status(folder)) for folder in _run_folders(out)]
    elif (out / "manifest.json").is_file() or is_running(out):
        rows = [(out.resolve().name, *run_status(out))]
    else:
        raise AlcieError(f"{out} is not a study's folder, nor a run's: it has no study.json or manifest.json")
    width = max((len(name) for name, _, _ in rows), default=0)
    counts = Counter(state for _, state, _ in rows)
    totals = ", ".join(f"{counts[state]} {state}" for state in ("finished", "running", "failed", "waiting"))
    return "\n".join(
        [*(f"{name:<{width}}  {state:<8}  {note}".rstrip() for name, state, note in rows), totals]
    )
