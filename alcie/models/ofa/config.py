"""OFA's sizes, under the names of a checkpoint's config.json."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

START, PAD, END, UNKNOWN = range(4)

# The authors' code has switches for other variants. The published checkpoints use these values.
_SWITCHES = {
    "model_type": "ofa",
    "activation_function": "gelu",
    "attn_scale_factor": 2,
    "bos_token_id": START,
    "pad_token_id": PAD,
    "eos_token_id": END,
    "scale_embedding": False,
    "entangle_position_embedding": False,
    "encoder_normalize_before": True,
    "decoder_normalize_before": True,
    "normformer": True,
    "layernorm_embedding": True,
    "patch_layernorm_embedding": True,
    "code_layernorm_embedding": True,
    "add_type_embedding": True,
    "share_decoder_input_output_embed": True,
    "attention_dropout": 0,
    "activation_dropout": 0,
    "encoder_layerdrop": 0,
    "decoder_layerdrop": 0,
    "encoder_drop_path_rate": 0,
    "decoder_drop_path_rate": 0,
    "resnet_drop_path_rate": 0,
}


class OfaConfig(BaseModel):
    """The fields that captioning reads. Unknown ones are ignored."""

    model_config = ConfigDict(frozen=True)

    d_model: PositiveInt
    encoder_ffn_dim: PositiveInt
    decoder_ffn_dim: PositiveInt
    encoder_attention_heads: PositiveInt
    decoder_attention_heads: PositiveInt
    encoder_layers: PositiveInt
    decoder_layers: PositiveInt
    resnet_type: Literal["resnet18", "resnet34", "resnet50", "resnet101", "resnet152"]
    vocab_size: PositiveInt = 59457
    max_position_embeddings: int = Field(default=1024, ge=1, le=1024)
    token_bucket_size: int = Field(default=256, ge=4)
    image_bucket_size: PositiveInt = 42
    dropout: float = Field(default=0.1, ge=0, lt=1)

    @model_validator(mode="before")
    @classmethod
    def _refuse_variants(cls, fields: Any) -> Any:
        for name, value in _SWITCHES.items():
            if isinstance(fields, dict) and fields.get(name, value) != value:
                raise ValueError(f"{name} is {fields[name]!r}, and only {value!r} is implemented")
        return fields

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.d_model % self.encoder_attention_heads or self.d_model % self.decoder_attention_heads:
            raise ValueError("d_model is not a multiple of the attention heads")
        return self
