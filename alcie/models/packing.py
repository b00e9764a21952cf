"""Frozen linear layers through oneDNN.

Its float32 product is over twice as fast as torch's default on AMD's processors. It also rounds differently, and
training amplifies that, so on those with AVX-512 a study repeats its captions only with it.
"""

from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn

_PACKED = ("forwards", "backwards")


@cache
def available() -> bool:
    """Whether the processor has AVX-512, and torch's private operators still work."""
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    inputs, weight = torch.arange(6.0).view(2, 3), torch.arange(12.0).view(4, 3)
    try:
        return torch.equal(_multiply(inputs, _reorder(weight)), inputs @ weight.T)
    except (AttributeError, RuntimeError, TypeError):
        return False


def keyed(key: str) -> str:
    """A cache's key for what such layers compute."""
    return f"{key} packed" if available() else key


def _reorder(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 256)  # A hint at the rows.


def _multiply(inputs: Tensor, packed: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), packed, bias, "none", [], "")


class PackedLinear(nn.Linear):
    """A frozen layer that keeps a copy of its weight in oneDNN's layout, made when it is first needed.

    On a GPU, under autocast and while its parameters are trained, it is a plain `nn.Linear`.
    """

    @cached_property
    def forwards(self) -> Tensor:
        """The packed weight."""
        return _reorder(self.weight)

    @cached_property
    def backwards(self) -> Tensor:
        """The packed transpose, which takes a gradient back to the inputs."""
        return _reorder(self.weight.T)

    def __getstate__(self) -> dict[str, Any]:
        """A copy packs its own weight, since torch can neither copy nor save oneDNN's."""
        return {key: value for key, value in super().__getstate__().items() if key not in _PACKED}

    def forward(self, inputs: Tensor) -> Tensor:
        trained = self.weight.requires_grad or (self.bias is not None and self.bias.requires_grad)
        single = inputs.dtype == self.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if trained or not (inputs.is_cpu and single and inputs.numel()):
            return super().forward(inputs)
        if inputs.requires_grad:
            return _Product.apply(inputs, self)
        return _multiply(inputs, self.forwards, self.bias)


class DirectLinear(PackedLinear):
    """The same with no copy, for large models. It is as fast from about fifty rows."""

    @property
    def forwards(self) -> Tensor:
        return self.weight

    @property
    def backwards(self) -> Tensor:
        return self.weight.T


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, layer: PackedLinear) -> Tensor:
        context.layer = layer
        return _multiply(inputs, layer.forwards, layer.bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _multiply(gradient, context.layer.backwards), None


def pack(model: nn.Module, copy: bool = True) -> None:
    """Speed up a model's frozen linear layers, in place. With `copy`, their weights must not change afterwards."""
    for module in model.modules() if available() else ():
        if type(module) is nn.Linear and not module.weight.requires_grad:
            module.__class__ = PackedLinear if copy else DirectLinear
