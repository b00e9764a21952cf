"""Jobs as a Slurm array, through submitit."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import submitit
from submitit.core.utils import FailedJobError, UncompletedJobError

from alcie.base.errors import AlcieError
from alcie.base.logs import log_to_stderr
from alcie.config.schema import Parameters
from alcie.runner.jobs import Job
from alcie.runner.local import SLURM_THREADS, pin_parts, thread_count, wants_gpu

log = logging.getLogger(__name__)
_REQUEUES = 1000
_WARNING_SECONDS = 120


@dataclass(frozen=True)
class Task(submitit.helpers.Checkpointable):
    """Requeued as it is when pre-empted or out of time, since the run's folder holds its state."""

    job: Job
    part: Literal["features", "first phase", "run"] = "run"

    def __call__(self) -> str | None:
        log_to_stderr()
        pin_parts(self.job)
        with thread_count(self.job.parameters.launcher.threads or SLURM_THREADS):
            if self.part == "features":
                self.job.start().samples.prepare(self.job.embeds)
            elif self.part == "first phase":
                self.job.train_first_phase()
            else:
                return self.job()
            return None


def require_sbatch() -> None:
    """Refuse a machine from which nothing can be submitted."""
    if not shutil.which("sbatch"):
        raise AlcieError("launcher.kind is slurm, but sbatch is not on the PATH")


def _executor(parameters: Parameters, out: Path, cluster: str, count: int) -> Any:
    launcher = parameters.launcher
    executor = submitit.AutoExecutor(out / "slurm", cluster, slurm_max_num_timeout=_REQUEUES)
    optional = {
        "slurm_partition": launcher.partition,
        "slurm_account": launcher.account,
        "slurm_constraint": launcher.constraint,
        "slurm_qos": launcher.qos,
        "gpus_per_node": launcher.gpus or int(wants_gpu(parameters)),
        "mem_gb": launcher.memory_gb,
        "slurm_array_parallelism": launcher.workers or count,  # submitit would cap it at 256.
    }
    executor.update_parameters(
        name="alcie",
        timeout_min=launcher.minutes,
        cpus_per_task=launcher.threads or SLURM_THREADS,
        slurm_signal_delay_s=min(_WARNING_SECONDS, launcher.minutes * 15),
        **{key: value for key, value in optional.items() if value},
    )
    return executor


def _outcome(job: Job, submitted: Any) -> str | None:
    try:
        return submitted.result()
    except (FailedJobError, UncompletedJobError):
        message = f"Slurm job {submitted.job_id} did not complete (see {submitted.paths.stderr})"
        job.fail(message)
        return message


def run_on_slurm(jobs: Sequence[Job], out: Path, detach: bool, cluster: str = "slurm") -> list[str | None]:
    """Submit the features, the shared first phases, then the runs. Each job's failure; with `detach`, nothing."""
    executor = _executor(jobs[0].parameters, out, cluster, len(jobs))
    # One job for each model and data set, and where there is a choice one that also embeds the texts.
    ordered = sorted((job for job in jobs if job.parameters.cache), key=lambda job: job.embeds)
    distinct = {(job.settings.model_name, job.dataset.fingerprint): job for job in ordered}
    leaders = {job.first_phase: job for job in jobs if job.needs_first_phase}
    stages = [
        [Task(job, "features") for job in distinct.values()],
        [Task(job, "first phase") for job in leaders.values()],
    ]
    try:
        for tasks in filter(None, stages):
            array = executor.submit_array(tasks)[0].job_id.partition("_")[0]
            # If a stage fails, each run meets the same error and records it under its own name.
            executor.update_parameters(slurm_dependency=f"afterany:{array}")
        submitted = executor.submit_array([Task(job) for job in jobs])
    except FailedJobError as error:
        raise AlcieError(f"Slurm refused the job: {' '.join(str(error).split())}") from error
    log.info("Submitted %d runs as Slurm job %s", len(jobs), submitted[0].job_id.partition("_")[0])
    return [] if detach else [_outcome(job, task) for job, task in zip(jobs, submitted, strict=True)]
