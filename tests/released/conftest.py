"""What commit 46919ba wrote; see write_fixtures.py. These tests use the public interface alone."""

import json
import signal
import sys
import tarfile
from pathlib import Path

import pytest

from alcie.cli import main

HERE = Path(__file__).parent


def unpack(name, folder):
    with tarfile.open(HERE / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


@pytest.fixture(scope="session")
def surface():
    return json.loads((HERE / "surface.json").read_text())


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    unpack("inputs", folder)
    return folder


@pytest.fixture
def stored(inputs, tmp_path, monkeypatch):
    """A fresh copy of `finished`, `stopped` and `taught`. Their parts are named from the working directory."""
    monkeypatch.chdir(inputs)
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name in ("finished", "stopped"):
        unpack(name, tmp_path)
    yield tmp_path
    sys.modules.pop("mine", None)


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `alcie ...` in this process, and return what it prints. It must succeed."""
    handler = signal.getsignal(signal.SIGTERM)

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["alcie", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed, errors = capsys.readouterr()
        assert stop.value.code == 0, errors
        return printed

    yield run
    signal.signal(signal.SIGTERM, handler)
