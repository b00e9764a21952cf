"""A frozen vision transformer's products in 8-bit integers, through oneDNN.

Each token has its own scale, so no image depends on another. A few channels are far larger than the rest, and would
leave those no bits. Inputs and weights are therefore both turned by a Hadamard matrix, which spreads them and
cancels in the product (QuaRot, Ashkboos et al. 2024). Nothing has to be calibrated.
"""

from functools import cache, cached_property, lru_cache
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import GELUTanh

_BLOCK = 16
"""Channels that are turned together. Larger blocks cost more, and were no more exact."""


@cache
def is_fast() -> bool:
    """Whether the processor sums products of bytes in 32 bits. Older ones sum in 16, which overflows."""
    has = torch.cpu.get_capabilities()
    return bool(torch.backends.mkldnn.is_available() and (has.get("avx512_vnni") or has.get("avx_vnni")))


@cache
def _rotation(device: torch.device) -> Tensor:
    return torch.tensor(hadamard(_BLOCK) / _BLOCK**0.5, dtype=torch.float32, device=device)


@lru_cache(maxsize=1)  # Queries, keys and values are made of one tensor.
def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each row turned, as signed bytes, and its scale."""
    rows = (rows.reshape(-1, _BLOCK) @ _rotation(rows.device)).view(-1, rows.shape[-1])
    scales = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_(min=1e-12) / 127
    return rows.mul_(1 / scales).round_().to(torch.int8), scales


class Int8Linear(nn.Linear):
    """Where the integer product would not be fast, the same numbers are multiplied in float32."""

    @cached_property
    def _packed(self) -> tuple[Any, Tensor, Tensor]:
        weight, scales = _rounded(self.weight.detach())
        packed = torch.ops.onednn.qlinear_prepack(weight, None)
        return packed, scales[:, 0], torch.zeros(len(weight), dtype=torch.long)

    @cached_property
    def _plain(self) -> Tensor:
        weight, scales = _rounded(self.weight.detach())
        return weight * scales

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            rows, scales = _rounded(inputs.float())
            if inputs.is_cpu and is_fast():
                unfused: tuple[Any, ...] = (None, 1.0, 0, torch.float32, "none", [], "")
                unsigned = (
                    rows.view(torch.uint8) ^ 128
                )  # With signed inputs, oneDNN takes a very slow kernel.
                product = torch.ops.onednn.qlinear_pointwise(unsigned, 1.0, 128, *self._packed, *unfused)
            else:
                product = functional.linear(rows.float(), self._plain)
            bias = product.new_zeros(()) if self.bias is None else self.bias
            return torch.addcmul(bias, product, scales, out=product).view(*inputs.shape[:-1], -1)


def quantise(tower: nn.Module) -> None:
    """Change the linear layers of a frozen tower's blocks, in place. Their weights must not change afterwards."""
    for path, module in list(tower.named_modules()):
        in_block = any(
            part.isdecimal() for part in path.split(".")
        )  # A head costs nothing, and would lose most.
        if in_block and type(module) is nn.Linear and module.in_features % _BLOCK == 0:
            module.__class__ = Int8Linear
        elif in_block and isinstance(module, GELUTanh):
            tower.set_submodule(path, nn.GELU())  # Several times as fast, and closer than a byte can tell.
