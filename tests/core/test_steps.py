import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import get_scheduler

from alcie.base.timing import Now, recording, timed
from alcie.config.memory import Replay
from alcie.config.training import Training
from alcie.models.devices import Device
from alcie.training.optimiser import Optimiser, learning_rate
from alcie.training.schedule import plan_phase


@pytest.mark.parametrize("name", ["linear", "constant", "cosine", "cosine_with_restarts"])
def test_after_warm_up_the_rate_is_that_of_transformers(name):
    training = Training(schedule=name, warmup=4, cycles=2, learning_rate=1)
    theirs = get_scheduler(
        name.replace("constant", "constant_with_warmup"),
        torch.optim.SGD([torch.zeros(1)]),
        4,
        20,
        {"num_cycles": 2} if name == "cosine_with_restarts" else {},
    ).lr_lambdas[0]
    ours = [learning_rate(step, 20, training) for step in range(20)]
    assert ours == pytest.approx([0.25, 0.5, 0.75, 1, *map(theirs, range(4, 20))])


@given(st.integers(1, 60), st.integers(1, 9), st.integers(1, 3), st.integers(0, 50), st.booleans())
def test_memory_changes_neither_the_batches_nor_the_steps(rows, size, accumulation, stored, pooled):
    training = Training(epochs=2, batch_size=size, accumulation=accumulation)
    replay = Replay(every=5, mode="pooled" if pooled else "periodic")
    bare, replaying = (
        plan_phase(np.arange(rows), memory, training, replay, seed=1, phase=1)
        for memory in ([], [list(range(100, 101 + stored))])
    )
    assert [one.rows.tolist() for one in bare.batches] == [one.rows.tolist() for one in replaying.batches]
    assert sorted(np.concatenate([one.rows for one in bare.batches])) == sorted([*range(rows)] * 2)
    assert len(bare.steps) == len(replaying.steps) == 2 * -(-rows // (size * accumulation))


def test_an_inner_part_is_not_counted_for_the_outer(monkeypatch):
    readings, seconds = iter([0, 1, 3, 7, 15]), {}
    monkeypatch.setattr("alcie.base.timing.time.perf_counter", lambda: next(readings))
    with recording(seconds, Now, [], {}), timed("training"), timed("replay"):
        pass
    assert seconds == {"training": 2 + 8, "replay": 4}


@pytest.mark.parametrize(("precision", "skipped"), [("fp32", 0), ("fp16", 16)])
def test_gradients_that_never_become_finite_stop_training(precision, skipped):
    model = torch.nn.Linear(1, 1)
    before = model.weight.item()
    optimiser = Optimiser(model, Training(precision=precision), 100, Device())

    def step():
        optimiser.backward(model(torch.zeros(1)).mul(0).sqrt().sum())
        return optimiser.step(0)

    assert [step() for _ in range(skipped + 1)] == [True] * skipped + [False]
    assert model.weight.item() == before
