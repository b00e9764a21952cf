"""The device memory of a training step, which can be worked out on any device."""

import numpy as np
import torch
from torch import Tensor

from alcie.training.run import Run


def step_bytes(run: Run, rows: np.ndarray) -> int:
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
