"""Strict reading of pretrained parts: an OFA checkpoint, a ResNet trunk and a tokenizer."""

import argparse
import re
from pathlib import Path
from typing import Literal, TypeVar

import torch
from pydantic import BaseModel, PositiveFloat, ValidationError
from safetensors.torch import load_file
from tokenizers import ByteLevelBPETokenizer
from tokenizers.models import BPE
from tokenizers.pre_tokenizers import ByteLevel
from torch import Tensor, nn

from alcie.base.errors import AlcieError
from alcie.models.hub import locate, refuse_mismatch
from alcie.models.ofa.config import OfaConfig
from alcie.models.ofa.network import Ofa

_SPECIAL = ("<s>", "<pad>", "</s>", "<unk>")
_TABLE = "encoder.embed_tokens.weight"
_TABLE_COPIES = ("decoder.embed_tokens.weight", "decoder.output_projection.weight")
# Weights that only generate images, index tables that follow from the config, and fairseq's version stamps.
_UNUSED = re.compile(
    r"decoder\.(embed_image_positions|image_rel_pos_table_list\.\d+)\.weight"
    r"|decoder\.(image_pos_ln|code_layernorm_embedding)\.(weight|bias)"
    r"|decoder\.image_position_idx"
    r"|(encoder|decoder)\.(token_rp_bucket|image_rp_bucket|version)"
)
_FAIRSEQ = {
    "attn_ln": "self_attn_mid_layer_norm",
    "self_attn_ln": "self_attn_mid_layer_norm",
    "cross_attn_ln": "cross_attn_mid_layer_norm",
    "encoder_attn": "cross_attn",
    "encoder_attn_layer_norm": "cross_attn_layer_norm",
    "ffn_layernorm": "ffn_layer_norm",
}
Config = TypeVar("Config", bound=BaseModel)


class Normalisation(BaseModel):
    """Of pixels in 0..1. The defaults are those of OFA's checkpoints."""

    mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.5, 0.5, 0.5)


class TrunkConfig(BaseModel):
    """What matters in the config.json of a timm model."""

    architecture: Literal["resnet50", "resnet101", "resnet152"]
    pretrained_cfg: Normalisation


def read_config(name: str, kind: type[Config]) -> Config:
    try:
        return kind.model_validate_json((locate(name) / "config.json").read_bytes())
    except OSError as error:
        raise AlcieError(f"The config.json of '{name}' cannot be read: {error.strerror}") from error
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
        raise AlcieError(f"The config.json of '{name}' is not supported: {problem}") from error


def read_tokenizer(folder: Path, keep: int | None = None) -> ByteLevelBPETokenizer:
    """A byte-level BPE, whole or cut to its first `keep` merges. A caption's "</s>" stays plain text."""
    try:
        vocabulary, merges = BPE.read_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
        if keep is not None:
            merges = merges[:keep]
            pieces = dict.fromkeys([*_SPECIAL, *sorted(ByteLevel.alphabet()), *map("".join, merges)])
            vocabulary = {piece: index for index, piece in enumerate(pieces)}
        tokenizer = ByteLevelBPETokenizer(vocabulary, merges)
    except Exception as error:  # The library raises nothing narrower.
        raise AlcieError(f"'{folder}' needs a byte-level BPE's vocab.json and merges.txt: {error}") from error
    if any(vocabulary.get(piece) != index for index, piece in enumerate(_SPECIAL)):
        raise AlcieError(f"The vocab.json in '{folder}' does not start with {', '.join(_SPECIAL)}")
    return tokenizer


def _read_tensors(name: str) -> dict[str, Tensor]:
    paths = [locate(name) / file for file in ("model.safetensors", "pytorch_model.bin")]
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        raise AlcieError(f"'{name}' holds neither model.safetensors nor pytorch_model.bin")
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with torch.serialization.safe_globals([argparse.Namespace]):  # fairseq stores its arguments.
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged file raises almost anything.
        raise AlcieError(f"'{path}' is damaged, or holds code besides tensors, which is never run") from error
    tensors = stored.get("model", stored) if isinstance(stored, dict) else None
    if not isinstance(tensors, dict) or not all(isinstance(value, Tensor) for value in tensors.values()):
        raise AlcieError(f"'{path}' is not a dictionary of tensors")
    return tensors


def _fill(module: nn.Module, tensors: dict[str, Tensor], name: str) -> None:
    wanted = module.state_dict()
    refuse_mismatch(
        name,
        missing=wanted.keys() - tensors.keys(),
        unexpected=tensors.keys() - wanted.keys(),
        misshapen=[key for key in wanted.keys() & tensors.keys() if wanted[key].shape != tensors[key].shape],
    )
    module.load_state_dict({key: tensors[key].to(like.dtype) for key, like in wanted.items()}, assign=True)


def load_network(name: str, config: OfaConfig) -> Ofa:
    """The network of an OFA checkpoint, in float32."""
    tensors = {
        ".".join(_FAIRSEQ.get(part, part) for part in key.split(".")): tensor
        for key, tensor in _read_tensors(name).items()
        if not _UNUSED.fullmatch(key)
    }
    for key in _TABLE_COPIES:
        if key in tensors and _TABLE in tensors and not torch.equal(tensors[key], tensors[_TABLE]):
            raise AlcieError(f"In the checkpoint '{name}', {key} differs from {_TABLE}; OFA ties the two")
        tensors.pop(key, None)
    with torch.device("meta"):
        network = Ofa(config)
    _fill(network, tensors, name)
    return network


def load_trunk(name: str, trunk: nn.Module) -> None:
    """Fill `trunk` with the first three stages of a whole ResNet."""
    tensors = _read_tensors(name)
    _fill(trunk, {key: tensors[key] for key in tensors if not key.startswith(("layer4.", "fc."))}, name)
