"""What a run cost. Counts of samples are exact everywhere; times are divided only where the ratio holds."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from alcie.base.timing import MACHINES, PARTS
from alcie.results.loading import CELL, RUN, Results, ScoredRun
from alcie.results.tables import SERIES, over_seeds, recorded

COUNTS = ["steps", "samples", "replayed", "trained"]
TRAINING = ["training", "validation", "replay", "method", "entropy", "clustering", "selection"]
"""The parts that a strategy changes and the run itself computes. Embeddings are cached, perhaps by another machine."""
SECONDS = ["training_time", *PARTS, "metrics"]
RATIOS = ["relative", "relative_captioning"]
SAME_PACE = 1.1
"""The same work may take this many times as long in one run as in another, if their times are to be divided."""


def _timings(run: ScoredRun) -> dict[str, float]:
    return dict(run.files.read("timings.json")) if run.files.has("timings.json") else {}


def _machine(run: ScoredRun) -> dict[str, Any]:
    """The one machine that timed all of a run. Empty if there were several, or if it is not named."""
    machines = run.files.read(MACHINES) if run.files.has(MACHINES) else []
    worked = [own for own in machines if own["cpu_seconds"] or not own["processor"]]
    return dict(worked[0]) if len(worked) == 1 and worked[0]["processor"] else {}


def _machine_name(run: ScoredRun) -> str:
    if not (own := _machine(run)):
        return ""
    gpu = "" if own["device"] == "cpu" else f"{own['device']}, "
    return f"{gpu}{own['processor']}, threads: {own['threads']}"


def _busy(run: ScoredRun, parts: Sequence[str]) -> float:
    """CPU seconds, which leave out the wait for a shared core. On a GPU, the clock's seconds."""
    machine, clock = _machine(run), _timings(run)
    seconds = machine["cpu_seconds"] if machine["device"] == "cpu" else clock
    return float(sum(seconds.get(part, 0.0) for part in parts if clock.get(part)))  # Only what is charged.


def time_ratio(run: ScoredRun, other: ScoredRun, parts: Sequence[str] = TRAINING) -> float:
    """One run's time over another's, or NaN where that would measure the machines and not the runs.

    Both must have been timed wholly on one kind of processor and GPU, with as many threads. They must also have
    gone at the same pace, which shows in their validation passes: those are the same work in every strategy.
    """
    if not _machine_name(run) or _machine_name(run) != _machine_name(other):
        return math.nan
    faster, slower = sorted(_busy(own, ["validation"]) for own in (run, other))
    holds = 0 < slower <= SAME_PACE * faster and _busy(other, parts) > 0
    return _busy(run, parts) / _busy(other, parts) if holds else math.nan


def _captions(results: Results) -> dict[Any, float]:
    """How many each run wrote. Joint training writes them once, and the others after every domain."""
    if not (sizes := results.data.get("per_domain")):
        return {}
    cells = results.scores.drop_duplicates([*RUN, "split", *CELL])
    images = [sizes[domain][split] for domain, split in cells[["test_domain", "split"]].to_numpy()]
    return dict(cells.assign(images=images).groupby(RUN)["images"].sum().to_dict())


def costs(results: Results, baseline: Results | None = None) -> pd.DataFrame:
    """A row a run: its `COUNTS` and `captions`, its `SECONDS` by the clock, its `machine`, and its `RATIOS`.

    `trained` adds the new and the replayed samples. A ratio is of the training time, or the time for a caption,
    over that of the same model and seed without memory, in `baseline` or else in the study itself.
    """
    recorded(results, "phases.csv", "the work of training")
    baseline, rows = baseline or results, []
    captions, plain_captions = _captions(results), _captions(baseline)
    others = {tuple(run.key.values()): run for run in baseline.runs}
    for run in results.runs:
        key, plain = tuple(run.key.values()), tuple((run.key | {"strategy": "none"}).values())
        row: dict[str, Any] = run.key | {
            "machine": _machine_name(run),
            "captions": captions.get(key, math.nan),
        }
        if run.files.has("phases.csv"):
            row |= run.files.read("phases.csv")[["steps", "samples", "replayed"]].sum().to_dict()
            row["trained"] = row["samples"] + row["replayed"]
        if clock := _timings(run):
            row |= dict.fromkeys(SECONDS, 0.0) | clock
            row["training_time"] = sum(row[part] for part in [*TRAINING, "embedding"])
        if other := others.get(plain):
            row["relative"] = time_ratio(run, other)
            fewer = plain_captions.get(plain, math.nan) / row["captions"]
            row["relative_captioning"] = fewer * time_ratio(run, other, ["captioning"])
        rows.append(row)
    return pd.DataFrame(rows).reindex(columns=[*RUN, *COUNTS, "captions", *SECONDS, "machine", *RATIOS])


def mean_costs(runs: pd.DataFrame) -> pd.DataFrame:
    """Those over seeds. Seconds are of the `timed_seeds`, and ratios of the `compared_seeds`, where they hold."""
    groups = runs.groupby(SERIES)[[*SECONDS, *RATIOS]]
    seeds = groups.count()[["training_time", "relative"]].set_axis(["timed_seeds", "compared_seeds"], axis=1)
    times = pd.concat([seeds, groups.mean(), groups.std().add_suffix("_sd")], axis=1)
    return over_seeds(runs, SERIES, COUNTS).join(times, on=SERIES)


def time_note(means: pd.DataFrame) -> str:
    """What a reader must know of the ratios in `mean_costs`."""
    if means["relative"].isna().all():
        return "No time is compared: no run is known to share its machine and load with a run without memory."
    if (means["compared_seeds"] < means["seeds"]).any():
        return "Times are compared only on the seeds whose run shared its machine and load with the one without memory."
    return ""
