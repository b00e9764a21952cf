"""The parameters of the kind `hf`."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from alcie.config.models import General, ModelSettings
from alcie.config.settings import Settings


class Lora(Settings):
    """Low-rank adapters on frozen linear layers (Hu et al. 2022). The vision tower never gets any."""

    rank: PositiveInt = 16
    alpha: PositiveFloat = 32
    """An adapter's output is scaled by alpha / rank."""
    targets: list[str] | None = Field(default=None, min_length=1)
    """How the layers' names end, such as q_proj. Null: those of the connector and the language model, but its head."""


class HfSettings(ModelSettings):
    """A checkpoint for transformers' AutoProcessor and AutoModelForImageTextToText."""

    checkpoint: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """A hub name or a folder."""
    prompt: str | None = None
    """The instruction. Null: a short request for a chat model, "caption en" for PaliGemma, else none."""
    lora: Lora | None = Lora()
    """Null trains every weight."""
    freeze_tower: bool = False
    """With `lora: null`, keep the vision tower fixed, so that its features can be cached."""
    image_size: PositiveInt | None = None
    """SmolVLM and Idefics3: one square of this many pixels a side, in place of tiles. Null: the checkpoint's way."""
    processor: dict[str, Any] = {}
    """Settings of the checkpoint's image processor, such as Qwen's `size`."""
    frozen_precision: Literal["fp32", "bf16"] = "fp32"
    """How the frozen weights are held. Adapters stay in float32."""
    trust_remote_code: bool = False
    """Run the Python files that come with the checkpoint."""
    general: General | None = None
    """Measure the general ability that is left after each domain; `{}` takes the defaults."""

    @model_validator(mode="after")
    def _half_needs_lora(self) -> Self:
        if self.frozen_precision == "bf16" and self.lora is None:
            raise ValueError("frozen_precision: bf16 needs lora, since trained weights stay in float32")
        return self

    def describe(self) -> str:
        """A short phrase for the footer of a table."""
        size = f"{self.image_size} px, " if self.image_size else ""
        whole = "trained but for its tower" if self.freeze_tower else "trained whole"
        return f"{self.checkpoint} ({size}{f'LoRA of rank {self.lora.rank}' if self.lora else whole})"

    def downloads(self) -> list[tuple[str, bool]]:
        """The checkpoint, with its weights."""
        return [(self.checkpoint, True)]
