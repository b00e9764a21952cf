"""What 46919ba (format 1) and 20d9da7 (format 2) wrote. These tests use the public interface alone."""

import pytest
from stored_folders import attempt, command, unpack, workplace  # noqa: F401


@pytest.fixture
def steps():
    """Gains an entry at each optimiser step."""
    from torch.optim.optimizer import register_optimizer_step_post_hook

    taken = []
    with register_optimizer_step_post_hook(lambda *_: taken.append(1)):
        yield taken


@pytest.fixture
def stored(workplace):  # noqa: F811
    """The working directory, with format 1's `finished`, `stopped` and `taught`, and the parts that they name."""
    unpack(workplace, "inputs", "finished", "stopped")
    return workplace


@pytest.fixture
def stored_2(workplace):  # noqa: F811
    """The same of format 2, with `updated`. Its study has a user's own kind, selection, method and metric."""
    unpack(workplace, "inputs", "inputs-2", "finished-2", "stopped-2")
    return workplace
