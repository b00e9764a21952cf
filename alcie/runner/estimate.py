"""A dry run: what is done, what is left, and what that would cost."""

import heapq
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import psutil
from safetensors import SafetensorError, safe_open
from tqdm import tqdm

from alcie.base.bars import duration
from alcie.base.errors import AlcieError
from alcie.config.runs import Choice, RunSettings
from alcie.config.schema import Parameters
from alcie.data import Dataset
from alcie.results.folders import CHECKPOINT, is_finished, run_name
from alcie.runner.jobs import Job
from alcie.runner.planning import finished_duplicates, merge_duplicates
from alcie.runner.study import plan_whole
from alcie.training.schedule import step_count

if TYPE_CHECKING:
    from alcie.catalogue.teaching import Teaching
    from alcie.training.run import Run

_CHECKPOINT_COPIES = 2, 8
"""Of the weights, while a checkpoint is being replaced: between phases, and with the best epoch's and AdamW's too."""
_HOST_COPIES = 4
"""Of the trained weights: the best epoch's, and on the way to a checkpoint they and AdamW's two moments."""
_CAPTION_BYTES = 150
"""What a captioned image adds to the tables, besides its caption and reference."""


@dataclass(frozen=True)
class Pace:
    """A model's seconds for each image, and its bytes."""

    encoding: float
    training: float
    captioning: float
    feature_bytes: int
    weight_bytes: int
    device_bytes: int


def _seconds(work: Callable[[], Any], wait: Callable[[], None]) -> float:
    work()  # The first call pays for set-up.
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def measure_pace(job: Job) -> Pace:
    """Time one batch of each kind of work, with the real model on this machine."""
    from alcie.models.devices import choose_device
    from alcie.training.run import Run

    device = choose_device(
        "auto" if job.parameters.device == "cuda" else job.parameters.device, job.settings.training.precision
    )
    run = Run(job.settings, job.dataset, device)
    return _pace(run, run.domains[0])


def _pace(run: "Run", domain: str) -> Pace:
    from alcie.models.weights import trained_weights
    from alcie.training.footprint import step_bytes

    rows, device = run.samples.rows([domain], "train")[: run.settings.training.batch_size], run.device
    run.extend_vocabulary([domain])
    encoding, inputs = _seconds(lambda: run.samples.inputs(rows), device.wait), run.samples.inputs(rows)
    cached = run.samples.features[rows[:1]].nbytes if run.samples.features else 0
    run.samples.inputs = lambda rows: inputs  # type: ignore[method-assign]
    captioning = _seconds(lambda: run.generate(inputs), device.wait)
    run.captioner.train()
    training = _seconds(lambda: run.loss(rows).backward(), device.wait)
    weights = sum(tensor.nbytes for tensor in trained_weights(run.captioner, copy=False).values())
    return Pace(
        encoding / len(rows),
        training / len(rows),
        captioning / len(rows),
        cached,
        weights,
        step_bytes(run, rows),
    )


class Work(NamedTuple):
    """Samples to train on, replayed ones included, and images to caption."""

    trained: float
    captioned: int


def _trained(settings: RunSettings, size: int, earlier: int) -> float:
    """The samples of a phase that has `size` of its own, and replays so many `earlier` domains."""
    training, replay, share = settings.training, settings.replay, 0.0
    if settings.has_memory and earlier:
        every = math.ceil(replay.every / training.batch_size) * training.batch_size  # Whole batches.
        share = replay.share if replay.mode == "pooled" else replay.per_domain * earlier / every
    return training.epochs * size * (1 + share)


def _phases(job: Job) -> list[tuple[int, Work]]:
    """Each phase's optimiser steps and work."""
    settings, dataset, evaluation = job.settings, job.dataset, job.settings.evaluation
    splits = ("test", "validation") if evaluation.validation else ("test",)
    held_out = [sum(len(dataset.rows(domain, split)) for split in splits) for domain in dataset.domains]
    sizes = [len(dataset.rows(domain, "train")) for domain in dataset.domains]
    if settings.selection == "joint":
        sizes, held_out = [sum(sizes)], [sum(held_out)]
    phases = []
    for earlier, size in enumerate(sizes):
        captioned = sum(held_out if evaluation.all_domains else held_out[: earlier + 1])
        if not earlier and evaluation.before_training:
            captioned += sum(held_out)
        phases.append(
            (step_count(size, settings.training), Work(_trained(settings, size, earlier), captioned))
        )
    return phases


