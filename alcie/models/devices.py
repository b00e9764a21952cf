"""Where a model runs, and in what precision."""

import platform
from dataclasses import dataclass

import torch

from alcie.base.errors import require_gpu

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
        """`cpu`, or the GPU's model: two models may round differently."""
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

    def wait(self) -> None:
        """Let queued work finish, so that a clock reading is true."""
        if self.kind == "cuda":
            torch.cuda.synchronize()


def choose_device(name: str, precision: str = "fp32") -> Device:
    """`auto` is CUDA where there is a GPU."""
    require_gpu(name, torch.cuda.is_available())
    return Device(name if name != "auto" else "cuda" if torch.cuda.is_available() else "cpu", precision)
