"""Is a memory fit to use? What it keeps, beside what it costs."""

import pandas as pd

from alcie.report.comparison import RETENTION, costs
from alcie.report.drawing import (
    SERIES,
    SPREAD,
    Drawing,
    Unavailable,
    by_series,
    exhibit,
    lead,
    need,
    over_seeds,
    pick,
    recorded,
)
from alcie.report.results import JOINT, RUN, Results
from alcie.report.theme import metric_name

_COLUMNS = {
    "Kept, validation": ("validation_retention", "z.0%"),
    "Kept, test": ("adjusted_retention", "z.0%"),
    "Just learned": ("just_learned", "z.3f"),
    "Buffer": ("buffer_share", ".1%"),
    "Time": ("relative", ".2f"),
}


def _domains_above_controls(results: Results, metric: str) -> pd.Series:
    """For each series, the earlier domains whose final score, over seeds, beats both controls."""
    keys, last = [*RUN, "test_domain"], results.domains[-1]
    controls = pick(recorded(results, "controls.csv", "controls"), metric=metric, split="test")
    controls = pick(controls, control=["constant", "shuffled"], after_domain=["", last])
    table = controls.pivot(index=keys, columns="control", values="score")
    table = table.reindex(columns=["constant", "shuffled"])
    table["score"] = pick(results.cells, metric=metric, after_domain=last).set_index(keys)["score"]
    means = table.drop(last, level="test_domain").groupby([*SERIES, "test_domain"]).mean()
    # A model that ignores the image ties with its shuffled captions, but for the order of a sum.
    beats = means["score"] - means[["constant", "shuffled"]].max(axis=1, skipna=False) > 1e-9
    return beats.groupby(SERIES).sum().rename("above_controls")


@exhibit("scorecard", "What each memory keeps, and what it costs")
def scorecard_table(results: Results) -> Drawing:
    """Retention, learning, the controls, the buffer and time, in one row a strategy."""
    metric, earlier = lead(results), len(results.domains) - 1
    largest = recorded(results, "phases.csv", "the buffer's size").groupby(RUN)["buffer_size"].max()
    if not earlier:
        raise Unavailable("the study has no earlier domain")
    training = sum(counts["train"] for counts in results.data["per_domain"].values())
    runs = need(results.summaries, metric=metric)
    runs = need(runs[runs["strategy"] != JOINT]).join((largest / training).rename("buffer_share"), on=RUN)
    try:
        runs = runs.merge(costs(results)[[*RUN, "relative"]], on=RUN, how="left")
    except Unavailable:
        runs["relative"] = float("nan")
    means = over_seeds(runs, [*SERIES, "metric"], [value for value, _ in _COLUMNS.values()])
    means = means.join(_domains_above_controls(results, metric), on=SERIES)
    table = by_series(means, _COLUMNS)
    table["Above the controls"] = [f"{count} of {earlier}" for count in means["above_controls"]]
    note = (
        f"{metric_name(metric)}. Kept is adjusted retention. {RETENTION} Buffer is the largest share of the "
        "training data that was stored, and time is training time over that of no memory. The last column "
        f"counts the earlier domains that end above both the constant and the shuffled caption. {SPREAD}"
    )
    return Drawing(table, means, note)
