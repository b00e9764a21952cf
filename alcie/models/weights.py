"""The part of a captioner that training changes, as safetensors."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from alcie.base.errors import Damaged
from alcie.base.files import atomic
from alcie.models.hub import refuse_mismatch


def _changing(model: nn.Module) -> dict[str, Tensor]:
    persistent = model.state_dict().keys()
    buffers = {name: value for name, value in model.named_buffers() if name in persistent}
    return {name: value for name, value in model.named_parameters() if value.requires_grad} | buffers


def trained_weights(model: nn.Module, copy: bool = True) -> dict[str, Tensor]:
    """A copy, on the CPU, of the trainable parameters and persistent buffers; without `copy`, they themselves."""
    own = {name: value.detach() for name, value in _changing(model).items()}
    return {name: value.to("cpu", copy=True) for name, value in own.items()} if copy else own


def halve_frozen(model: nn.Module, dtype: torch.dtype) -> None:
    """Hold frozen linear layers in the precision to which autocast would round them at every use anyway."""
    tied = {id(module.weight) for module in model.modules() if isinstance(module, nn.Embedding)}
    for module in model.modules():
        frozen = not any(weight.requires_grad for weight in module.parameters(recurse=False))
        if isinstance(module, nn.Linear) and frozen and id(module.weight) not in tied:
            module.weight = nn.Parameter(module.weight.to(dtype), requires_grad=False)


@torch.no_grad()
def set_weights(model: nn.Module, weights: dict[str, Tensor], name: str) -> None:
    """Undo `trained_weights`; refuse weights that belong to another model."""
    own = _changing(model)
    misshapen = [key for key in own.keys() & weights.keys() if own[key].shape != weights[key].shape]
    refuse_mismatch(name, own.keys() - weights.keys(), weights.keys() - own.keys(), misshapen)
    for key, value in own.items():
        value.copy_(weights[key])


@contextmanager
def fixed_statistics(model: nn.Module, fixed: bool = True) -> Iterator[None]:
    """Have BatchNorm use its running statistics, and leave them alone. Those of a few samples are noise."""
    kinds = nn.BatchNorm1d | nn.BatchNorm2d
    modules = model.modules() if fixed and model.training else ()
    layers = [module.eval() for module in modules if isinstance(module, kinds) and module.training]
    try:
        yield
    finally:
        for layer in layers:
            layer.train()


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Write atomically, straight from the tensors' own memory."""
    with atomic(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode  # safetensors makes a file that only its owner can read.
        try:
            save_file({name: value.cpu().contiguous() for name, value in tensors.items()}, scratch)
        except SafetensorError as error:
            for number in map(int, re.findall(r"os error (\d+)", str(error))):
                raise OSError(number, os.strerror(number), str(path)) from error
            raise
        scratch.chmod(mode)


def read_tensors(path: Path, remedy: str = "Copy it again") -> dict[str, Tensor]:
    """Read what `write_tensors` wrote."""
    try:
        return load_file(path, backend="pread")
    except SafetensorError as error:
        raise Damaged(path, remedy) from error
