"""The parameters of `training`."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from alcie.config.settings import Settings

_Decay = Annotated[float, Field(ge=0, lt=1)]


class Training(Settings):
    """One phase of training. Every phase starts a fresh optimiser and schedule."""

    epochs: PositiveInt = 5
    """Passes over each domain."""
    batch_size: PositiveInt = 16
    """Samples in one forward pass."""
    accumulation: PositiveInt = 1
    """Batches in one optimiser step."""
    learning_rate: PositiveFloat = 1e-3
    """AdamW's peak rate."""
    betas: tuple[_Decay, _Decay] = (0.9, 0.98)
    """AdamW's decay rates."""
    weight_decay: NonNegativeFloat = 0.0
    """AdamW's weight decay."""
    schedule: Literal["linear", "constant", "cosine", "cosine_with_restarts"] = "linear"
    """The rate after warm-up."""
    cycles: PositiveInt = 1
    """Cycles of `cosine_with_restarts`."""
    warmup: NonNegativeFloat = 0.1
    """Optimiser steps of warm-up; below 1, a share of the phase."""
    clip: PositiveFloat | None = 1.0
    """The largest gradient norm."""
    precision: Literal["fp32", "fp16", "bf16"] = "fp32"
    """Mixed precision. Trainable weights stay in float32."""
    keep_best: bool = True
    """End a phase with its best epoch by validation loss, not its last."""
