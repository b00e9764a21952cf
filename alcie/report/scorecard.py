"""Is a memory fit to use? What it keeps, beside what it costs."""

from contextlib import suppress

import pandas as pd

from alcie.report.comparison import RETENTION, with_time
from alcie.report.controls import BLIND, reads_images
from alcie.report.dataset import per_domain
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
from alcie.report.verdict import at_the_end
from alcie.results.loading import JOINT, RUN, Results
from alcie.results.theme import metric_name

_COLUMNS = {
    "Kept, validation": ("validation_retention", "z.0%"),
    "Kept, test": ("adjusted_retention", "z.0%"),
    "Just learned": ("just_learned", "z.3f"),
    "Buffer": ("buffer_share", ".1%"),
}


def _domains_above_controls(results: Results, metric: str) -> pd.Series:
    """For each series, the earlier domains whose final score, over seeds, beats both controls."""
    table = pick(at_the_end(results)[0], metric=metric, test_domain=results.domains[:-1])
    means = over_seeds(table, [*SERIES, "test_domain"], ["final", *BLIND]).set_index(SERIES)
    return reads_images(means, "final").groupby(SERIES).sum().rename("above_controls")


@exhibit("scorecard", "What each memory keeps, and what it costs")
def scorecard_table(results: Results) -> Drawing:
    """Retention, learning, the controls, the buffer and time, in one row a strategy."""
    metric, earlier = lead(results), len(results.domains) - 1
    largest = recorded(results, "phases.csv", "the buffer's size").groupby(RUN)["buffer_size"].max()
    if not earlier:
        raise Unavailable("the study has no earlier domain")
    training = per_domain(results)["train"].sum()
    runs = need(results.summaries, metric=metric)
    runs = need(runs[runs["strategy"] != JOINT]).join((largest / training).rename("buffer_share"), on=RUN)
    columns, remark = dict(_COLUMNS), ""
    means = over_seeds(runs, [*SERIES, "metric"], [value for value, _ in _COLUMNS.values()])
    with suppress(Unavailable):
        means, remark = with_time(results, means)
        columns["Time"] = ("relative", ".2f")
    means = means.join(_domains_above_controls(results, metric), on=SERIES)
    table = by_series(means, columns)
    table["Above the controls"] = [f"{count} of {earlier}" for count in means["above_controls"]]
    note = (
        f"{metric_name(metric)}. Kept is adjusted retention. {RETENTION} Buffer is the largest share of the "
        "training data that was stored, and time is training time over that of no memory. The last column "
        f"counts the earlier domains that end above both the constant and the shuffled caption. {SPREAD}"
    )
    return Drawing(table, means, note + remark)
