"""The parameters that all captioners share, and those of the embedder."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from alcie.config.settings import Settings

TowerPrecision = Literal["fp32", "int8"]


class Decoding(Settings):
    """How captions are generated."""

    max_new_tokens: PositiveInt | None = None
    """Null: the longest training caption, with its end token."""
    beams: PositiveInt = 1
    """1 is greedy decoding."""
    no_repeat_ngram: NonNegativeInt = 0
    """Forbid repeating an n-gram of this size; 0 allows any."""
    cut_loops: bool = False
    """Where the length limit stopped a caption in a loop, keep one round of it. One that ended by itself stays."""
    batch_size: PositiveInt = 128
    """Images captioned at once."""


class General(Settings):
    """How a pretrained model's general ability is followed: by its loss on its own earlier descriptions."""

    images: str | None = None
    """A folder of images from outside the catalogue. Null: drawn scenes."""
    count: PositiveInt = 16
    """How many of them are used: the first by name."""
    prompt: str = "Describe this image."
    """The instruction, which should not be the one that is trained."""
    max_tokens: PositiveInt = 32
    """The length at which a description is cut off."""


class ModelSettings(Settings):
    """What every entry of `models` may hold. A kind of captioner is a subclass, with its own keys.

    A user's own kind also defines `build()`, which returns its `alcie.Captioner`, on the CPU.
    """

    fitted: ClassVar[bool] = False
    """True of a kind that learns by `fit` alone, and so cannot take a method that needs gradients."""

    kind: str | None = None
    """A built-in kind, or `file.py:Name`. Null: the label."""
    max_tokens: int = Field(default=128, ge=2)
    """Captions are learned whole, up to 1,024 tokens or this many if it is more. A longer one is refused."""
    lose_letters: bool = False
    """Train even where the tokenizer would alter a caption."""
    training: dict[str, Any] = {}
    """Overrides of `training` for this model."""

    def describe(self) -> str:
        """A short phrase for the footer of a table."""
        return type(self).__name__

    def downloads(self) -> list[tuple[str, bool]]:
        """Each pretrained part's hub name or folder, and whether its weights are needed."""
        return []


class Embedder(Settings):
    """The image and text embeddings behind diversity, hybrid, herding and the nearest-neighbour control."""

    kind: Literal["openclip", "transformers", "small"] = "openclip"
    clip: str = "timm/vit_base_patch32_clip_224.openai"
    """A hub name or folder: for `openclip`, by default OpenAI's ViT-B/32; for `transformers`, by default SigLIP."""
    vision: str = "facebook/dinov2-small"
    """Small: the vision tower. Where the compact BLIP-2 has the same tower and size, they share features."""
    image_size: tuple[PositiveInt, PositiveInt] = (126, 98)
    """Small: height and width in pixels."""
    text: str = "sentence-transformers/all-MiniLM-L6-v2"
    """Small: the text encoder, as wide as the tower."""
    precision: TowerPrecision = "fp32"
    """How `clip` embeds images. `int8` is quicker on a CPU with VNNI, and a little less exact."""

    @model_validator(mode="after")
    def _int8_is_for_clip(self) -> Self:
        if self.precision == "int8" and self.kind == "small":
            raise ValueError("precision: int8 is for the kinds openclip and transformers")
        return self

    @model_validator(mode="before")
    @classmethod
    def _siglip_for_transformers(cls, given: Any) -> Any:
        openclip = cls.model_fields["clip"].default  # transformers cannot read it.
        if isinstance(given, dict) and (given.get("kind"), given.get("clip", openclip)) == (
            "transformers",
            openclip,
        ):
            return given | {"clip": "google/siglip-base-patch16-224"}
        return given

    def downloads(self) -> list[tuple[str, bool]]:
        """Each pretrained part, and whether its weights are needed."""
        return [(name, True) for name in ([self.vision, self.text] if self.kind == "small" else [self.clip])]
