"""General ability: a pretrained model's loss on its own earlier descriptions of images from outside the catalogue."""

import hashlib
import logging
import random
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageDraw

from alcie.base.errors import AlcieError
from alcie.base.layout import UNTRAINED
from alcie.base.timing import timed
from alcie.config.models import Decoding, General
from alcie.data.images import open_image
from alcie.models.captioner import Inputs
from alcie.models.devices import Device
from alcie.models.encoding import image_inputs
from alcie.models.losses import token_losses
from alcie.training.state import State

log = logging.getLogger(__name__)
_BATCH = 8
_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")


def draw_scene(number: int) -> Image.Image:
    """A landscape by day or night, with a house, a tree, a boat or a car."""
    chance, night, thing = random.Random(number), number // 4 % 2, number % 4
    image = Image.new("RGB", (224, 224), "midnightblue" if night else "skyblue")
    pen, x, sun = ImageDraw.Draw(image), chance.randrange(20, 100), chance.randrange(10, 170)
    colour = chance.choice(["red", "orange", "purple", "white", "gold"])
    pen.ellipse((sun, 10, sun + 40, 50), "ivory" if night else "yellow")
    pen.rectangle((0, 160, 224, 224), ("green", "olive", "royalblue", "gray")[thing])
    if thing == 0:
        pen.rectangle((x, 110, x + 100, 180), colour)
        pen.polygon((x - 10, 110, x + 50, 60, x + 110, 110), "brown")
        pen.rectangle((x + 40, 140, x + 62, 180), "black")
    elif thing == 1:
        pen.rectangle((x + 42, 120, x + 58, 190), "saddlebrown")
        pen.ellipse((x + 5, 55, x + 95, 140), "darkgreen")
    elif thing == 2:
        pen.polygon((x, 155, x + 110, 155, x + 90, 185, x + 20, 185), "saddlebrown")
        pen.polygon((x + 50, 60, x + 50, 150, x + 105, 150), colour)
    else:
        pen.rounded_rectangle((x, 140, x + 120, 175), 8, colour)
        pen.rounded_rectangle((x + 25, 115, x + 90, 150), 10, colour)
        for wheel in (x + 15, x + 80):
            pen.ellipse((wheel, 162, wheel + 26, 188), "black")
    return image


class GeneralAbility:
    """Measures a captioner that can be given another instruction, if its settings have `general`."""

    def __init__(self, settings: General | None, captioner: Any, device: Device) -> None:
        self._settings: Any = settings
        self._captioner, self._device = captioner, device

    @cached_property
    def _images(self) -> dict[str, Image.Image]:
        """By name: the folder's first files, or drawn scenes."""
        if self._settings.images is None:
            return {f"drawn {number}": draw_scene(number) for number in range(self._settings.count)}
        folder = Path(self._settings.images).expanduser()
        files = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in _SUFFIXES)
        if not files:
            raise AlcieError(f"general.images: {folder} is not a folder with images. Null draws some")
        return {
            path.relative_to(folder).as_posix(): open_image(path) for path in files[: self._settings.count]
        }

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(b"".join(image.tobytes() for image in self._images.values())).hexdigest()[:16]

    @cached_property
    def _batches(self) -> list[Inputs]:
        images = list(self._images.values())
        starts = range(0, len(images), _BATCH)
        return [image_inputs(images[at : at + _BATCH], self._captioner, self._device) for at in starts]

    def check(self) -> None:
        """Refuse images that cannot be read, before any long work."""
        if self._settings:
            _ = self._images

    @timed("validation")
    @torch.no_grad()
    def record(self, state: State, after: str) -> None:
        """Add the loss to `state.general`. The untrained model writes the descriptions first."""
        general = state.general
        # It begins with the untrained model, once, or not at all.
        if not self._settings or bool(general) == (after == UNTRAINED):
            return
        if general and not self._unchanged(general["digest"]):
            log.warning(
                "The images of general.images are not those that the run began with, so it is not measured"
            )
            return
        self._captioner.eval()
        with self._captioner.asking(self._settings.prompt), self._device.autocast():
            if not general:
                general |= {"digest": self._digest, "descriptions": self._describe(), "losses": {}}
            general["losses"][after] = round(self._loss(general["descriptions"]), 6)

    def _unchanged(self, digest: str) -> bool:
        try:
            return self._digest == digest
        except AlcieError:  # A finished run may have moved away from them, and can learn all the same.
            return False

    def _describe(self) -> list[dict[str, Any]]:
        decoding = Decoding(max_new_tokens=self._settings.max_tokens)
        made = [caption for batch in self._batches for caption in self._captioner.generate(batch, decoding)]
        return [
            {"image": name, **caption._asdict()} for name, caption in zip(self._images, made, strict=True)
        ]

    def _loss(self, descriptions: list[dict[str, Any]]) -> float:
        tokens = self._captioner.tokenize([each["text"] for each in descriptions])
        # One that was cut off has not ended, so its end token is no target.
        tokens = [
            ids[:-1] or ids if each["truncated"] else ids
            for ids, each in zip(tokens, descriptions, strict=True)
        ]
        losses = [
            token_losses(self._captioner.predict(batch, tokens[at * _BATCH : (at + 1) * _BATCH]))
            for at, batch in enumerate(self._batches)
        ]
        return torch.cat(losses).mean().item()
