"""A finished run as a captioner."""

from collections.abc import Sequence
from pathlib import Path

import torch

from alcie.config.runs import stored_settings
from alcie.data.images import inspect
from alcie.errors import AlcieError
from alcie.models.captioner import Captioner
from alcie.models.devices import Device, choose_device
from alcie.models.encoding import open_inputs
from alcie.models.weights import read_tensors, set_weights
from alcie.store.folders import finished_manifest
from alcie.store.manifests import Manifest
from alcie.training.learner import build_captioner


def restore(captioner: Captioner, folder: Path, manifest: Manifest) -> None:
    """Give a fresh captioner a run's trained weights, which fit only the pretrained parts that it had."""
    for name, revision in captioner.revisions.items():
        if revision != manifest["revisions"][name]:
            raise AlcieError(
                f"{folder} was trained with '{name}' at revision {manifest['revisions'][name]}, not {revision}"
            )
    if not (path := folder / "model.safetensors").is_file():
        raise AlcieError(f"{folder} has no {path.name}, so it holds scores alone")
    set_weights(captioner, read_tensors(path), str(path))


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
    recipe = stored_settings(manifest)
    device = choose_device("auto", recipe.training.precision)
    if device.kind == "cpu" and manifest["device"] != "cpu":  # Most CPUs are far slower in half precision.
        device = Device()
    captioner = build_captioner(recipe.model, recipe.seed, device).eval()
    restore(captioner, Path(run), manifest)
    decoding = recipe.decoding.model_copy(update={"max_new_tokens": manifest["max_new_tokens"]})
    captions = []
    for start in range(0, len(locators), decoding.batch_size):
        batch = locators[start : start + decoding.batch_size]
        inputs = open_inputs(batch, captioner, device)
        with device.autocast():
            made = captioner.generate(inputs, decoding)
        captions += [" ".join(text.split()) for text, _ in made]
    return captions
