import shutil
from pathlib import Path

import pytest

import alcie

SMALL = Path(__file__).with_name("small.yaml")
RESULTS = [
    "captions.csv",
    "scores.csv",
    "items.csv",
    "controls.csv",
    "buffer.csv",
    "phases.csv",
    "model.safetensors",
]


def pytest_collection_modifyitems(items):
    for item in items:
        if "finished" in item.fixturenames and item.path.parent == SMALL.parent:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def small_file():
    return SMALL


@pytest.fixture(scope="session")
def small():
    """Parameters of the small study in a folder. `a__b=1` sets `a.b`."""

    def parameters(out, **overrides):
        dotted = {key.replace("__", "."): value for key, value in overrides.items()}
        return alcie.load_parameters(SMALL, {"out": out, **dotted})

    return parameters


@pytest.fixture(scope="session")
def finished(small, tmp_path_factory):
    """The folder of the small study, with all six strategies. Only to be read."""
    return alcie.run(small(tmp_path_factory.mktemp("finished")))


@pytest.fixture
def moved(finished, tmp_path):
    """A copy of it somewhere else."""
    return shutil.copytree(finished, tmp_path / "moved")


@pytest.fixture(scope="session")
def as_uninterrupted(finished):
    """Assert that a study's run equals the one in `finished`, byte for byte."""

    def check(out, name):
        for file in RESULTS:
            assert (out / "runs" / name / file).read_bytes() == (
                finished / "runs" / name / file
            ).read_bytes(), file

    return check
