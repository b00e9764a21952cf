import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"  # A first download's bars would count as a command's output.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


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
