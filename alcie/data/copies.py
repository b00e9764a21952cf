"""Which images are one photograph: identical files, and copies that were resaved or resized.

Sketches (see `images.inspect`) find the few look-alikes of each image, and a finer comparison decides. No part of two
copies may differ much, so a logo or a label tells two products apart however much white they share.
"""

from functools import lru_cache

import numpy as np
import pandas as pd
from PIL import Image

from alcie.data.groups import connect_pairs
from alcie.data.images import SKETCH_SIDE, open_reduced, reading_order

LOOK_ALIKES = 16
"""Each image is compared with at most so many others, the most alike."""
# Differences are in levels of 0 to 255.
_ALIKE = 8
_SAME_BY_SKETCH = 5
_SAME = 16
_NOISE = 0.3
"""Copies differ by less than this share of their contrast. So a blank image is a copy of nothing."""
_CELLS = {512: 128, 256: 64, 96: 32, 0: 16}
"""The cells a side in which an image is compared, by the pixels of its shorter side."""
Detail = tuple[Image.Image, Image.Image]


@lru_cache(maxsize=5_000)
def _detail(locator: str, _digest: str) -> Detail:
    """An image's brightness and, more coarsely, its colours."""
    image = open_reduced(locator, max(_CELLS))
    cells = next(cells for side, cells in _CELLS.items() if min(image.size) >= side)
    small = image.resize((cells, cells)).convert("YCbCr")
    return small.getchannel("Y"), small.resize((cells // 4, cells // 4))


def _difference(one: Image.Image, other: Image.Image) -> np.ndarray:
    size = min(one.size, other.size)
    return np.asarray(one.resize(size), np.int16) - np.asarray(other.resize(size))


def _same(one: Detail, other: Detail) -> bool:
    brightness, colours = map(_difference, one, other)
    largest = max(np.abs(brightness).max(), np.abs(colours).max())
    return bool(largest <= _SAME and brightness.std() < _NOISE * np.asarray(one[0]).std())


def _same_by_sketch(one: np.ndarray, other: np.ndarray) -> bool:
    contrast = one[: SKETCH_SIDE**2].std()
    return bool(np.abs(one - other).max() <= _SAME_BY_SKETCH < contrast)


def _look_alikes(sketches: np.ndarray) -> list[list[int]]:
    """Pairs of positions."""
    from scipy.spatial import KDTree

    count = len(sketches)
    nearest = KDTree(sketches).query(sketches, LOOK_ALIKES + 1, p=np.inf, distance_upper_bound=_ALIKE + 0.5)[
        1
    ]
    pairs = np.sort([np.arange(count).repeat(LOOK_ALIKES + 1), nearest.ravel()], axis=0).T
    return np.unique(pairs[(pairs[:, 0] < pairs[:, 1]) & (pairs[:, 1] < count)], axis=0).tolist()


def photographs(table: pd.DataFrame) -> np.ndarray:
    """A number for each row, which the copies of one photograph share. It reads `image`, `digest` and `sketch`.

    A run does not hold most of its training images. Such a row has no `image`, and goes by its sketch alone.
    """
    files = pd.factorize(table["digest"])[0]
    known = table.assign(file=files)[table["sketch"] != ""]
    known = known.sort_values("image", ascending=False).drop_duplicates("file").sort_values("digest")
    if len(known) < 2:
        return files
    sketches = np.array([list(bytes.fromhex(sketch)) for sketch in known["sketch"]], dtype=float)
    locators, digests, pairs = known["image"].tolist(), known["digest"].tolist(), _look_alikes(sketches)
    needed = {at for pair in pairs for at in pair if locators[at]}
    details = {
        at: _detail(locators[at], digests[at])
        for at in sorted(needed, key=lambda at: reading_order(locators[at]))
    }

    def same(one: int, other: int) -> bool:
        if one in details and other in details:
            return _same(details[one], details[other])
        return _same_by_sketch(sketches[one], sketches[other])

    copies = known["file"].to_numpy()[
        np.array([pair for pair in pairs if same(*pair)], dtype=int).reshape(-1, 2)
    ]
    return connect_pairs(files.max() + 1, copies[:, 0], copies[:, 1])[files]


def crossing_pairs(copies: np.ndarray, splits: np.ndarray) -> int:
    """How many pairs of rows are one photograph, by the numbers of `photographs`, and lie in two splits."""
    rows = pd.DataFrame({"copies": copies, "splits": splits})
    return int((rows["copies"].value_counts() ** 2).sum() - (rows.value_counts() ** 2).sum()) // 2
