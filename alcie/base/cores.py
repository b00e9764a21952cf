"""How much of the processor this process may take, and how it shares that with others."""

import os

from loky import cpu_count

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


def cores() -> int:
    """The least that the machine, the process's affinity, its container's quota and OMP_NUM_THREADS allow."""
    asked = (
        os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    )  # More numbers are for nested loops.
    allowed: int = cpu_count()
    return min(allowed, int(asked)) if asked.isdecimal() and int(asked) else allowed


def share_cores() -> None:
    """Tell numerical libraries, which read their variables as they load, of the limit and not to spin for long.

    An OpenMP thread spins for milliseconds while it waits. Beside another process, it then holds the very core that
    the thread it waits for needs.
    """
    if (allowed := cores()) < (os.cpu_count() or 1):
        for name in THREAD_VARIABLES:
            os.environ.setdefault(name, str(allowed))
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")  # GNU's runtime: about a tenth of a millisecond.
        os.environ.setdefault("KMP_BLOCKTIME", "0")  # Intel's and LLVM's.
