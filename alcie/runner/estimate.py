"""A dry run: what is done, what is left, and what that would cost."""

import heapq
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from tqdm import tqdm

from alcie.config.runs import Choice
from alcie.config.schema import Parameters
from alcie.errors import AlcieError
from alcie.runner.jobs import Job
from alcie.runner.planning import finished_duplicates, merge_duplicates
from alcie.runner.study import plan_whole
from alcie.store.folders import CHECKPOINT, is_finished, run_name
from alcie.training.schedule import step_count

_CHECKPOINT_COPIES = 8
"""Weights, the best epoch's and AdamW's two moments; twice while the file is being replaced."""


@dataclass(frozen=True)
class Pace:
    """A model's seconds for each image, and its bytes."""

    encoding: float
    training: float
    captioning: float
    feature_bytes: int
    weight_bytes: int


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
    from alcie.models.weights import trained_weights
    from alcie.training.run import Run

    device = choose_device(
        "auto" if job.parameters.device == "cuda" else job.parameters.device, job.settings.training.precision
    )
    run = Run(job.settings, job.dataset, device)
    rows = run.samples.rows(run.domains[:1], "train")[: job.settings.training.batch_size]
    run.extend_vocabulary(run.domains[:1])
    encoding, inputs = _seconds(lambda: run.samples.inputs(rows), device.wait), run.samples.inputs(rows)
    cached = run.samples.features[rows[:1]].nbytes if run.samples.features else 0
    run.samples.inputs = lambda rows: inputs  # type: ignore[method-assign]
    captioning = _seconds(lambda: run.generate(inputs), device.wait)
    run.captioner.train()
    training = _seconds(lambda: run.loss(rows).backward(), device.wait)
    weights = sum(tensor.nbytes for tensor in trained_weights(run.captioner).values())
    return Pace(encoding / len(rows), training / len(rows), captioning / len(rows), cached, weights)


class Work(NamedTuple):
    """Samples to train on, replayed ones included, and images to caption."""

    trained: float
    captioned: int


def _phases(job: Job) -> list[tuple[int, Work]]:
    """Each phase's optimiser steps and work."""
    settings, dataset, training, replay = (
        job.settings,
        job.dataset,
        job.settings.training,
        job.settings.replay,
    )
    splits = ("test", "validation") if settings.evaluation.validation else ("test",)
    held_out = [sum(len(dataset.rows(domain, split)) for split in splits) for domain in dataset.domains]
    sizes = [len(dataset.rows(domain, "train")) for domain in dataset.domains]
    if settings.selection == "joint":
        sizes, held_out = [sum(sizes)], [sum(held_out)]
    phases = []
    for earlier, size in enumerate(sizes):
        share = 0.0
        if settings.has_memory and earlier:
            every = math.ceil(replay.every / training.batch_size) * training.batch_size  # Whole batches.
            share = replay.share if replay.mode == "pooled" else replay.per_domain * earlier / every
        captioned = sum(held_out[: earlier + 1])
        if settings.evaluation.all_domains:
            captioned = sum(held_out) * (1 if earlier else 2)
        phases.append((step_count(size, training), Work(training.epochs * size * (1 + share), captioned)))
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


def _run_seconds(job: Job, work: Work, pace: Pace) -> float:
    uncached = 0.0 if job.parameters.cache and pace.feature_bytes else pace.encoding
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
        job.folder: _run_seconds(job, work, paces[job.settings.model_name])
        for job, work in zip(untrained, work_left(untrained, redo), strict=True)
    }

    names = [run_name(job.folder, parameters.out) for job in jobs]
    lines = []
    for name, job in zip(names, jobs, strict=True):
        state = "to score" if job.folder in left else "done"
        if job.folder in seconds:
            state = f"to train, about {tqdm.format_interval(seconds[job.folder])}"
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
    results = (
        sum(weights)
        + sum(first_phases.values())
        + _CHECKPOINT_COPIES * max(weights) * workers
        + table["bytes"].sum()
    )
    cache = sum(images * pace.feature_bytes for pace in paces.values())
    return [
        f"Time: about {tqdm.format_interval(wall)} before scoring, {workers} at a time, "
        "judged from one batch on this machine",
        f"Peak disk: about {_size(results)} of results, and {_size(cache)} of features if none are cached yet",
    ]
