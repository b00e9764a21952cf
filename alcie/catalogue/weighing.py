"""Whether learning has made a run worse."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from alcie.base.files import read_csv
from alcie.metrics.statistics import FEWEST_PRODUCTS, paired_difference
from alcie.results.theme import in_order, metric_name

NEAR_FLOOR = 0.2
"""A domain has fallen to its floor if it keeps no more than this share of its lead over the floor."""


class Change(NamedTuple):
    """The leading score on the same validation images, as a mean over domains."""

    metric: str
    before: float
    mean: float
    low: float
    high: float
    """The change, and its 95% interval. That is NaN where too few products differ."""

    def __str__(self) -> str:
        noise = f"95% interval of the change: {self.low:+.3f} to {self.high:+.3f}"
        noise = "too few products differ to tell that from chance" if pd.isna(self.low) else noise
        scores = f"from {self.before:.3f} to {self.before + self.mean:.3f}"
        return f"validation {metric_name(self.metric)} {scores} ({noise})"


def validation_change(run: Path, phases: tuple[str, str], domains: list[str]) -> Change | None:
    """From one phase to another, on those domains. None if the run captions no validation images."""
    items, keys = read_csv(run / "items.csv"), ["test_domain", "product", "id"]
    metric = in_order(items.columns.difference([*keys, "split", "after_domain"]))[0]
    items = items[(items["split"] == "validation") & items["test_domain"].isin(domains)].set_index(keys)
    before, after = (items.loc[items["after_domain"] == name, metric] for name in phases)
    if (differences := (after - before).dropna()).empty:
        return None
    found = paired_difference(differences.to_frame())
    low, high = found.low, found.high
    if pd.isna(low) and differences[differences != 0].index.unique("product").size >= FEWEST_PRODUCTS:
        low = high = found.mean  # Enough products, and all moved alike.
    return Change(
        metric, before[differences.index].groupby("test_domain").mean().mean(), found.mean, low, high
    )


def losses(scores: pd.DataFrame, controls: pd.DataFrame, known: list[str]) -> list[str]:
    """A sentence for each of the `known` domains that has fallen to its floor: what other domains' captions score."""
    floors = controls.query("split == 'test' and control == 'wrong_domain'").set_index(
        ["metric", "test_domain"]
    )
    table = scores[scores["domain"].isin(known)].join(
        floors["score"].rename("floor"), on=["metric", "domain"]
    )
    leading = table["metric"].isin(["rouge_l", "cider"])
    table = table[leading] if leading.any() else table
    lead = table["before"] - table["floor"].fillna(0)
    fallen = table[(lead > 0) & (table["before"] - table["after"] >= (1 - NEAR_FLOOR) * lead)].fillna(0)
    return [
        f"'{domain}' has fallen to its floor ("
        + "; ".join(
            f"{row.metric} {row.before:.2f} to {row.after:.2f}, floor {row.floor:.2f}"
            for row in rows.itertuples()
        )
        + ")"
        for domain, rows in fallen.groupby("domain", sort=False)
    ]
