"""Running a study."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from alcie.base.logs import log_to_stderr
from alcie.config.loading import sweep_studies
from alcie.config.runs import Choice
from alcie.config.schema import Parameters
from alcie.errors import AlcieError
from alcie.metrics.captions import BERTSCORES, Scorer
from alcie.models.hub import locate
from alcie.runner.jobs import FIRST_PHASES, Job
from alcie.runner.planning import (
    Study,
    copy_finished,
    first_phases_first,
    merge_duplicates,
    open_study,
    plan_study,
)
from alcie.store.folders import run_name

JUST_RUN = "ALCIE_JUST_RUN"
"""`reproduce` names its folder here, so that each notebook does not open every image again to find nothing left."""


def _settled(parameters: Parameters) -> bool:
    return os.environ.get(JUST_RUN) == str(parameters.out.resolve())


def plan_sweeps(parameters: Parameters, main: Study | None = None, redo: bool = False) -> list[Study]:
    """A study for each value of each sweep."""
    studies: list[Study] = []
    for own in sweep_studies(parameters):
        same = (
            study.dataset for study in filter(None, [main, *studies]) if study.parameters.data == own.data
        )
        studies.append(plan_study(own, Choice(), redo, next(same, None)))
    return studies


def _launcher(parameters: Parameters, detach: bool) -> Callable[[list[Job]], list[str | None]]:
    """What takes jobs to each one's failure, or None. Refuses a machine that cannot launch them."""
    if parameters.launcher.kind == "slurm":
        from alcie.runner.slurm import require_sbatch, run_on_slurm

        require_sbatch()
        return partial(run_on_slurm, out=parameters.out, detach=detach)
    from alcie.runner.local import run_locally, this_machine

    return partial(run_locally, shares=this_machine(parameters.launcher, parameters.device))


def carry_out(parameters: Parameters, studies: list[Study], detach: bool = False) -> None:
    """Train and score what is left of a study and its sweeps. A run that fails leaves the others going."""
    if detach and parameters.launcher.kind != "slurm":
        raise AlcieError("--detach needs launcher.kind: slurm")
    # What would stop the launch must show before anything is written, or cleared to be redone.
    launch = _launcher(parameters, detach) if any(study.redo or study.left() for study in studies) else None
    log_to_stderr()
    for study in studies:
        open_study(study)
    copy_finished(studies, parameters.out)
    jobs = first_phases_first(merge_duplicates([job for study in studies for job in study.left()]))
    results = launch(jobs) if launch and jobs else []
    for study in studies:
        with suppress(OSError):  # It stays for as long as some run still needs it.
            (study.parameters.out / FIRST_PHASES).rmdir()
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


def plan_whole(parameters: Parameters, choice: Choice, redo: bool) -> list[Study]:
    """A study and, unless only some of its runs are chosen, its sweeps."""
    main = plan_study(parameters, choice, redo)
    return [main, *plan_sweeps(parameters, main, redo)] if choice == Choice() else [main]


def run_whole(
    parameters: Parameters, choice: Choice | None = None, redo: bool = False, detach: bool = False
) -> None:
    """What `alcie run` does."""
    if parameters.published:
        run(parameters)
    else:
        carry_out(parameters, plan_whole(parameters, choice or Choice(), redo), detach)


def run(
    parameters: Parameters,
    *,
    models: Collection[str] | None = None,
    strategies: Collection[str] | None = None,
    seeds: Collection[int] | None = None,
    redo: bool = False,
) -> Path:
    """Train and score a study's runs, each from wherever it stands, and return the study's folder.

    `models`, `strategies` (labels) and `seeds` choose among the runs that the parameters list.
    """
    if parameters.published:
        from alcie.report.published import write_published

        write_published(parameters.out)
    elif redo or not _settled(parameters):
        carry_out(parameters, [plan_study(parameters, Choice(models, strategies, seeds), redo)])
    return parameters.out


def run_sweeps(parameters: Parameters) -> None:
    """Train and score the studies that `sweeps` declares, under `OUT/sweeps/`."""
    if not parameters.published and not _settled(parameters):
        carry_out(parameters, plan_sweeps(parameters))


def fetch(parameters: Parameters) -> list[str]:
    """Download every model and corpus that a study needs, and name them. The data is not read."""
    names = []
    for study in [] if parameters.published else [parameters, *sweep_studies(parameters)]:
        for settings in [*study.models.chosen().values(), study.embedder]:
            for name, weights in settings.downloads():
                locate(name, weights)
                names.append(name)
        Scorer(study.metrics, study.bertscore).check()
        names += ["WordNet"] * ("meteor" in study.metrics)
        names += [study.bertscore.model] * any(metric in BERTSCORES for metric in study.metrics)
    return list(dict.fromkeys(names))
