"""A dry run: what is done, what is left, and what that would cost."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from safetensors import SafetensorError, safe_open
from tqdm import tqdm

from alcie.base.bars import duration
from alcie.base.errors import Damaged
from alcie.base.files import parse_json
from alcie.base.layout import CHECKPOINT, run_name
from alcie.config.runs import Choice, RunSettings
from alcie.config.schema import Parameters
from alcie.data import Dataset
from alcie.methods import shares_first_phase
from alcie.results.folders import is_finished
from alcie.results.pilot import outlook
from alcie.runner.jobs import Job, start_run
from alcie.runner.local import SLURM_THREADS, Layout, this_machine, thread_count
from alcie.runner.planning import finished_duplicates, merge_duplicates
from alcie.runner.study import plan_whole
from alcie.training.footprint import Pace, measure_pace
from alcie.training.run import Run
from alcie.training.schedule import step_count

_CHECKPOINT_COPIES = 8
"""Of the trained weights: they, the best epoch's and AdamW's two moments, twice while the file is replaced."""
_HOST_COPIES = 4
"""The same on their way to the file."""
_CAPTION_BYTES = 150
"""What a captioned image adds to the tables, besides its caption and reference."""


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
            state = parse_json(tensors.get_tensor("state").tobytes(), folder / CHECKPOINT)
    except FileNotFoundError:
        return 0, 0, 0
    except SafetensorError as error:
        raise Damaged(folder / CHECKPOINT, "Copy it again, or delete it to train this much again") from error
    return state["phase"], state["step"], len(state["captions"])


def work_left(jobs: list[Job], redo: bool) -> list[Work]:
    """What each job has yet to do. A first phase counts for the first job that needs it."""
    shared: set[Path] = set()
    left = []
    for job in jobs:
        phases = _phases(job)
        phase, step, captions = (0, 0, 0) if redo else _reached(job.folder)
        if (phase, step, captions) == (0, 0, 0) and shares_first_phase(job.settings):
            if job.first_phase in shared:
                phase, captions = 1, phases[0][1].captioned
            elif not redo:
                phase, step, captions = max(map(_reached, job.stored_first_phases()), default=(0, 0, 0))
            shared.add(job.first_phase)
        trained = sum(work.trained for _, work in phases[phase:])
        trained -= sum(work.trained * step / steps for steps, work in phases[phase : phase + 1])
        left.append(Work(trained, sum(work.captioned for _, work in phases) - captions))
    return left


def _seconds(parameters: Parameters, work: Work, pace: Pace) -> float:
    uncached = 0.0 if parameters.cache and pace.feature_bytes else pace.encoding
    return work.trained * (pace.training + uncached) + work.captioned * (pace.captioning + uncached)


def _stored_bytes(dataset: Dataset, runs: list[RunSettings], captioned: int) -> float:
    """The tables of some runs, their held-out images, and those that any of them is likely to keep in its buffer."""
    table = dataset.table
    files, train = table["bytes"].mask(table["image"].str.startswith("drawn:"), 0), table["split"] == "train"
    shares = [min(1, (own.capacity(table) or math.inf) / train.sum()) for own in runs if own.has_memory]
    images = files[~train].sum() + (1 - math.prod(1 - share for share in shares)) * files[train].sum()
    row = _CAPTION_BYTES + 2 * table["caption"].str.len().mean()
    return float(images + (len(runs) * len(table) + captioned) * row)


def _costs(seconds: float, workers: int, results: float, paces: list[Pace], images: int) -> list[str]:
    """`images` are those whose features each model has yet to cache."""
    seconds += images * sum(pace.encoding for pace in paces) / workers
    weights = max(pace.weight_bytes for pace in paces)
    disk, cache, passing, device, host = (
        tqdm.format_sizeof(count, "B")
        for count in (
            results,
            images * sum(pace.feature_bytes for pace in paces),
            _CHECKPOINT_COPIES * weights * workers,
            max(pace.device_bytes for pace in paces),
            psutil.Process().memory_info().rss + _HOST_COPIES * weights,
        )
    )
    return [
        f"Time: about {duration(seconds)} before scoring, {workers} at a time, judged from one batch on this machine",
        f"Disk: about {disk} of results, and {cache} of features if none are cached yet",
        f"Peak disk: up to {passing} more for the checkpoints of runs in training, which are then deleted",
        f"Memory: about {device} on the device for a training step, and {host} on the host",
    ]


def _pace(job: Job) -> Pace:
    """With no cache, so that nothing is written, and on the CPU if the GPU is elsewhere."""
    device = "cpu" if job.parameters.device == "cpu" else "auto"
    run = start_run(
        job.parameters.model_copy(update={"cache": None, "device": device}), job.settings, job.dataset
    )
    return measure_pace(run, job.dataset.rows(job.dataset.domains[0], "train"))


def _training_costs(parameters: Parameters, jobs: list[Job], redo: bool) -> tuple[list[float], list[str]]:
    """Each job's seconds, and the lines of totals."""
    launcher = parameters.launcher
    if launcher.kind == "slurm":
        shares = Layout(launcher.workers or len(jobs), launcher.threads or SLURM_THREADS, [])
    else:
        shares = this_machine(launcher, parameters.device)
    with thread_count(shares.threads):
        firsts = {job.settings.model_name: job for job in reversed(jobs)}
        by_model = {name: _pace(job) for name, job in firsts.items()}
    paces, workers = [by_model[job.settings.model_name] for job in jobs], min(shares.workers, len(jobs))
    seconds = list(map(_seconds, (job.parameters for job in jobs), work_left(jobs, redo), paces))
    dataset, captioned = jobs[0].dataset, sum(work.captioned for job in jobs for _, work in _phases(job))
    results = _stored_bytes(dataset, [job.settings for job in jobs], captioned)
    results += sum(pace.weight_bytes for pace in paces)
    images = len(dataset.table) if parameters.cache else 0
    return seconds, _costs(
        max(*seconds, sum(seconds) / workers), workers, results, [*by_model.values()], images
    )


