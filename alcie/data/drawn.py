"""A synthetic catalogue that needs no download: flat garments, captioned from what can be seen in them."""

import itertools
import math
import random

import pandas as pd
from PIL import Image, ImageDraw

SIZE = (168, 224)
COLOURS = {
    "red": (215, 30, 35),
    "blue": (30, 80, 220),
    "green": (25, 155, 60),
    "yellow": (250, 205, 15),
    "black": (28, 28, 32),
    "pink": (255, 130, 200),
}
PATTERNS = ("plain", "striped", "dotted")
WORDING = {
    "accessories": "{colour} {pattern} {kind} with a {detail} charm",
    "bottoms": "{pattern} {kind} in {colour} featuring {detail} patch",
    "dresses": "elegant {detail} print {pattern} {colour} evening {kind}",
    "outerwear": "warm winter {kind} {colour} {pattern} {detail} badge",
    "shoes": "{detail} logo on {colour} {pattern} leather {kind}",
    "tops": "soft cotton {pattern} {colour} {detail} graphic {kind}",
}

# An outline is x y pairs on a 100 x 100 canvas. One that starts with | is mirrored left to right.
OUTLINES = {
    "accessories": {
        "bag": "| 50 10 66 13 74 36 88 36 96 84 50 84 50 36 66 36 61 19 50 16",
        "backpack": "| 50 6 68 10 80 24 82 50 95 52 95 82 82 84 78 94 50 94",
        "wallet": "| 50 30 92 30 96 34 96 72 92 76 50 76",
    },
    "bottoms": {
        "pants": "| 50 4 76 4 82 50 80 97 58 97 50 62",
        "shorts": "| 50 28 82 28 96 74 58 80 50 66",
        "skirt": "| 50 24 68 24 97 78 74 84 50 85",
    },
    "dresses": {
        "dress": "| 50 20 60 12 72 13 90 26 82 35 70 30 66 42 88 80 50 82",
        "gown": "| 50 8 64 3 66 12 60 30 76 48 92 70 98 96 50 98",
        "slip": "| 50 26 61 20 62 3 67 3 72 28 70 44 76 62 72 92 50 92",
    },
    "outerwear": {
        "coat": "| 50 16 58 3 66 9 82 13 98 60 86 62 76 34 84 97 50 97",
        "jacket": "| 50 8 64 12 67 26 84 30 98 74 85 76 77 48 77 76 50 76",
        "vest": "| 50 38 62 14 76 16 76 36 86 44 86 80 62 90 50 80",
    },
    "shoes": {
        "boot": "16 10 66 10 66 62 94 74 97 90 40 90 38 85 32 90 14 90",
        "sneaker": "4 36 22 42 42 32 70 50 94 58 98 76 3 76",
        "heel": "8 22 30 32 62 42 76 64 98 78 96 86 60 86 36 68 20 58 17 88 10 88 4 42",
    },
    "tops": {
        "shirt": "| 50 24 62 16 78 19 98 38 86 48 77 41 77 84 50 84",
        "sweater": "| 50 8 62 8 63 18 82 22 98 82 86 84 76 46 76 80 50 80",
        "tank": "| 50 34 61 29 64 12 72 12 73 32 80 42 80 88 50 88",
    },
}
_TURN = [step * math.tau / 40 for step in range(40)]
# Points around (0, 0), about 1 away.
DETAILS = {
    "star": [
        (math.sin(angle) * reach, -math.cos(angle) * reach)
        for angle, reach in zip(_TURN[::4], itertools.cycle((1.2, 0.5)))
    ],
    "heart": [
        (math.sin(t) ** 3, (5 * math.cos(2 * t) + 2 * math.cos(3 * t) - 13 * math.cos(t)) / 16) for t in _TURN
    ],
    "square": [(-0.8, -0.8), (0.8, -0.8), (0.8, 0.8), (-0.8, 0.8)],
}


def drawn_rows(products: int, views: int) -> pd.DataFrame:
    """The catalogue's rows. No two products share a caption, and asking for more only adds rows."""
    rows = []
    for domain, wording in WORDING.items():
        designs = list(itertools.product(OUTLINES[domain], COLOURS, PATTERNS, DETAILS))
        designs.sort(key=lambda design: random.Random(" ".join(design)).random())
        for number, (kind, colour, pattern, detail) in enumerate(designs[:products]):
            caption = wording.format(kind=kind, colour=colour, pattern=pattern, detail=detail)
            product = f"drawn-{domain}-{number:03}"
            for view in range(views):
                image = f"drawn:{domain}/{kind}/{colour}/{pattern}/{detail}/{view}"
                rows.append((f"{product}-{view}", image, caption, domain, product))
    return pd.DataFrame(rows, columns=["id", "image", "caption", "category", "product"])


def _outline(domain: str, kind: str) -> list[tuple[float, float]]:
    text = OUTLINES[domain][kind]
    numbers = [float(number) for number in text.lstrip("|").split()]
    points = list(zip(numbers[::2], numbers[1::2], strict=True))
    return points + [(100 - x, y) for x, y in reversed(points)] if text.startswith("|") else points


def _cloth(colour: str, pattern: str, shift: int) -> Image.Image:
    cloth = Image.new("RGB", SIZE, COLOURS[colour])
    pen = ImageDraw.Draw(cloth)
    for row, y in enumerate(range(-shift, SIZE[1], 22)):
        if pattern == "striped":
            pen.rectangle((0, y, SIZE[0], y + 7), "white")
        elif pattern == "dotted":
            for x in range(-11 * (row % 2), SIZE[0], 22):
                pen.ellipse((x, y, x + 10, y + 10), "white")
    return cloth


def draw(design: str) -> Image.Image:
    """Draw `domain/kind/colour/pattern/detail/view`. Views differ in size, tilt, position and backdrop."""
    domain, kind, colour, pattern, detail, _view = design.split("/")
    chance = random.Random(design)
    scale, tilt = chance.uniform(0.88, 1.0), chance.uniform(-0.1, 0.1)
    centre = SIZE[0] / 2 + chance.uniform(-4, 4), SIZE[1] / 2 + chance.uniform(-5, 5)

    def place(x: float, y: float) -> tuple[float, float]:
        x, y = x * scale, y * scale
        return centre[0] + x - tilt * y, centre[1] + y + tilt * x

    outline = [place((x - 50) * 1.64, (y - 50) * 2.16) for x, y in _outline(domain, kind)]
    mask = Image.new("1", SIZE)
    ImageDraw.Draw(mask).polygon(outline, 1)
    image = Image.new("RGB", SIZE, (int(chance.uniform(222, 244)),) * 3)
    image.paste(_cloth(colour, pattern, int(chance.uniform(0, 22))), mask=mask)
    pen = ImageDraw.Draw(image)
    pen.line([*outline, outline[0]], "black", 2)
    left = -14 if domain == "shoes" else 0
    emblem = [place(left + 31 * x, 2 + 31 * y) for x, y in DETAILS[detail]]
    pen.polygon(emblem, "white")
    pen.line([*emblem, *emblem[:2]], "black", 5, joint="curve")
    return image
