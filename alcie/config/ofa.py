"""The parameters of `models.ofa`."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from alcie.config.models import ModelSettings


class OfaSettings(ModelSettings):
    """A pretrained OFA checkpoint, or a compact OFA that learns from scratch above a pretrained trunk."""

    max_tokens: int = Field(default=128, ge=2, le=1024)
    """The compact model has positions for this many tokens, and for at least 256. A longer caption is refused."""
    checkpoint: str | None = None
    """A hub name or folder, such as OFA-Sys/ofa-large-caption. Null: the compact model."""
    image_size: int = Field(default=96, ge=32, multiple_of=16)
    """Pixels a side; a token covers 16. OFA's authors fine-tune their checkpoints for captions at 480."""
    caption_size: int | None = Field(default=None, ge=32, multiple_of=16)
    """Pixels a side when captioning. Null: `image_size`. With two sizes, no features are cached."""
    gradient_checkpointing: bool = False
    """Compute the transformer's activations twice, to save their memory. It changes no result."""
    freeze_trunk: bool = True
    """Keep the ResNet fixed and cache its features. The thesis trains it."""
    trunk: str = "timm/resnet50.a1_in1k"
    """Compact model: a bottleneck ResNet in timm's format, as a hub name or folder."""
    tokenizer: str = "FacebookAI/roberta-base"
    """Compact model: a hub name or folder with a byte-level BPE's vocab.json and merges.txt."""
    merges: NonNegativeInt = 3000
    """Compact model: how many of the tokenizer's merges to keep. Any text still encodes, in more tokens."""
    width: PositiveInt = 128
    """Compact model: the width of the transformer. Its feed-forward layers are twice as wide."""
    heads: PositiveInt = 4
    """Compact model: attention heads."""
    encoder_layers: PositiveInt = 1
    """Compact model: layers in the encoder."""
    decoder_layers: PositiveInt = 1
    """Compact model: layers in the decoder."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """Compact model: dropout after the embeddings and each sub-block."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self

    def describe(self) -> str:
        """A short phrase for the footer of a table."""
        state = "frozen" if self.freeze_trunk else "trained"
        if self.checkpoint:
            return f"OFA from {self.checkpoint} ({self.image_size} px, {state} trunk)"
        layers = f"{self.encoder_layers}+{self.decoder_layers} layers"
        return f"compact OFA (width {self.width}, {layers}, {self.image_size} px, {state} {self.trunk} trunk)"

    def downloads(self) -> list[tuple[str, bool]]:
        """Each pretrained part's name for `locate`, and whether its weights are needed."""
        return [(self.checkpoint, True)] if self.checkpoint else [(self.trunk, True), (self.tokenizer, False)]