def _reached(folder: Path) -> tuple[int, int, int]:
    """The phases, the steps of the next, and the captions that a folder's checkpoint holds."""
    try:
        with safe_open(folder / CHECKPOINT, "numpy") as tensors:
            state = json.loads(tensors.get_tensor("state").tobytes())
    except FileNotFoundError:
        return 0, 0, 0
    except SafetensorError as error:
        raise AlcieError(f"{folder / CHECKPOINT} is damaged: {error}") from error
    return state["phase"], state["step"], len(state["captions"])


def work_left(jobs: list[Job], redo: bool) -> list[Work]:
    """What each job has yet to do. A first phase counts for the first job that needs it."""
    shared: set[Path] = set()
    left = []
    for job in jobs:
        phases = _phases(job)
        phase, step, captions = (0, 0, 0) if redo else _reached(job.folder)
        if (phase, step, captions) == (0, 0, 0) and job.settings.shares_first_phase:
            if job.first_phase in shared:
                phase, captions = 1, phases[0][1].captioned
            elif not redo:
                phase, step, captions = max(map(_reached, job.stored_first_phases()), default=(0, 0, 0))
            shared.add(job.first_phase)
        trained = sum(work.trained for _, work in phases[phase:])
        trained -= sum(work.trained * step / steps for steps, work in phases[phase : phase + 1])
        left.append(Work(trained, sum(work.captioned for _, work in phases) - captions))
    return left


def _run_seconds(parameters: Parameters, work: Work, pace: Pace) -> float:
    uncached = 0.0 if parameters.cache and pace.feature_bytes else pace.encoding
    return work.trained * (pace.training + uncached) + work.captioned * (pace.captioning + uncached)


def _size(count: float) -> str:
    return tqdm.format_sizeof(count, "B")


def preview(parameters: Parameters, choice: Choice, redo: bool) -> str:
    """The text of `--dry-run`. Nothing is written."""
    from alcie.report.pilot import outlook
    from alcie.runner.local import Layout, this_machine, thread_count
    from alcie.runner.slurm import THREADS

    if parameters.published:
        return "The published numbers need no run."
    plans = plan_whole(parameters, choice, redo)
    jobs = [job for plan in plans for job in plan.jobs]
    left = {job.folder for plan in plans for job in (plan.jobs if redo else plan.left())}
    sources = finished_duplicates(plans, parameters.out)
    untrained = merge_duplicates(
        [job for job in jobs if redo or not (is_finished(job.folder) or job.folder in sources)]
    )
    sources |= {twin.folder: job.folder for job in untrained for twin in job.duplicates}
    launcher = parameters.launcher
    if launcher.kind == "slurm":
        shares = Layout(launcher.workers or len(jobs), launcher.threads or THREADS, [])
    else:
        shares = this_machine(launcher, parameters.device)
    with thread_count(shares.threads):
        paces = {
            name: measure_pace(job)
            for name, job in {job.settings.model_name: job for job in reversed(untrained)}.items()
        }
    seconds = {
        job.folder: _run_seconds(job.parameters, work, paces[job.settings.model_name])
        for job, work in zip(untrained, work_left(untrained, redo), strict=True)
    }

    names = [run_name(job.folder, parameters.out) for job in jobs]
    lines = []
    for name, job in zip(names, jobs, strict=True):
        state = "to score" if job.folder in left else "done"
        if job.folder in seconds:
            state = f"to train, about {duration(seconds[job.folder])}"
        elif job.decodes_anew:
            state = "to caption anew"
        elif job.folder in sources:
            state = f"to take from {run_name(sources[job.folder], parameters.out)}"
        lines.append(f"{name:<{max(map(len, names))}}  {state}")
    lines.append(f"{len(jobs) - len(left)} done, {len(left)} left")
    if untrained:
        lines += _totals(untrained, paces, list(seconds.values()), min(shares.workers, len(untrained)))
    return "\n".join([*lines, *outlook(parameters)])


