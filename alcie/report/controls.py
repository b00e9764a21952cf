"""Captions that took no learning, which every strategy's are set beside."""

import pandas as pd

from alcie.metrics.statistics import paired_difference
from alcie.report.drawing import SERIES
from alcie.results.loading import RUN
from alcie.results.theme import in_words

# Label: (heading, what it is).
_CONTROLS = {
    "constant": ("Constant caption", "one constant caption for each domain"),
    "shuffled": ("Shuffled", "the model's own captions, shuffled among the images"),
    "nearest_neighbour": ("Nearest neighbour", "copying the caption of the most similar training image"),
    "consensus": ("Consensus", "copying the most typical caption of several similar training images"),
    "wrong_domain": ("Wrong domain", "real captions of another domain: the floor"),
}
BLIND = ["constant", "shuffled"]
"""The controls that know the domain and never look at the image."""
TIE = 1e-9
"""A model that ignores the image ties with its shuffled captions, but for the order of a sum."""
IMAGE = ["test_domain", "product", "id"]


def control_name(control: str) -> str:
    """A control's name in tables."""
    return _CONTROLS[control][0] if control in _CONTROLS else in_words(control)


def control_meaning(control: str) -> str:
    """What a control does, as part of a sentence."""
    return _CONTROLS[control][1] if control in _CONTROLS else in_words(control)


def controls_in(rows: pd.DataFrame) -> list[str]:
    """The controls in rows of controls.csv, in their usual order. The blind ones are always named."""
    found = {*rows["control"], *BLIND}
    return [*(control for control in _CONTROLS if control in found), *sorted(found - {*_CONTROLS})]


def reads_images(table: pd.DataFrame, score: str) -> pd.Series:
    """Whether each row's score beats both blind controls."""
    return table[score] - table[BLIND].max(axis=1, skipna=False) > TIE


def minus_retrieval(ours: pd.DataFrame, theirs: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """Paired differences between rows of items.csv, one for each run and image, and those of control_items.csv."""
    rows, metrics = [], [metric for metric in metrics if metric in ours and metric in theirs]
    pairs = ours.merge(theirs, on=[*RUN, *IMAGE], suffixes=("", "_control"))
    for (model, strategy, control), own in pairs.groupby([*SERIES, "control"], sort=False):
        for metric in metrics:
            gains = own.assign(gain=own[metric] - own[f"{metric}_control"])
            wide = gains.pivot(index=IMAGE, columns="seed", values="gain").droplevel("id").dropna(axis=1)
            if wide.empty:  # Only other runs were scored by this metric.
                continue
            found = paired_difference(wide)
            rows.append((model, strategy, control, metric, found.mean, found.low, found.high))
    return pd.DataFrame(rows, columns=[*SERIES, "control", "metric", "difference", "low", "high"])
