"""What is done, what is left, and what that would cost: for a dry run, and before long work."""

import gc
import logging
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import loky
import numpy as np
from safetensors import SafetensorError, safe_open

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
from alcie.runner.local import (
    SLURM_THREADS,
    Layout,
    pin_parts,
    this_machine,
    thread_count,
    worker_environment,
)
from alcie.runner.outline import size
from alcie.runner.planning import finished_duplicates, merge_duplicates
from alcie.runner.study import plan_whole
from alcie.training.schedule import round_sizes, step_count

if TYPE_CHECKING:
    from alcie.training.footprint import Pace
    from alcie.training.run import Run

log = logging.getLogger(__name__)
_LONG = 1000
"""Where no run trains on and captions so many images, timing would be a large part of the work."""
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


def _trained(settings: RunSettings, own: int, earlier: int) -> float:
    """The samples of a phase that has its `own`, and replays so many `earlier` domains."""
    training, replay, share = settings.training, settings.replay, 0.0
    if settings.has_memory and earlier:
        every = math.ceil(replay.every / training.batch_size) * training.batch_size  # Whole batches.
        share = replay.share if replay.mode == "pooled" else replay.per_domain * earlier / every
    return training.epochs * own * (1 + share)


def _phases(job: Job) -> list[tuple[int, Work]]:
    """Each phase's optimiser steps and work."""
    settings, dataset, evaluation = job.settings, job.dataset, job.settings.evaluation
    splits = ("test", "validation") if evaluation.validation else ("test",)
    held_out = [sum(len(dataset.rows(domain, split)) for split in splits) for domain in dataset.domains]
    sizes = [[len(dataset.rows(domain, "train"))] for domain in dataset.domains]
    if settings.selection == "joint":
        sizes, held_out = [[own for (own,) in sizes]], [sum(held_out)]
    phases = []
    for earlier, own in enumerate(sizes):
        rounds = round_sizes(own, settings.labelling)
        captioned = sum(held_out if evaluation.all_domains else held_out[: earlier + 1])
        if not evaluation.every_phase and earlier + 1 < len(sizes):
            captioned = 0
        if not earlier and evaluation.before_training:
            captioned += sum(held_out)
        phases.append(
            (step_count(rounds, settings.training), Work(_trained(settings, sum(rounds), earlier), captioned))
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


def _seconds(parameters: Parameters, work: Work, pace: "Pace") -> float:
    uncached = 0.0 if parameters.cache else pace.encoding
    return work.trained * (pace.training + uncached) + work.captioned * (pace.captioning + uncached)


def _stored_bytes(dataset: Dataset, runs: list[RunSettings], captioned: int, copies: bool = True) -> float:
    """The tables of some runs, their held-out images, and those that any of them is likely to keep in its buffer."""
    table = dataset.table
    files, train = (
        table["bytes"].mask(table["image"].str.startswith("drawn:") | (not copies), 0),
        table["split"] == "train",
    )
    shares = [min(1, (own.capacity(table) or math.inf) / train.sum()) for own in runs if own.has_memory]
    images = files[~train].sum() + (1 - math.prod(1 - share for share in shares)) * files[train].sum()
    row = _CAPTION_BYTES + 2 * table["caption"].str.len().mean()
    return float(images + (len(runs) * len(table) + captioned) * row)


def _costs(
    parameters: Parameters, seconds: float, workers: int, results: float, paces: list["Pace"]
) -> list[str]:
    fills = {recipe: fill for pace in paces for recipe, fill in pace.fills.items()}.values()
    filling = sum(fill.images * fill.seconds for fill in fills) / workers
    cache = sum(fill.images * fill.size for fill in fills) if parameters.cache else 0
    weights = max(pace.weight_bytes for pace in paces)
    host = max(pace.host_bytes for pace in paces) + _HOST_COPIES * weights
    of_it = f", of which {duration(filling)} to embed images" if filling else ""
    return [
        f"Time: about {duration(seconds + filling)} before scoring{of_it}, {workers} at a time, judged from a few "
        "samples on this machine",
        f"Disk: about {size(results)} of results, and {size(cache)} more in the cache",
        f"Peak disk: up to {size(_CHECKPOINT_COPIES * weights * workers)} more for the checkpoints of runs in "
        "training, which are then deleted",
        f"Memory: about {size(max(pace.device_bytes for pace in paces))} on the device for a training step, and "
        f"{size(host)} on the host",
    ]


def _paces(jobs: list[Job], threads: int) -> dict[str, "Pace"]:
    """By model. On the CPU if the GPU is elsewhere."""
    from alcie.training.footprint import measure_pace

    paces = {}
    for name, job in {job.settings.model_name: job for job in reversed(jobs)}.items():
        pin_parts(job)
        here = job.parameters.model_copy(
            update={"device": "cpu" if job.parameters.device == "cpu" else "auto"}
        )
        with thread_count(threads):
            rows = job.dataset.rows(job.dataset.domains[0], "train")
            paces[name] = measure_pace(
                start_run(here, replace(job.settings, labelling=None), job.dataset), rows
            )
        gc.collect()  # A run refers to itself, and its model must not stay beside the next.
    return paces


def _totals(
    jobs: list[Job], works: list[Work], by_model: dict[str, "Pace"], workers: int
) -> tuple[list[float], list[str]]:
    """Each job's seconds, and the lines of totals, of which the first is the time."""
    paces, workers = [by_model[job.settings.model_name] for job in jobs], min(workers, len(jobs))
    seconds = list(map(_seconds, (job.parameters for job in jobs), works, paces))
    dataset, captioned = jobs[0].dataset, sum(work.captioned for job in jobs for _, work in _phases(job))
    results = _stored_bytes(
        dataset, [job.settings for job in jobs], captioned, jobs[0].parameters.keep_images
    )
    results += sum(pace.weight_bytes for pace in paces)
    return seconds, _costs(jobs[0].parameters, max(*seconds, sum(seconds) / workers), workers, results, paces)


def _amount(works: list[Work]) -> str:
    trained, captioned = map(sum, zip(*works, strict=True))
    return f"Work: {trained:,.0f} samples to train on, and {captioned:,} images to caption"


def _training_costs(parameters: Parameters, jobs: list[Job], redo: bool) -> tuple[list[float], list[str]]:
    """Each job's seconds, and the lines of totals."""
    launcher, works = parameters.launcher, work_left(jobs, redo)
    if launcher.kind == "slurm":
        shares = Layout(launcher.workers or len(jobs), launcher.threads or SLURM_THREADS, [])
    else:
        shares = this_machine(launcher, parameters.device)
    log.info("Timing a few samples")
    seconds, totals = _totals(jobs, works, _paces(jobs, shares.threads), shares.workers)
    return seconds, [_amount(works), *totals]


def announce(parameters: Parameters, jobs: list[Job]) -> None:
    """Before long work, say how much it is and, if this machine is to do it, how long it will take."""
    with suppress(Exception):  # A run meets the same fault, and records it under its own name.
        jobs = [job for job in jobs if not is_finished(job.folder)]
        if max(map(sum, works := work_left(jobs, redo=False)), default=0) < _LONG:
            return
        log.info("%s", _amount(works))
        if parameters.launcher.kind == "slurm":
            return
        shares = this_machine(parameters.launcher, parameters.device)
        if min(shares.workers, len(jobs)) == 1:
            paces = _paces(jobs, shares.threads)
        else:  # This process only directs the workers, and does without torch.
            with loky.ProcessPoolExecutor(1, env=worker_environment(0, shares)) as worker:
                paces = worker.submit(_paces, jobs, shares.threads).result()
        log.info("%s", _totals(jobs, works, paces, shares.workers)[1][0])


def preview(parameters: Parameters, choice: Choice, redo: bool) -> str:
    """What `alcie run --dry-run` says after its `outline`. Nothing is written."""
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
    run: "Run", parameters: Parameters, lessons: list[np.ndarray], known_domains: int, known_rows: int
) -> list[str]:
    """The cost of `alcie learn`, whose new phases train on the rows in `lessons`. `run` has no cache."""
    from alcie.training.footprint import measure_pace

    settings, table, pace = run.settings, run.dataset.table, measure_pace(run, lessons[0])
    held_out = table["split"].isin(["test", "validation"] if settings.evaluation.validation else ["test"])
    work = Work(
        sum(_trained(settings, len(rows), known_domains + at) for at, rows in enumerate(lessons)),
        int(len(lessons) * held_out.sum() + held_out[known_rows:].sum()),
    )
    inherited = known_domains * int(held_out[:known_rows].sum())  # About so many captions come with the run.
    results = pace.weight_bytes + _stored_bytes(run.dataset, [settings], inherited + work.captioned)
    fills = {recipe: fill._replace(images=len(table) - known_rows) for recipe, fill in pace.fills.items()}
    return _costs(parameters, _seconds(parameters, work, pace), 1, results, [pace._replace(fills=fills)])
