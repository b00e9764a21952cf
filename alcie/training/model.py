"""A captioner with its method: all that captioning needs, during a run or after it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from alcie.base.errors import AlcieError
from alcie.config.models import ModelSettings
from alcie.config.runs import RunSettings
from alcie.models.captioner import Caption, Captioner, Inputs
from alcie.models.devices import Device
from alcie.models.kinds import build
from alcie.models.loops import cut_loops
from alcie.models.weights import halve_frozen, read_tensors, set_weights, trained_weights, write_tensors
from alcie.training.method import Method

BuildMethod = Callable[[RunSettings], Method]
"""Called once the captioner is built, so that a method's own new weights follow the seed too."""


def build_captioner(settings: ModelSettings, seed: int, device: Device) -> Captioner:
    """A fresh captioner on the device."""
    device.seed(seed)
    captioner = build(settings)
    if device.half:
        halve_frozen(captioner, device.half)
    return captioner.to(device.name)


class Model:
    """Fresh, until `restore` gives it what a finished run has learned."""

    def __init__(self, settings: RunSettings, device: Device, *, build_method: BuildMethod) -> None:
        self.settings, self.device, self.decoding = settings, device, settings.decoding
        self.captioner = build_captioner(settings.model, settings.random_seed, device).eval()
        self.method: Method = build_method(settings).to(device.name)
        self.method.prepare(self)

    @property
    def weights(self) -> dict[str, nn.Parameter]:
        """The captioner's trainable weights, by name."""
        return {name: weight for name, weight in self.captioner.named_parameters() if weight.requires_grad}

    @torch.no_grad()
    def generate(self, images: Inputs) -> list[Caption]:
        """Caption a batch with the weights as they stand."""
        self.captioner.eval()
        with self.device.autocast():
            made = self.captioner.generate(images, self.decoding)
        if not self.decoding.cut_loops:
            return made
        return [Caption(cut_loops(text) if truncated else text, truncated) for text, truncated in made]

    def save(self, folder: Path) -> None:
        """Write the trained weights, and whatever the method keeps."""
        write_tensors(folder / "model.safetensors", trained_weights(self.captioner, copy=False))
        if tensors := self.method.tensors():
            write_tensors(folder / "method.safetensors", tensors)

    def restore(self, folder: Path, manifest: dict[str, Any]) -> None:
        """Undo `save`. The weights fit only the pretrained parts that the run had."""
        for name, revision in self.captioner.revisions.items():
            if revision != (had := manifest["revisions"].get(name, revision)):
                raise AlcieError(f"{folder} was trained with '{name}' at revision {had}, not {revision}")
        if not (path := folder / "model.safetensors").is_file():
            raise AlcieError(f"{folder} has no {path.name}, so it holds scores alone")
        set_weights(self.captioner, read_tensors(path), str(path))
        if (path := folder / "method.safetensors").name in manifest.get("files", ()):
            self.method.restore(read_tensors(path), self.device.name)
