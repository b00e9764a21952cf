"""The interface between a method and the loop. `alcie/training/loop.py` shows when each hook is called."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from alcie.base.errors import AlcieError
from alcie.memory.selection import Log
from alcie.models.captioner import Caption, Inputs, Prediction
from alcie.training.schedule import TrainingBatch

AnyRun: TypeAlias = Any
"""A `Run`, or in `prepare`, `route` and `caption` only its base, a `Model`. Both hold a method, so they come later."""
Result = TypeVar("Result")


class Method(nn.Module):
    """Plain training. A method overrides the hooks that it needs, and takes its `arguments` in `__init__`.

    Whatever must outlive a checkpoint goes into `kept`, or into a buffer or parameter that `__init__` registers.
    """

    uses_memory: ClassVar[bool] = False
    """Whether it reads stored samples. A strategy that names no selection then gets `random`."""
    needs_gradients: ClassVar[bool] = True
    """False if it also works with a captioner that is fitted, and has no weights to train."""
    shares_first_phase: ClassVar[bool] = False
    """True promises plain training on the first domain, which is then done once for all of a seed's strategies.
    `after_domain` is the only hook called there, and it must leave that domain's captions as they are."""
    keeps_domains_apart: ClassVar[bool] = False
    """True if it holds weights for each domain. `alcie learn` then teaches it known domains one by one, under their
    own names. Otherwise all that is new in them is one phase, under a name such as `(update 1)`."""

    def __init__(self) -> None:
        super().__init__()
        self.kept: dict[str, Tensor] = {}
        """Tensors of any shape, by any name. They are saved with each checkpoint, and with the run."""

    def prepare(self, run: AnyRun) -> None:
        """The captioner has been built, and nothing stored has been loaded yet. Called in every process."""

    def before_domain(self, run: AnyRun, domain: str) -> None:
        """A domain is about to be learned. Not called again when a run resumes within it."""

    def pooled(self, run: AnyRun, batch: TrainingBatch) -> np.ndarray:
        """Stored rows that join the batch's own pass, and share its mean loss."""
        return batch.rows[:0]

    def losses(self, run: AnyRun, batch: TrainingBatch, prediction: Prediction) -> Iterable[Tensor]:
        """Terms to add to the batch's loss."""
        return ()

    def after_batch(self, run: AnyRun, batch: TrainingBatch) -> None:
        """The batch's gradients are in, and its activations freed. `run.backward` can add those of another pass."""

    def before_step(self, run: AnyRun) -> None:
        """The gradients are complete and unscaled, and are about to be clipped and applied."""

    def after_domain(self, run: AnyRun, domain: str, log: Log) -> None:
        """A domain has been learned, and the buffer filled. Its images are captioned next."""

    def route(
        self,
        run: AnyRun,
        count: int,
        embed: Callable[[], np.ndarray],
        work: Callable[[np.ndarray], list[Result]],
    ) -> list[Result]:
        """Choose the weights for `count` images, whose embeddings `embed` gives. Returns a result for each.

        `work` captions the images at some places of the batch, with the weights as they stand.
        """
        return work(np.arange(count))

    def caption(self, run: AnyRun, images: Inputs) -> list[Caption]:
        """Caption a batch, without being told its domain."""
        return run.generate(images)

    def tables(self, run: AnyRun) -> dict[str, pd.DataFrame]:
        """CSV files for the finished run's folder. kept.csv has the bytes of `logits/...`, and of all else."""
        sizes = dict.fromkeys(("logits", "weights"), 0)
        for name, value in self.tensors().items():
            sizes["logits" if name.startswith("kept/logits/") else "weights"] += value.nbytes
        return {"kept.csv": pd.DataFrame([sizes])} if any(sizes.values()) else {}

    def tensors(self) -> dict[str, Tensor]:
        """All that is saved. Refuses a tensor that would be lost, since a resumed run would differ in silence."""
        for name, value in vars(self).items():
            if name != "kept" and not name.startswith("_") and _holds_tensor(value):
                raise AlcieError(
                    f"{type(self).__name__}.{name} holds tensors that no checkpoint would save. Put them in "
                    "self.kept, or begin the name with _ if they last for one step only"
                )
        return self.state_dict() | {f"kept/{name}": value.detach() for name, value in self.kept.items()}

    def restore(self, tensors: Mapping[str, Tensor], device: str) -> None:
        """Undo `tensors`. With none, as after a shared first phase, the method stays as it is."""
        for key, value in tensors.items():
            owner, _, name = key.rpartition(".")
            if key.startswith("kept/"):
                self.kept[key.removeprefix("kept/")] = value.to(device)
            elif isinstance(own := getattr(self.get_submodule(owner), name, None), nn.Parameter):
                own.data = value.to(device)
            else:
                self.get_submodule(owner).register_buffer(name, value.to(device))


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_tensor, value.values() if isinstance(value, dict) else value))
    return torch.is_tensor(value)


def number(name: str, value: Any, most: float = math.inf, positive: bool = False) -> float:
    """Check an argument that must be a finite number from 0 to `most`."""
    if type(value) is bool or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{name} must be a number")
    if not 0 <= value <= most or (positive and value == 0):
        limit = f" and at most {most:g}" if most < math.inf else ""
        raise ValueError(f"{name} must be {'above' if positive else 'at least'} 0{limit}")
    return float(value)


def count(name: str, value: Any, least: int = 1) -> int:
    """Check an argument that must be a whole number."""
    if type(value) is not int or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}")
    return value
