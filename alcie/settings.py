"""The base of every group of parameters, and the groups that all captioners share."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

_Decay = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """Immutable, and strict about unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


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


class Decoding(Settings):
    """How captions are generated."""

    max_new_tokens: PositiveInt | None = None
    """Null: the longest training caption, with its end token."""
    beams: PositiveInt = 1
    """1 is greedy decoding."""
    no_repeat_ngram: NonNegativeInt = 0
    """Forbid repeating an n-gram of this size; 0 allows any."""
    batch_size: PositiveInt = 128
    """Images captioned at once."""


class ModelSettings(Settings):
    """What every entry of `models` may hold."""

    max_tokens: int = Field(default=128, ge=2)
    """Training captions are cut to this many tokens, the end token included."""
    training: dict[str, Any] = {}
    """Overrides of `training` for this model."""
