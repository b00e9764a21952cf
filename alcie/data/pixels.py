"""Any decoded image as the RGB that a person would see in it."""

import struct
from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps

MOST_ELONGATED = 200
"""Some models' processors refuse an image whose sides differ by more."""
_BLANK = 16
"""An image that spans fewer of the 256 levels shows nothing."""
_FULL_SCALES = (255, 4095, 65535)


def _is_blank(image: Image.Image) -> bool:
    return bool(np.ptp(image.getextrema(), axis=-1).max() < _BLANK)


def _eight_bit(image: Image.Image) -> Image.Image:
    """A file does not say how much of its range is used. Where no usual scale shows the picture, it is stretched."""
    values = np.asarray(image).astype(np.float32)
    shown = np.isfinite(values) & (values != image.info.get("transparency", np.nan))
    low, high = values.min(where=shown, initial=np.inf), values.max(where=shown, initial=-np.inf)
    scales = (1, *_FULL_SCALES) if image.mode == "F" else _FULL_SCALES
    black, white = 0, next((scale for scale in scales if high <= scale), high)
    if low < high and (low < 0 or (high - low) / white * 255 < _BLANK):
        black, white = low, high
    levels = np.where(shown, (values - black) / (white - black) * 255, 255)
    return Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))


def _opaque(image: Image.Image) -> Image.Image:
    """On white, unless only black shows it."""

    def on(colour: str) -> Image.Image:
        return Image.alpha_composite(Image.new("RGBA", image.size, colour), image.convert("RGBA"))

    return dark if _is_blank(light := on("white")) and not _is_blank(dark := on("black")) else light


def as_seen(image: Image.Image) -> Image.Image:
    """The image upright, in RGB and without its tags. `image` itself may be changed."""
    cut_to_eight_bits = ";16" in str(getattr(image, "tile", ""))
    image.load()
    # Pillow turns the pixels, then rewrites the camera's notes, which fails on the odd ones that viewers ignore.
    with suppress(AttributeError, SyntaxError, TypeError, ValueError, struct.error):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I") or image.mode == "F":
        image = _eight_bit(image)
    elif cut_to_eight_bits and image.mode == "RGB" and np.max(image.getextrema()) < _BLANK:
        image = image.point(lambda level: level * 17)  # Of 12 bits of colour, Pillow keeps the highest four.
    image = (_opaque(image) if image.has_transparency_data else image).convert("RGB")
    if max(image.size) > (longest := MOST_ELONGATED * min(image.size)):
        image = image.resize((min(image.width, longest), min(image.height, longest)))
    image.info = {}  # Pillow would write some of these tags into any file that is saved from it.
    return image
