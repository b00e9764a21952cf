"""Running commands: in this process where a test can, since a new one takes seconds to import torch."""

import io
import os
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest

from alcie.cli import main

ROOT = Path(__file__).resolve().parents[1]


class Outcome(NamedTuple):
    status: int
    printed: str
    errors: str


def invoke(*arguments):
    """Run `alcie ...`: its status, standard output and standard error."""
    handler = signal.getsignal(signal.SIGTERM)
    with (
        patch.object(sys, "argv", ["alcie", *map(str, arguments)]),
        redirect_stdout(io.StringIO()) as printed,
        redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as stop,
    ):
        try:
            main()
        finally:
            signal.signal(signal.SIGTERM, handler)
    return Outcome(stop.value.code, printed.getvalue(), errors.getvalue())


def succeed(*arguments):
    """Run `alcie ...`, which must succeed, and return what it prints."""
    status, printed, errors = invoke(*arguments)
    assert status == 0, errors
    return printed


def python(folder, *arguments, statuses=(0,)):
    """Run this Python on this checkout, in a new process."""
    search = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    command, environment = [sys.executable, *arguments], os.environ | {"PYTHONPATH": search}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode in statuses, result.stdout[-6000:] + result.stderr[-3000:]
    return result
