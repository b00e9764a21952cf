"""Made-up ratings with known effects, for trying the analysis. They say nothing about any model."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.ratings import ratings
from alcie.ratings.database import DIMENSIONS

_IMAGES = {"accessories": 6, "bottoms": 5, "dresses": 4, "outerwear": 3, "shoes": 3, "tops": 3}
_NO_EFFECTS = {"random": 0.0, "diversity": 0.0, "uncertainty": 0.0}


def simulated_ratings(
    participants: int = 15,
    effects: Mapping[str, float] = _NO_EFFECTS,
    forgetting: float = 0.0,
    paired: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Ratings of the thesis's 24 images, in which people, images and captions each have a level of their own.

    `effects` gives each strategy's points above the rest. The first three domains lose `forgetting` points
    at the late checkpoint. Rounding to 1-5 shrinks both by a few per cent.
    """
    if participants < 1 or len(effects) < 2:
        raise AlcieError(
            "Simulated ratings need at least one participant, and the effects of two strategies."
        )
    rng = np.random.default_rng(seed)
    images = pd.DataFrame(
        (f"{domain}-{number}", domain, phase, checkpoint)
        for phase, (domain, count) in enumerate(_IMAGES.items(), start=1)
        for number in range(count)
        for checkpoint in (["early", "late"] if paired and phase < len(_IMAGES) else ["late"])
    ).set_axis(["image", "domain", "phase", "checkpoint"], axis=1)
    table = pd.DataFrame({"participant": [f"simulated-{number + 1}" for number in range(participants)]})
    table = table.merge(images, how="cross").merge(pd.DataFrame({"strategy": list(effects)}), how="cross")

    def level(spread: float, *columns: str) -> np.ndarray:
        groups = table.groupby(list(columns)).ngroup()
        return rng.normal(0, spread, groups.max() + 1)[groups]

    forgotten = (table["phase"] <= 3) & (table["checkpoint"] == "late")
    quality = 3.2 + table["strategy"].map(effects) - forgetting * forgotten
    quality += (
        level(0.35, "participant") + level(0.25, "image") + level(0.2, "image", "checkpoint", "strategy")
    )
    quality += rng.normal(0, 0.5, len(table))
    for dimension in DIMENSIONS:
        table[dimension] = (quality + rng.normal(0, 0.35, len(table))).round().clip(1, 5).astype(int)
    best = quality.groupby([table[column] for column in ratings.PAGE]).transform("max")
    return table.assign(preferred=(quality == best).astype(int), caption="", simulated=1, stimuli="")
