"""A finished run as a captioner."""

from collections.abc import Sequence
from pathlib import Path

import torch

from alcie.config.runs import stored_settings
from alcie.data.images import inspect
from alcie.errors import AlcieError
from alcie.models.devices import Device, choose_device
from alcie.models.encoding import open_inputs
from alcie.store.folders import finished_manifest
from alcie.training.model import Model


@torch.no_grad()
def caption(run: str | Path, images: Sequence[str | Path]) -> list[str]:
    """A caption for each image file, from the finished run in the folder `run`."""
    manifest = finished_manifest(Path(run))
    locators = [
        str(Path(image).absolute()) for image in ([images] if isinstance(images, str | Path) else images)
    ]
    for locator in locators:
        if Path(locator).is_dir():
            raise AlcieError(f"{locator} is a folder. Name its images, as in {Path(locator) / '*.jpg'}")
        inspect(locator)
    settings = stored_settings(manifest)
    device = choose_device("auto", settings.training.precision)
    if device.kind == "cpu" and manifest["device"] != "cpu":  # Most CPUs are far slower in half precision.
        device = Device()
    model = Model(settings, device)
    model.restore(Path(run), manifest)
    model.decoding = decoding = settings.decoding.model_copy(
        update={"max_new_tokens": manifest["max_new_tokens"]}
    )
    captions = []
    for start in range(0, len(locators), decoding.batch_size):
        batch = locators[start : start + decoding.batch_size]
        made = model.method.caption(model, open_inputs(batch, model.captioner, device))
        captions += [" ".join(text.split()) for text, _ in made]
    return captions
