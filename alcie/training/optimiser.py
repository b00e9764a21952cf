"""AdamW with its schedule, clipping and loss scaling."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from alcie.config.training import Training
from alcie.models.devices import Device


def learning_rate(step: int, steps: int, training: Training) -> float:
    """The rate of optimiser step `step` (from 0) of a phase."""
    warmup = int(training.warmup) if training.warmup >= 1 else math.ceil(training.warmup * steps)
    if step < warmup:
        return training.learning_rate * (step + 1) / warmup
    done = (step - warmup) / (steps - warmup)
    share = {
        "constant": 1.0,
        "linear": 1 - done,
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "cosine_with_restarts": (1 + math.cos(math.pi * (done * training.cycles % 1))) / 2,
    }
    return training.learning_rate * share[training.schedule]


class Optimiser:
    """One phase's optimiser. Biases and normalisation weights do not decay."""

    def __init__(self, model: nn.Module, training: Training, steps: int, device: Device) -> None:
        self._training, self._steps = training, steps
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        groups = [
            {"params": [weight for weight in self._weights if weight.ndim > 1]},
            {"params": [weight for weight in self._weights if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        self._adam = torch.optim.AdamW(
            groups, betas=training.betas, weight_decay=training.weight_decay, fused=True
        )
        self._scaler = torch.amp.GradScaler(device.kind, enabled=training.precision == "fp16")
        self._finite = torch.ones((), dtype=torch.bool, device=device.name)
        """Whether every loss has been. It stays on the device, and is read once a step."""

    def backward(self, loss: Tensor) -> None:
        """Add a loss's gradients."""
        if self._weights:  # A fitted captioner has none.
            self._scaler.scale(loss).backward()
        self._finite &= loss.isfinite().all()

    def step(self, step: int, before: Callable[[], None] = lambda: None) -> bool:
        """Update the weights. False, with the weights untouched, if a loss or a gradient is not finite."""
        if not self._weights:
            return bool(self._finite)
        self._scaler.unscale_(self._adam)
        before()
        norm = nn.utils.clip_grad_norm_(self._weights, self._training.clip or math.inf, foreach=True)
        # In fp16 an overflow skips the step and halves the loss scale, until there is no scale left to give up.
        if not (self._finite & norm.isfinite()) and (not self._finite or self._scaler.get_scale() <= 1):
            return False
        for group in self._adam.param_groups:
            group["lr"] = learning_rate(step, self._steps, self._training)
        self._scaler.step(self._adam)
        self._scaler.update()
        self._adam.zero_grad()
        return True

    def tensors(self) -> dict[str, Tensor]:
        """The whole state, flat."""
        moments = self._adam.state_dict()["state"]
        flat = {f"{index}.{name}": value for index, state in moments.items() for name, value in state.items()}
        for name, value in self._scaler.state_dict().items():
            flat[f"scaler.{name}"] = torch.tensor(
                value, dtype=torch.float64 if isinstance(value, float) else None
            )
        return flat

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """Undo `tensors`."""
        nested: dict[str, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            owner, name = key.split(".")
            nested.setdefault(owner, {})[name] = value
        if scaler := nested.pop("scaler", None):
            self._scaler.load_state_dict({name: value.item() for name, value in scaler.items()})
        moments = {int(index): state for index, state in nested.items()}
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})
