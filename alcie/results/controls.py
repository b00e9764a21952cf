"""Captions that took no learning, which every strategy's are set beside."""

import pandas as pd

from alcie.metrics.statistics import TIE
from alcie.results.loading import JOINT, RUN, Results
from alcie.results.tables import pick, recorded
from alcie.results.theme import in_words

# Label: (heading, what it is).
CONTROLS = {
    "constant": ("Constant caption", "one constant caption for each domain"),
    "shuffled": ("Shuffled", "its own captions, shuffled among the images"),
    "nearest_neighbour": ("Nearest neighbour", "copying the caption of the most similar training image"),
    "consensus": ("Consensus", "copying the most typical caption of several similar training images"),
    "wrong_domain": ("Wrong domain", "real captions of another domain: the floor"),
}
BLIND = ["constant", "shuffled"]
"""The controls that know the domain and never look at the image."""


def control_name(control: str) -> str:
    """A control's name in tables."""
    return CONTROLS[control][0] if control in CONTROLS else in_words(control)


def control_meaning(control: str) -> str:
    """What a control does, as part of a sentence."""
    return CONTROLS[control][1] if control in CONTROLS else in_words(control)


def controls_in(rows: pd.DataFrame) -> list[str]:
    """The controls in rows of controls.csv, in their usual order. The blind ones are always named."""
    found = {*rows["control"], *BLIND}
    return [*(control for control in CONTROLS if control in found), *sorted(found - {*CONTROLS})]


def reads_images(table: pd.DataFrame, score: str) -> pd.Series:
    """Whether each row's score lies above both blind controls. That compares means, and is no test."""
    return table[score] - table[BLIND].max(axis=1, skipna=False) > TIE


def first_and_last(cells: pd.DataFrame) -> pd.DataFrame:
    """From `results.cells`: each run's score on each domain when `just_learned`, if it was scored then, and `final`."""
    fresh = (cells["phase"] == cells["position"]) | (cells["strategy"] == JOINT)
    rows = cells.assign(just_learned=cells["score"].where(fresh), final=cells["score"])
    return rows.groupby([*RUN, "metric", "test_domain"], sort=False)[["just_learned", "final"]].last()


def at_the_end(results: Results) -> tuple[pd.DataFrame, list[str]]:
    """Each run's test score on each domain, when `just_learned` and `final`, beside the controls; and those."""
    keys = [*RUN, "metric", "test_domain"]
    controls = recorded(results, "controls.csv", "controls")
    controls = results.final(pick(controls, split="test"))
    names = [control for control in controls_in(controls) if control != "wrong_domain"]
    table = first_and_last(results.cells)
    beside = controls.pivot(index=keys, columns="control", values="score").reindex(columns=names)
    return table.join(beside).reset_index(), names
