"""What several methods do beside the training pass: use other weights for a while, or take a gradient apart."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from alcie.models.captioner import Prediction
from alcie.training.run import Run

_SCALES = (2**16, 2**12, 2**8, 2**4, 1)


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors named `prefix/...`, without the prefix."""
    start = f"{prefix}/"
    return {key.removeprefix(start): value for key, value in tensors.items() if key.startswith(start)}


def filed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Undo `under`."""
    return {f"{prefix}/{key}": value for key, value in tensors.items()}


@contextmanager
def borrowing(model: nn.Module, weights: Mapping[str, Tensor]) -> Iterator[None]:
    """Compute with other weights and buffers. Nothing is overwritten, so a pass that awaits its backward survives."""

    def exchange(name: str, value: Tensor) -> Tensor:
        path, _, leaf = name.rpartition(".")
        owner = model.get_submodule(path)
        if isinstance(own := getattr(owner, leaf), nn.Parameter):
            before, own.data = own.data, value.to(own.device)
            return before
        setattr(owner, leaf, value.to(own.device))
        return own

    own = {name: exchange(name, value) for name, value in weights.items()}
    try:
        yield
    finally:
        for name, value in own.items():
            exchange(name, value)


def gradient(run: Run, loss: Tensor) -> dict[str, Tensor]:
    """A loss's gradient by weight, which is not added to the step's.

    In fp16 small gradients would vanish, so the loss is scaled by the most that overflows none.
    """
    weights = run.weights
    for scale in _SCALES if run.device.precision == "fp16" else (1,):
        parts = torch.autograd.grad(
            scale * loss, list(weights.values()), retain_graph=scale > 1, materialize_grads=True
        )
        if scale > 1 and torch.stack([part.isfinite().all() for part in parts]).all():
            return {name: part / scale for name, part in zip(weights, parts, strict=True)}
    return dict(zip(weights, parts, strict=True))


def column_ids(run: Run, prediction: Prediction) -> Tensor:
    """The token of each column of a prediction that was just made, ascending."""
    ids, logits = run.captioner.column_ids(), prediction.logits
    return torch.arange(logits.shape[1], device=logits.device) if ids is None else ids


def draw_stored(run: Run, count: int, rng: np.random.Generator) -> np.ndarray:
    """So many random rows of the buffer, or all that it has."""
    rows = np.array([row for row, *_ in run.buffer], dtype=int)
    return rng.choice(rows, min(count, len(rows)), replace=False)
