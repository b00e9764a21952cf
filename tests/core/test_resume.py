import errno
import itertools
import shutil
import signal

import pytest
import torch

import alcie
from alcie import AlcieError
from alcie.results.status import run_status
from alcie.training import run as training
from alcie.training.checkpoints import Checkpoint
from alcie.training.optimiser import Optimiser

pytestmark = pytest.mark.slow

RUN = "ofa-hybrid-42"


class Killed(BaseException):
    pass


def at_call(monkeypatch, owner, name, number, act):
    """Do something just before a function's call of that number."""
    original, calls = getattr(owner, name), itertools.count(1)

    def wrapper(*arguments):
        if next(calls) == number:
            act()
        return original(*arguments)

    monkeypatch.setattr(owner, name, wrapper)


def fail(error):
    def act():
        raise error

    return act


@pytest.fixture
def interruptible():
    """A shell's background jobs ignore Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    "strategies", [["hybrid"], ["hybrid", "none"]], ids=["alone", "sharing its first phase"]
)
def test_a_run_killed_again_and_again_equals_an_uninterrupted_one(
    small, tmp_path, monkeypatch, as_uninterrupted, strategies
):
    out = tmp_path / "0"
    for attempt in itertools.count(1):
        with monkeypatch.context() as patch:
            # A phase polls eight times, so this stops inside epochs, between them, and while captioning.
            at_call(patch, Checkpoint, "poll", 6 if len(strategies) == 1 else 8, fail(Killed()))
            try:
                alcie.run(small(out, strategies=strategies, checkpoint_seconds=0), strategies=["hybrid"])
                break
            except Killed:
                out = shutil.move(out, tmp_path / str(attempt))
    assert attempt > 3
    as_uninterrupted(out, RUN)


@pytest.mark.usefixtures("interruptible")
def test_a_request_to_stop_saves_first_and_no_step_is_repeated(
    small, tmp_path, monkeypatch, as_uninterrupted
):
    parameters, steps = small(tmp_path, strategies=["hybrid"]), []
    original = Optimiser.step
    monkeypatch.setattr(
        Optimiser, "step", lambda self, step, *more: steps.append(step) or original(self, step, *more)
    )
    at_call(monkeypatch, Optimiser, "step", 9, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        alcie.run(parameters)
    assert run_status(tmp_path / "runs" / RUN) == ("waiting", "resumes from its checkpoint")
    as_uninterrupted(alcie.run(parameters), RUN)
    assert steps == [*range(6)] * 3


def test_a_loss_that_is_not_finite_stops_and_keeps_the_checkpoint(
    small, tmp_path, monkeypatch, as_uninterrupted
):
    parameters, original = small(tmp_path, strategies=["hybrid"]), training.token_losses
    with monkeypatch.context() as patch:
        poison = lambda: patch.setattr(training, "token_losses", lambda given: original(given) * torch.nan)  # noqa: E731
        at_call(patch, Optimiser, "step", 7, poison)
        with pytest.raises(AlcieError, match="not finite at step 2 of bottoms"):
            alcie.run(parameters)
    assert run_status(tmp_path / "runs" / RUN)[0] == "failed"
    assert (tmp_path / "runs" / RUN / "checkpoint.safetensors").is_file()
    as_uninterrupted(alcie.run(parameters), RUN)


def test_a_full_disk_stops_one_run_and_leaves_the_others_going(
    small, tmp_path, monkeypatch, as_uninterrupted
):
    parameters = small(tmp_path, strategies=["hybrid", "none"])
    at_call(monkeypatch, Checkpoint, "save", 3, fail(OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(AlcieError, match=f"{RUN}: The disk is full"):
        alcie.run(parameters)
    as_uninterrupted(tmp_path, "ofa-none-42")
    as_uninterrupted(alcie.run(parameters), RUN)
