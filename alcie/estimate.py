"""A dry run: what is done, what is left, and what that would cost."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from alcie.config import Parameters
from alcie.experiment import plan_whole
from alcie.jobs import Job
from alcie.recipes import Choice
from alcie.runs import is_finished, run_name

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
    from alcie.learner import Learner
    from alcie.models.devices import choose_device
    from alcie.models.losses import token_losses
    from alcie.models.weights import trained_weights

    device = choose_device(
        "auto" if job.parameters.device == "cuda" else job.parameters.device, job.recipe.training.precision
    )
    learner = Learner(job.recipe, job.dataset, device, cache=None)
    rows = learner.rows(job.dataset.domains[:1], "train")[: job.recipe.training.batch_size]
    learner.captioner.meet([learner.tokens[row] for row in rows])
    encoding, features = _seconds(lambda: learner.features[rows], device.wait), learner.features[rows]
    learner.features = _Fixed(features)  # type: ignore[assignment]
    captioning = _seconds(lambda: learner.caption(rows), device.wait)
    learner.captioner.train()
    training = _seconds(lambda: token_losses(learner.predict(rows)).mean().backward(), device.wait)
    weights = sum(tensor.nbytes for tensor in trained_weights(learner.captioner).values())
    return Pace(
        encoding / len(rows), training / len(rows), captioning / len(rows), features[0].nbytes, weights
    )


@dataclass(frozen=True)
class _Fixed:
    features: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.features


def run_seconds(job: Job, pace: Pace) -> float:
    """Training and captioning for a whole run."""
    recipe, dataset, count = job.recipe, job.dataset, len(job.dataset.domains)
    splits = ("test", "validation") if recipe.evaluation.validation else ("test",)
    held_out = [sum(len(dataset.rows(domain, split)) for split in splits) for domain in dataset.domains]
    phases = 1 if recipe.selection == "joint" else count
    captioned = sum(size * min(phases, count - number) for number, size in enumerate(held_out))
    if recipe.evaluation.all_domains:
        captioned = sum(held_out) * (phases + 1)
    trained = recipe.training.epochs * float((dataset.table["split"] == "train").sum())
    if recipe.has_memory:
        replay = recipe.replay
        share = (
            replay.share * (count - 1) / count
            if replay.mode == "pooled"
            else replay.per_domain * (count - 1) / 2 / replay.every
        )
        trained *= 1 + share
    uncached = 0.0 if job.parameters.cache else pace.encoding
    return trained * (pace.training + uncached) + captioned * (pace.captioning + uncached)


def _size(count: float) -> str:
    return tqdm.format_sizeof(count, "B")


def preview(parameters: Parameters, choice: Choice, redo: bool) -> str:
    """The text of `--dry-run`. Nothing is written."""
    from alcie.launch.local import Layout, this_machine, thread_count
    from alcie.launch.slurm import THREADS

    if parameters.published:
        return "The published numbers need no run."
    main, sweeps = plan_whole(parameters, choice, redo)
    jobs = [job for study in (main, *sweeps) for job in study.jobs]
    left = {job.folder for study in (main, *sweeps) for job in (study.jobs if redo else study.left())}
    untrained = [job for job in jobs if redo or not is_finished(job.folder)]
    launcher = parameters.launcher
    if launcher.kind == "slurm":
        shares = Layout(launcher.workers or len(jobs), launcher.threads or THREADS, [])
    else:
        shares = this_machine(launcher, parameters.device)
    with thread_count(shares.threads):
        paces = {
            name: measure_pace(job)
            for name, job in {job.recipe.model_name: job for job in reversed(untrained)}.items()
        }
    seconds = {job.folder: run_seconds(job, paces[job.recipe.model_name]) for job in untrained}

    names = [run_name(job.folder, parameters.out) for job in jobs]
    lines = []
    for name, job in zip(names, jobs, strict=True):
        state = "to score" if job.folder in left else "done"
        if job.folder in seconds:
            state = f"to train, about {tqdm.format_interval(seconds[job.folder])}"
        lines.append(f"{name:<{max(map(len, names))}}  {state}")
    lines.append(f"{len(jobs) - len(left)} done, {len(left)} left")
    if untrained:
        lines += _totals(untrained, paces, list(seconds.values()), min(shares.workers, len(untrained)))
    return "\n".join(lines)


def _totals(jobs: list[Job], paces: dict[str, Pace], seconds: list[float], workers: int) -> list[str]:
    table = jobs[0].dataset.table
    images = len(table) if jobs[0].parameters.cache else 0
    wall = sum(seconds) / len(jobs) * math.ceil(len(jobs) / workers)
    wall += sum(images * pace.encoding for pace in paces.values()) / workers
    weights = [paces[job.recipe.model_name].weight_bytes for job in jobs]
    first_phases = {
        (job.parameters.out, job.recipe.model_name, job.recipe.seed): size
        for job, size in zip(jobs, weights, strict=True)
        if job.siblings
    }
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
