"""Where a run stands."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass
class State:
    """With the weights and the optimiser, all that a run needs to go on.

    It holds no generator: each random stream is seeded afresh from the seed, the phase and the step.
    """

    phase: int = 0
    """Phases finished."""
    step: int = 0
    """Optimiser steps finished in this phase."""
    losses: list[float] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)
    """These two have a value for each sample that this phase has trained on."""
    validation: list[float] = field(default_factory=list)
    """The validation loss after each epoch of this phase."""
    captions: list[list[Any]] = field(default_factory=list)
    """split, after_domain, row, caption, truncated"""
    buffers: list[list[Any]] = field(default_factory=list)
    """after_domain, row, domain, score"""
    bought: list[list[Any]] = field(default_factory=list)
    """domain, round, row: the training rows whose captions have been read, under `labelling`."""
    phases: list[dict[str, Any]] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    machines: list[dict[str, Any]] = field(default_factory=list)
    """Each machine that has worked on the run, with its CPU seconds by part."""
    used: list[str] = field(default_factory=list)
    """What the strategy has asked for."""
    example: dict[str, list[Any]] = field(default_factory=dict)
    """One batch of the first domain as selection saw it, for the notebooks to show."""
    general: dict[str, Any] = field(default_factory=dict)
    """General ability: the untrained model's `descriptions`, their images' `digest`, and `losses` by phase."""

    def caption_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """The captions beside their references, from the dataset's `table`."""
        rows = table[["domain", "id", "caption"]].set_axis(["test_domain", "id", "reference"], axis=1)
        made = pd.DataFrame(self.captions, columns=["split", "after_domain", "row", "caption", "truncated"])
        columns = ["split", "after_domain", "test_domain", "id", "caption", "reference", "truncated"]
        return made.astype({"row": int}).join(rows, on="row")[columns]
