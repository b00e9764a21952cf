"""Running a study."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from alcie.base.errors import AlcieError
from alcie.base.layout import FIRST_PHASES, run_name
from alcie.base.logs import log_to_stderr
from alcie.config.loading import sweep_studies, widen
from alcie.config.runs import Choice
from alcie.config.schema import Parameters
from alcie.metrics.captions import Scorer
from alcie.models.hub import locate
from alcie.runner.jobs import Job, start_run
from alcie.runner.planning import (
    Plan,
    as_begun,
    copy_finished,
    first_phases_first,
    in_each_order,
    merge_duplicates,
    open_study,
    plan_runs,
    refuse_foreign_files,
    study_data,
)

if TYPE_CHECKING:
    from alcie.training.run import Run

Announce = Callable[[Parameters, list[Job]], None]
"""Hears of the jobs just before they are launched."""


def plan_sweeps(parameters: Parameters, main: Plan | None = None, redo: bool = False) -> list[Plan]:
    """A study for each value of each sweep."""
    plans = [main] if main else []
    for own in sweep_studies(parameters):
        plans.append(plan_runs(own, Choice(), redo, plans, parameters.out))
    return plans[1:] if main else plans


def _launcher(parameters: Parameters, detach: bool) -> Callable[[list[Job]], list[str | None]]:
    """What takes jobs to each one's failure, or None. Refuses a machine that cannot launch them."""
    if parameters.launcher.kind == "slurm":
        from alcie.runner.slurm import require_sbatch, run_on_slurm

        require_sbatch()
        return partial(run_on_slurm, out=parameters.out, detach=detach)
    from alcie.runner.local import run_locally, this_machine, warn_of_cpu

    log_to_stderr()
    warn_of_cpu(parameters, shares := this_machine(parameters.launcher, parameters.device))
    return partial(run_locally, shares=shares)


def carry_out(
    parameters: Parameters, plans: list[Plan], detach: bool = False, announce: Announce | None = None
) -> None:
    """Train and score what is left of a study and its sweeps. A run that fails leaves the others going."""
    if detach and parameters.launcher.kind != "slurm":
        raise AlcieError("--detach needs launcher.kind: slurm")
    # What would stop the launch must show before anything is written, or cleared to be redone.
    begun = [plan for plan in plans if plan.jobs and (plan.redo or plan.left())]
    launch = _launcher(parameters, detach) if begun else None
    log_to_stderr()
    for job in (job for plan in begun for job in plan.jobs):
        job.fetch()
    for plan in plans:
        open_study(plan)
    copy_finished(plans, parameters.out)
    jobs = first_phases_first(merge_duplicates([job for plan in plans for job in plan.left()]))
    if announce:
        announce(parameters, jobs)
    results = launch(jobs) if launch and jobs else []
    for plan in plans:
        with suppress(OSError):  # It stays for as long as some run still needs it.
            (plan.parameters.out / FIRST_PHASES).rmdir()
    failures = [
        f"{run_name(job.folder, parameters.out)}: {result}"
        for job, result in zip(jobs, results, strict=False)
        if result
    ]
    if failures:
        separator = "\n  " if len(failures) > 1 else " "
        raise AlcieError(
            separator.join([f"{len(failures)} run{'s' * (len(failures) > 1)} failed:", *failures])
        )


def plan_whole(parameters: Parameters, choice: Choice, redo: bool) -> list[Plan]:
    """A study and, unless only some of its runs are chosen, its sweeps."""
    main = plan_runs(parameters, choice, redo)
    return [main, *plan_sweeps(parameters, main, redo)] if choice == Choice() else [main]


def run_whole(
    parameters: Parameters,
    choice: Choice | None = None,
    redo: bool = False,
    detach: bool = False,
    announce: Announce | None = None,
) -> None:
    """What `alcie run` does."""
    if parameters.published:
        run(parameters)
    else:
        carry_out(parameters, plan_whole(parameters, choice or Choice(), redo), detach, announce)


def run(
    parameters: Parameters,
    *,
    models: Collection[str] | None = None,
    strategies: Collection[str] | None = None,
    seeds: Collection[int] | None = None,
    redo: bool = False,
) -> Path:
    """Train and score a study's runs, each from wherever it stands, and return the study's folder.

    `models`, `strategies` (labels) and `seeds` choose some of its runs, as the command's options do: a strategy or
    seed that the parameters do not list is added, and such a model is refused.
    """
    if parameters.published:
        from alcie.results.published import write_published

        refuse_foreign_files(parameters.out)
        write_published(parameters.out)
    else:
        parameters, choice = widen(parameters, models, strategies, seeds)
        carry_out(parameters, [plan_runs(parameters, choice, redo)])
    return parameters.out


def start(
    parameters: Parameters, model: str | None = None, strategy: str | None = None, seed: int | None = None
) -> "Run":
    """One run before any training, for a loop of your own: see notebooks/00_method.ipynb. It writes no folder.

    `model`, `strategy` and `seed` default to the first that the parameters list, and it takes their first order.
    """
    if parameters.published:
        raise AlcieError("The published profile has no model to start")
    parameters, choice = widen(parameters, model, strategy, seed)
    log_to_stderr()
    parameters, planned = as_begun(parameters)
    dataset = in_each_order(study_data(parameters), parameters)[1]
    run = start_run(parameters, next(filter(choice.holds, planned)), dataset)
    run.samples.check_captions(np.arange(len(run.dataset.table)))
    run.samples.prepare(texts=False)
    return run


def run_sweeps(parameters: Parameters) -> None:
    """Train and score the studies that `sweeps` declares, under `OUT/sweeps/`."""
    if not parameters.published:
        carry_out(parameters, plan_sweeps(parameters))


def fetch(parameters: Parameters) -> list[str]:
    """Download every model and corpus that a study needs, and name them. The data is not read."""
    names = []
    for study in [] if parameters.published else [parameters, *sweep_studies(parameters)]:
        as_begun(study, parameters.out)
        for parts in [
            *(model.downloads() for model in study.models.chosen().values()),
            study.embedder.downloads(),
        ]:
            for name, weights in parts:
                locate(name, weights)
                names.append(name)
        names += Scorer(study.metrics, study.bertscore, clipscore=study.clipscore).check()
    return list(dict.fromkeys(names))