def preview(parameters: Parameters, choice: Choice, redo: bool) -> str:
    """The text of `alcie run --dry-run`. Nothing is written."""
    if parameters.published:
        return "The published numbers need no run."
    plans, out = plan_whole(parameters, choice, redo), parameters.out
    jobs = [job for plan in plans for job in plan.jobs]
    left = [job for plan in plans for job in (plan.jobs if redo else plan.left())]
    sources = finished_duplicates(plans, out)
    untrained = merge_duplicates(
        [job for job in left if redo or not (is_finished(job.folder) or job.folder in sources)]
    )
    sources |= {twin.folder: job.folder for job in untrained for twin in job.duplicates}
    seconds, totals = _training_costs(parameters, untrained, redo) if untrained else ([], [])

    states = dict.fromkeys((job.folder for job in jobs), "done")
    states |= {job.folder: "to caption anew" if job.decodes_anew else "to score" for job in left}
    states |= {folder: f"to take from {run_name(source, out)}" for folder, source in sources.items()}
    states |= {
        job.folder: f"to train, about {duration(own)}" for job, own in zip(untrained, seconds, strict=True)
    }
    width = max((len(run_name(folder, out)) for folder in states), default=0)
    lines = [f"{run_name(folder, out):<{width}}  {state}" for folder, state in states.items()]
    return "\n".join(
        [*lines, f"{len(jobs) - len(left)} done, {len(left)} left", *totals, *outlook(parameters)]
    )


def learning_costs(
    run: Run, parameters: Parameters, lessons: list[np.ndarray], known_domains: int, known_rows: int
) -> list[str]:
    """The cost of `alcie learn`, whose new phases train on the rows in `lessons`. `run` has no cache."""
    settings, table, pace = run.settings, run.dataset.table, measure_pace(run, lessons[0])
    held_out = table["split"].isin(["test", "validation"] if settings.evaluation.validation else ["test"])
    work = Work(
        sum(_trained(settings, len(rows), known_domains + at) for at, rows in enumerate(lessons)),
        int(len(lessons) * held_out.sum() + held_out[known_rows:].sum()),
    )
    inherited = known_domains * int(held_out[:known_rows].sum())  # About so many captions come with the run.
    results = pace.weight_bytes + _stored_bytes(run.dataset, [settings], inherited + work.captioned)
    images = len(table) - known_rows if parameters.cache else 0
    return _costs(_seconds(parameters, work, pace), 1, results, [pace], images)
