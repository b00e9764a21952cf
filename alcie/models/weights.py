"""The part of a captioner that training changes, as safetensors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from alcie.base.errors import Damaged
from alcie.base.files import atomic
from alcie.models.hub import refuse_mismatch

Norm: TypeAlias = nn.BatchNorm1d | nn.BatchNorm2d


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


def adapters(weights: Mapping[str, Tensor]) -> dict[str, tuple[str, str]]:
    """Each linear layer that has one of peft's LoRA adapters among `weights`, with the names of its A and B."""
    downs = [name for name, weight in weights.items() if ".lora_A." in name and weight.ndim == 2]
    return {name.partition(".lora_A.")[0]: (name, name.replace(".lora_A.", ".lora_B.")) for name in downs}


@torch.no_grad()
def set_weights(model: nn.Module, weights: dict[str, Tensor], name: str) -> None:
    """Undo `trained_weights`; refuse weights that belong to another model.

    Only an adapter's rank may differ, and a buffer that is still empty takes the size of what was fitted.
    """
    own = _changing(model)
    for key in own.keys() & weights.keys():
        if not own[key].numel():
            own[key].resize_(weights[key].shape)
    for down, up in adapters(weights).values():
        if {down, up} <= own.keys() and len(own[down]) != (rank := len(weights[down])):
            own[down].data = own[down].new_empty(rank, own[down].shape[1])
            own[up].data = own[up].new_empty(len(own[up]), rank)
    misshapen = [key for key in own.keys() & weights.keys() if own[key].shape != weights[key].shape]
    refuse_mismatch(name, own.keys() - weights.keys(), weights.keys() - own.keys(), misshapen)
    for key, value in own.items():
        value.copy_(weights[key])


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """No dropout, and BatchNorm's running statistics."""
    training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(training)


def learning_norms(model: nn.Module) -> dict[str, Norm]:
    """The BatchNorm layers whose statistics the next pass would move, by name."""
    return {name: part for name, part in model.named_modules() if isinstance(part, Norm) and part.training}


@contextmanager
def fixed_statistics(model: nn.Module, fixed: bool = True) -> Iterator[None]:
    """Have BatchNorm use its running statistics, and leave them alone. Those of a few samples are noise."""
    layers = [norm.eval() for norm in learning_norms(model).values()] if fixed and model.training else []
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
        save_file({name: value.cpu().contiguous() for name, value in tensors.items()}, scratch)
        scratch.chmod(mode)


def read_tensors(path: Path, remedy: str = "Copy it again") -> dict[str, Tensor]:
    """Read what `write_tensors` wrote."""
    try:
        return load_file(path, backend="pread")
    except SafetensorError as error:
        raise Damaged(path, remedy) from error
