"""Jobs on this machine: workers that share its cores and GPUs."""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple

import cloudpickle
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from alcie.config.schema import Launcher
from alcie.errors import require_gpu
from alcie.runner.jobs import Job

log = logging.getLogger(__name__)


class Layout(NamedTuple):
    """How a machine is shared out."""

    workers: int
    threads: int
    gpus: list[str]


def layout(launcher: Launcher, cores: int, gpus: list[str]) -> Layout:
    """It does not depend on how many jobs are left, since results repeat only for one thread count."""
    workers = launcher.workers or len(gpus) or max(1, cores // (launcher.threads or cores))
    return Layout(workers, launcher.threads or max(1, cores // workers), gpus)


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
    return layout(launcher, cpu_count(), visible.split(",")[:count])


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
    """A worker sees its parent's modules, and one GPU at most: the GPUs are dealt out in turn."""
    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
    own = dict.fromkeys(names, str(shares.threads))
    own |= {"ALCIE_WORKER": str(number), "PYTHONPATH": os.pathsep.join(sys.path)}
    if shares.gpus:
        own["CUDA_VISIBLE_DEVICES"] = shares.gpus[number % len(shares.gpus)]
    return {**os.environ, **own}


class _Pool:
    """Workers that take jobs from one queue. One that dies fails its own job alone, and is replaced."""

    def __init__(self, jobs: Sequence[Job], shares: Layout) -> None:
        self._waiting, self._shares = deque(enumerate(jobs)), shares
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._stopping = threading.Event()
        self.results: list[str | None] = [None] * len(jobs)

    def work(self, number: int) -> None:
        with suppress(IndexError):
            while True:
                position, job = self._waiting.popleft()
                self.results[position] = self._call(number, job)
        self._dismiss(number)

    def _call(self, number: int, job: Job) -> str | None:
        try:
            call = cloudpickle.dumps(job)  # Unlike pickle, it can send a function defined in a notebook.
        except (TypeError, pickle.PicklingError) as error:
            return f"the strategy cannot be sent to a worker ({error}); set launcher.workers=1"
        if number not in self._processes:
            command = [sys.executable, "-P", "-m", "alcie.runner.worker"]
            environment = worker_environment(number, self._shares)
            pipe = subprocess.PIPE
            self._processes[number] = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment)
        process = self._processes[number]
        assert process.stdin and process.stdout
        try:
            pickle.dump(call, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, ValueError):
            self._dismiss(number)
        message = f"its process ended with status {process.returncode}; -9 often means too little memory"
        if not self._stopping.wait(0.5):  # Ctrl-C reaches the workers too, and is no failure.
            job.fail(message)
        return message

    def _dismiss(self, number: int) -> None:
        if process := self._processes.pop(number, None):
            self._hang_up(process)
            process.wait()
            assert process.stdout
            process.stdout.close()

    @staticmethod
    def _hang_up(process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        with suppress(OSError):
            process.stdin.close()

    def stop(self) -> None:
        self._stopping.set()
        self._waiting.clear()
        for process in list(self._processes.values()):
            self._hang_up(process)


def run_locally(jobs: Sequence[Job], shares: Layout) -> list[str | None]:
    """Each job's failure, or None."""
    workers = min(shares.workers, len(jobs))
    log.info("%d to train or score, %d at a time", len(jobs), workers)
    if workers == 1:
        with thread_count(shares.threads):
            return [job() for job in jobs]
    pool = _Pool(jobs, shares)
    with ThreadPoolExecutor(workers) as threads:
        try:
            list(threads.map(pool.work, range(workers)))
        finally:
            pool.stop()
    return pool.results
