"""What one batch costs a model, measured on whichever device is at hand."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from alcie.models.weights import trained_weights
from alcie.training.run import Run


class Pace(NamedTuple):
    """A model's seconds for each image, and its bytes."""

    encoding: float
    training: float
    captioning: float
    feature_bytes: int
    """Of one image, in the cache."""
    weight_bytes: int
    device_bytes: int


def _step_bytes(run: Run, rows: np.ndarray) -> int:
    """The weights, the trained ones' gradients and two moments, and all that a batch keeps for its backward pass."""
    alive: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        alive[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    for tensor in run.captioner.state_dict().values():
        count(tensor)
    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        run.loss(rows)
    return sum(alive.values()) + 3 * sum(weight.nbytes for weight in run.weights.values())


def measure_pace(run: Run, rows: np.ndarray) -> Pace:
    """Time each kind of work on the first batch of some training rows. The run is of no use afterwards."""
    run.captioner.extend_vocabulary(run.samples.all_tokens(rows))
    rows = rows[: run.settings.training.batch_size]

    def seconds_each(work: Callable[[], Any]) -> float:
        for _ in range(2):  # The first call pays for set-up.
            started = time.perf_counter()
            work()
            run.device.wait()
        return (time.perf_counter() - started) / len(rows)

    encoding, inputs = seconds_each(lambda: run.samples.inputs(rows)), run.samples.inputs(rows)
    cached = run.samples.features[rows[:1]].nbytes if run.samples.features else 0
    run.samples.inputs = lambda rows: inputs  # type: ignore[method-assign]
    captioning = seconds_each(lambda: run.generate(inputs))
    run.captioner.train()
    training = seconds_each(lambda: run.loss(rows).backward())
    weights = sum(tensor.nbytes for tensor in trained_weights(run.captioner, copy=False).values())
    return Pace(encoding, training, captioning, cached, weights, _step_bytes(run, rows))
