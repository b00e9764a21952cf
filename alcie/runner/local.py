"""Jobs on this machine: workers that share its cores and GPUs."""

import logging
import os
import re
import signal
import subprocess
import sys
import threading
from collections import ChainMap, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from pickle import PicklingError
from typing import Any, NamedTuple

import loky
from threadpoolctl import threadpool_limits

from alcie.base.cores import THREAD_VARIABLES, cores
from alcie.base.errors import require_gpu
from alcie.base.logs import log_to_stderr
from alcie.config.runs import run_settings
from alcie.config.schema import Launcher, Parameters
from alcie.models.hub import pin
from alcie.results.revisions import pin_revisions
from alcie.runner.jobs import Job

log = logging.getLogger(__name__)
DEVICE_FILES = Path("/dev")
SLURM_THREADS = 4
"""Cores for a run on Slurm, unless the launcher says."""


class Layout(NamedTuple):
    """How a machine is shared out."""

    workers: int
    threads: int
    gpus: list[str]


def layout(launcher: Launcher, allowed: int, gpus: list[str]) -> Layout:
    """It does not depend on how many jobs are left, since results repeat only for one thread count."""
    workers = launcher.workers or len(gpus) or max(1, allowed // (launcher.threads or allowed))
    return Layout(workers, launcher.threads or max(1, allowed // workers), gpus)


def _count_gpus(launcher: Launcher) -> int:
    """A process that only directs workers asks another, since importing torch would cost it half a gigabyte."""
    if launcher.workers == 1 or "torch" in sys.modules:
        import torch

        return int(torch.cuda.device_count())
    ask = [sys.executable, "-P", "-c", "import torch; print(torch.cuda.device_count())"]
    return int(subprocess.check_output(ask).split()[-1])


def this_machine(launcher: Launcher, device: str) -> Layout:
    """The layout for the cores and GPUs that this process may use."""
    count = 0 if device == "cpu" else _count_gpus(launcher)
    require_gpu(device, count > 0)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    return layout(launcher, cores(), visible.split(",")[:count])


def wants_gpu(parameters: Parameters) -> bool:
    """Whether a study is meant for a GPU: it says so, or it trains in mixed precision and does not ask for the CPU."""
    mixed = any(settings.training.precision != "fp32" for settings in run_settings(parameters))
    return parameters.device == "cuda" or (parameters.device == "auto" and mixed)


def warn_of_cpu(parameters: Parameters, shares: Layout) -> None:
    """Say so where `device: auto` falls to the CPU against what the user will expect."""
    if shares.gpus or parameters.device != "auto":
        return
    if any(DEVICE_FILES.glob("nvidia[0-9]*")) and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        log.warning(
            "This machine has an NVIDIA GPU that torch cannot use, so the CPU trains. Either the driver is too old "
            "for this build of torch (see nvidia-smi), or torch was built for the CPU. device=cpu silences this"
        )
    elif wants_gpu(parameters):
        log.warning(
            "No GPU was found, but this study is set up for one: on a CPU its mixed precision is very slow, and "
            "a full-size run may take weeks. --dry-run estimates the time, and device=cpu silences this"
        )


@contextmanager
def thread_count(threads: int) -> Iterator[None]:
    """Limit this process's numerical libraries for the length of a block."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with threadpool_limits(threads):
            yield
    finally:
        torch.set_num_threads(before)


def worker_environment(number: int, shares: Layout) -> dict[str, str]:
    """A worker sees one GPU at most: the GPUs are dealt out in turn."""
    own = dict.fromkeys(THREAD_VARIABLES, str(shares.threads)) | {"ALCIE_WORKER": str(number)}
    return own | ({"CUDA_VISIBLE_DEVICES": shares.gpus[number % len(shares.gpus)]} if shares.gpus else {})


def _prepare_worker(parent: Connection) -> None:
    """Once the parent closes the pipe or dies, a run under way saves its checkpoint, and stops."""
    os.dup2(2, 1)  # Standard output is for results, not for a strategy's prints.
    log_to_stderr()
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def watch() -> None:
        wait([parent])
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def pin_parts(job: Job) -> None:
    """A worker is a new process, perhaps on a new machine, which must take the pretrained parts that were planned."""
    pin_revisions(job.folder.parent.glob("*"))
    pin(job.manifest["revisions"])


def _carry_out(job: Job) -> str | None:
    pin_parts(job)
    return job()


def _take_jobs(
    waiting: deque[Job], pool: Callable[[], Any], stopping: threading.Event
) -> dict[Path, str | None]:
    """Feed one worker. One that dies fails its own job alone, and is replaced."""
    worker, results = pool(), dict[Path, str | None]()
    with suppress(IndexError):
        while job := waiting.popleft():
            try:
                results[job.folder] = worker.submit(_carry_out, job).result()
            except PicklingError as error:
                results[job.folder] = f"it cannot be sent to a worker ({error}); set launcher.workers=1"
            except loky.BrokenProcessPool as error:
                status = "".join(re.findall(r"\((-?\d+)\)\}", str(error)))
                message = f"its process ended with status {status}; -9 often means too little memory"
                worker, results[job.folder] = pool(), message
                if not stopping.wait(0.5):  # Ctrl-C reaches the workers too, and is no failure.
                    job.fail(message)
    worker.shutdown()
    return results


def run_locally(jobs: Sequence[Job], shares: Layout) -> list[str | None]:
    """Each job's failure, or None."""
    workers = min(shares.workers, len(jobs))
    log.info("%d to train or score, %d at a time", len(jobs), workers)
    if workers == 1:
        with thread_count(shares.threads):
            return [_carry_out(job) for job in jobs]
    waiting, stopping, (theirs, ours) = deque(jobs), threading.Event(), Pipe(duplex=False)
    # A pool for each worker, since each has its own GPU, and a death breaks the whole of its pool.
    pool = partial(loky.ProcessPoolExecutor, 1, initializer=_prepare_worker, initargs=(theirs,))
    pools = [partial(pool, env=worker_environment(number, shares)) for number in range(workers)]
    with ThreadPoolExecutor(workers) as threads:
        try:
            results = ChainMap(*threads.map(lambda own: _take_jobs(waiting, own, stopping), pools))
        finally:
            waiting.clear()
            stopping.set()
            ours.close()
    return [results[job.folder] for job in jobs]
