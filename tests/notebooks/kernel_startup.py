"""Run by each of nbval's kernels as it starts: after every cell, note what has been imported."""

import sys
from pathlib import Path

from IPython import get_ipython


def _note_modules(_):
    with Path("modules.txt").open("a") as file:
        print(*{name.partition(".")[0] for name in sys.modules}, file=file)


get_ipython().events.register("post_run_cell", _note_modules)
