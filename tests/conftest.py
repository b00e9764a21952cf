import gc
import os
from pathlib import Path

import pytest
from commands import invoke
from hypothesis import settings

os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"  # A first download's bars would count as a command's output.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # As the command does.


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that the quick ones even out the workers at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="module", autouse=True)
def lasting_objects_frozen():
    """Imported libraries are a million objects, which every full garbage collection would walk again."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def command():
    return invoke


@pytest.fixture
def refused():
    """The one line with which a command exits 2."""

    def run(*arguments):
        status, printed, error = invoke(*arguments)
        assert (status, printed) == (2, "")
        assert error.startswith("Error: ") and error.count("\n") == 1
        return error

    return run


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        if os.environ.get("CI") == "true":
            pytest.fail("../shared is missing")
        pytest.skip("needs the third-party data in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def scratch_cache(tmp_path_factory):
    """Keep tests out of the user's feature cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ALCIE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
