"""Where a model runs, and in what precision."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from alcie.base.errors import require_gpu
from alcie.base.timing import Moment, Now

_HALVES = {"fp16": torch.float16, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Device:
    """A torch device with the precision of its forward passes."""

    name: str = "cpu"
    precision: str = "fp32"

    @property
    def kind(self) -> str:
        """`cpu` or `cuda`."""
        return torch.device(self.name).type

    @property
    def make(self) -> str:
        """`cpu`, or the GPU's model. Caches go by `kind`, so that a cluster's several models share them."""
        return torch.cuda.get_device_name(self.name) if self.kind == "cuda" else self.kind

    def describe(self) -> dict[str, str | int]:
        """A manifest's record of where its run is trained."""
        return {"device": self.make, "threads": torch.get_num_threads()}

    @property
    def machine(self) -> dict[str, str | int]:
        """What a run is timed on. It is no part of a manifest."""
        return {
            "processor": torch.cpu.get_capabilities().get("cpu_name") or platform.machine(),
            **self.describe(),
        }

    @property
    def half(self) -> torch.dtype | None:
        """The type of mixed precision, if any."""
        return _HALVES.get(self.precision)

    def autocast(self) -> torch.autocast:
        """The context for a forward pass."""
        return torch.autocast(self.kind, self.half, enabled=bool(self.half))

    def seed(self, seed: int) -> None:
        """Seed the generator that dropout draws on."""
        torch.default_generator.manual_seed(seed)
        if self.kind == "cuda":
            torch.cuda.manual_seed(seed)

    def mark(self) -> Moment:
        """The moment at which the work that is queued now will be done."""
        if self.kind != "cuda":
            return Now()
        (event := torch.cuda.Event(enable_timing=True)).record()
        return event

    def wait(self) -> None:
        """Let queued work finish, so that a clock reading is true."""
        if self.kind == "cuda":
            torch.cuda.synchronize()


def choose_device(name: str, precision: str = "fp32") -> Device:
    """`auto` is CUDA where there is a GPU."""
    require_gpu(name, torch.cuda.is_available())
    device = Device(name if name != "auto" else "cuda" if torch.cuda.is_available() else "cpu", precision)
    if device.kind == "cuda":
        torch.backends.cuda.matmul.allow_tf32 = True  # Without it, float32 leaves the tensor cores idle.
        # cuDNN's attention plans anew for each shape, and captions come in every length (pytorch/pytorch#162073).
        torch.backends.cuda.enable_cudnn_sdp(False)
    return device


@contextmanager
def without_tf32() -> Iterator[None]:
    """True float32 products on a GPU too, for what must agree with a published value."""
    matmul = torch.backends.cuda.matmul
    before, matmul.allow_tf32 = matmul.fp32_precision == "tf32", False
    try:
        yield
    finally:
        matmul.allow_tf32 = before