def _totals(jobs: list[Job], paces: dict[str, Pace], seconds: list[float], workers: int) -> list[str]:
    table = jobs[0].dataset.table
    images = len(table) if jobs[0].parameters.cache else 0
    busy = [0.0] * workers
    for own in seconds:  # Each job goes to the worker that is free first.
        heapq.heapreplace(busy, busy[0] + own)
    wall = max(busy)
    wall += sum(images * pace.encoding for pace in paces.values()) / workers
    weights = [paces[job.settings.model_name].weight_bytes for job in jobs]
    first_phases = {job.first_phase: size for job, size in zip(jobs, weights, strict=True) if job.siblings}
    results = _held_bytes(jobs[0].dataset, [job.settings for job in jobs]) + sum(
        size + _table_bytes(job.dataset, sum(work.captioned for _, work in _phases(job)))
        for job, size in zip(jobs, weights, strict=True)
    )
    longest = max(own / len(_phases(job)) for job, own in zip(jobs, seconds, strict=True))
    passing = (
        sum(first_phases.values()) + _checkpoint_bytes(jobs[0].parameters, longest, max(weights)) * workers
    )
    cache = sum(images * pace.feature_bytes for pace in paces.values())
    device, host = max(pace.device_bytes for pace in paces.values()), psutil.Process().memory_info().rss
    host += _HOST_COPIES * max(weights)
    memory = f"Memory: about {_size(device)} on the device for a training step, and {_size(host)} on the host"
    return [*_costs(wall, workers, results, passing, cache), memory]


def _held_bytes(dataset: Dataset, runs: list[RunSettings]) -> float:
    """The held-out images, and those that any of the runs is likely to store."""
    files = dataset.table[~dataset.table["image"].str.startswith("drawn:")]
    train, count = files["split"] == "train", (dataset.table["split"] == "train").sum()
    shares = [min(1, (own.capacity(dataset) or count) / count) for own in runs if own.has_memory]
    stored = 1 - math.prod(1 - share for share in shares)
    return float(files["bytes"][~train].sum() + stored * files["bytes"][train].sum())


def _table_bytes(dataset: Dataset, captioned: int) -> float:
    return float(
        (len(dataset.table) + captioned) * (_CAPTION_BYTES + 2 * dataset.table["caption"].str.len().mean())
    )


def _checkpoint_bytes(parameters: Parameters, phase_seconds: float, weight_bytes: int) -> int:
    """A phase that ends before a checkpoint is due never saves its optimiser."""
    return _CHECKPOINT_COPIES[phase_seconds > parameters.checkpoint_seconds] * weight_bytes


def _costs(seconds: float, workers: int, results: float, passing: float, cache: float) -> list[str]:
    return [
        f"Time: about {duration(seconds)} before scoring, {workers} at a time, judged from one batch on this machine",
        f"Disk: about {_size(results)} of results, and {_size(cache)} of features if none are cached yet",
        f"Peak disk: {_size(passing)} more while training, for checkpoints that are then deleted",
    ]


def preview_teaching(teaching: "Teaching", run: "Run") -> list[str]:
    """The cost of `alcie learn`. `run` has no cache, so that nothing is written."""
    settings, dataset, known = teaching.settings, teaching.dataset, len(teaching.stored["data"]["domains"])
    names, table = run.domains[known:], dataset.table
    sizes = [len(run.samples.rows([name], "train")) for name in names]
    held_out = table["split"].isin(["test", "validation"] if settings.evaluation.validation else ["test"])
    captioned = int(len(names) * held_out.sum() + held_out[teaching.known :].sum())
    trained = sum(_trained(settings, size, known + at) for at, size in enumerate(sizes))
    pace, new = _pace(run, names[0]), len(table) - teaching.known if teaching.parameters.cache else 0
    seconds = _run_seconds(teaching.parameters, Work(trained, captioned), pace)
    results = pace.weight_bytes + _held_bytes(dataset, [settings]) + _table_bytes(dataset, captioned)
    results += sum(path.stat().st_size for path in teaching.run.glob("*.csv"))
    passing = _checkpoint_bytes(teaching.parameters, seconds / len(names), pace.weight_bytes)
    return _costs(seconds + new * pace.encoding, 1, results, passing, new * pace.feature_bytes)
