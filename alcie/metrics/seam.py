"""What a metric is given, and what it returns.

A metric is a function of `candidates`, a caption an image, and `references`, a list of captions an image. It returns a
score an image, whose mean is the corpus's score, or else `(corpus score, scores)`. Higher is better. It also gets
whichever of `images`, `categories` and `training` it names as parameters.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from alcie.data.images import open_image

References = Sequence[Sequence[str]]
Scores = tuple[float, np.ndarray]
"""A corpus's score, and each image's."""
EXTRAS = ("images", "categories", "training")


@dataclass(frozen=True)
class Images(Sequence):
    """PIL images, each opened when it is asked for."""

    locators: Sequence[str]
    digests: Sequence[str]

    def __len__(self) -> int:
        return len(self.locators)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return Images(self.locators[at], self.digests[at])
        return open_image(self.locators[at])


@dataclass(frozen=True)
class Targets:
    """What captions are scored against. Bare captions have only references."""

    references: References
    images: Images | None = None
    categories: Sequence[str] | None = None
    training: pd.DataFrame | None = None
    """The training images' `caption` and `category`. The latter is categorical, over all of the data's."""


def joined(parts: Sequence[Targets]) -> Targets:
    """Several domains' targets, one after another."""
    images = [part.images for part in parts if part.images]
    return Targets(
        [own for part in parts for own in part.references],
        Images([at for own in images for at in own.locators], [at for own in images for at in own.digests]),
        [category for part in parts for category in part.categories or ()],
        parts[0].training,
    )


def extras(function: Callable[..., Any]) -> list[str]:
    """What a metric asks for besides candidates and references."""
    return [name for name in EXTRAS if name in inspect.signature(function).parameters]


def as_scores(result: Any, count: int) -> Scores:
    """A metric's result, checked."""
    if not hasattr(result, "__iter__"):
        raise TypeError(f"it gave {result!r}, but must return a score for each caption")
    pooled = isinstance(result, tuple) and len(result) == 2 and np.ndim(result[1]) > 0
    items = np.array([float(score) for score in (result[1] if pooled else result)])
    if len(items) != count:
        raise ValueError(f"it gave {len(items)} scores for {count} captions")
    corpus = float(result[0]) if pooled else math.fsum(items) / count
    if not np.isfinite([corpus, *items]).all():
        raise ValueError("it gave a score that is not a finite number")
    return corpus, items
