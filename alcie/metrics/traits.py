"""Numbers that describe a training caption beside its domain's others, and hold none of its text."""

from collections import Counter
from math import hypot, sqrt
from statistics import fmean

import numpy as np
import pandas as pd

from alcie.data import split_references
from alcie.metrics.text import words

TRAITS = ["rare_words", "words", "outlier"]
RARE = 0.01
OUTLIERS = 0.1


def _of_domain(cells: pd.Series) -> pd.DataFrame:
    images = [[words(caption) for caption in split_references(cell)] for cell in cells]
    images_with = Counter(word for captions in images for word in set().union(*captions))
    few, size = max(1, RARE * len(images)), hypot(*images_with.values()) or 1

    def measure(caption: list[str]) -> tuple[float, float, float]:
        rare = sum(images_with[word] <= few for word in caption) / max(len(caption), 1)
        cosine = sum(images_with[word] for word in set(caption)) / size / sqrt(len(set(caption)) or 1)
        return rare, len(caption), cosine

    rows = [list(map(fmean, zip(*map(measure, captions), strict=True))) for captions in images]
    rare, length, cosine = np.round(rows, 6).T
    outlier = (cosine < np.quantile(cosine, OUTLIERS)).astype(int)
    return pd.DataFrame({"rare_words": rare, "words": length, "outlier": outlier}, cells.index)


def caption_traits(catalogue: pd.DataFrame) -> pd.DataFrame:
    """For each training image, as a mean over its captions:

    - `rare_words`: the share of its words that at most `RARE` of the domain's images have, or no other;
    - `words`: its length;
    - `outlier`: 1 if it is among the `OUTLIERS` least like the domain's mean bag of words, by cosine.
    """
    train = catalogue[catalogue["split"] == "train"]
    traits = pd.concat(_of_domain(cells) for _, cells in train.groupby("domain")["caption"])
    return train[["id", "domain"]].join(traits)
