"""BLIP-2's parameters."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from alcie.config.models import ModelSettings


class Blip2Settings(ModelSettings):
    """A real checkpoint, or a compact model assembled from small pretrained parts."""

    checkpoint: str | None = None
    """A BLIP-2 checkpoint of the OPT or Flan-T5 kind: a hub name or a folder. Null: the compact model."""
    train_language: bool = False
    """Train the language model too."""
    vocabulary: Literal["full", "seen"] = "full"
    """`seen` predicts only the tokens in the training and validation captions of the domains so far."""

    vision: str = "facebook/dinov2-small"
    """Compact model: the frozen vision tower."""
    image_size: tuple[PositiveInt, PositiveInt] = (126, 98)
    """Compact model: height and width in pixels."""
    language: str = "google/flan-t5-small"
    """Compact model: the language model, of the T5 kind or decoder-only."""
    encoder_layers: NonNegativeInt | None = None
    """Compact model: how many of T5's first encoder layers the queries pass through. Null: all."""
    decoder_layers: PositiveInt | None = None
    """Compact model: how many of T5's first decoder layers are kept. Null: all."""
    queries: PositiveInt = 8
    """Compact model: the Q-Former's queries."""
    width: int = Field(default=192, gt=0, multiple_of=32)
    """Compact model: the Q-Former's width, in heads of 32."""
    layers: PositiveInt = 2
    """Compact model: the Q-Former's layers."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Compact model: the Q-Former's dropout."""

    @model_validator(mode="after")
    def _seen_needs_a_frozen_head(self) -> Self:
        if self.vocabulary == "seen" and self.train_language:
            raise ValueError("train_language needs vocabulary: full")
        return self

    def describe(self) -> str:
        """A short phrase for table footers."""
        return self.checkpoint or f"compact BLIP-2 ({self.vision}, {self.language})"

    def downloads(self) -> list[tuple[str, bool]]:
        """Each pretrained part, and whether its weights are needed."""
        return [
            (name, True) for name in ([self.checkpoint] if self.checkpoint else [self.vision, self.language])
        ]
