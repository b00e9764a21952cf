"""What the notebooks do alike to a tidy table: choose rows, average over seeds, and give readers' names."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from alcie.results.loading import RETENTIONS, Results, with_retention
from alcie.results.theme import (
    domain_name,
    in_order,
    metric_name,
    model_name,
    strategy_colours,
    strategy_name,
)

SERIES = ["model", "strategy"]
SPREAD = "± is the standard deviation over seeds, where there are several."


class Unavailable(Exception):
    """The study lacks what an exhibit needs. The message completes "Unavailable: ..."."""


def pick(table: pd.DataFrame, /, **wanted: Any) -> pd.DataFrame:
    """The rows whose columns equal the given values, or are among them where several are given."""
    for column, value in wanted.items():
        table = table[table[column].isin(value if isinstance(value, list | tuple) else [value])]
    return table


def need(table: pd.DataFrame, /, **wanted: Any) -> pd.DataFrame:
    """As `pick`, but an exhibit cannot do without the rows."""
    if table.empty:
        raise Unavailable("the study has no scored run yet")
    for column, value in wanted.items():
        table = pick(table, **{column: value})
        if table.empty:
            name = {"model": model_name, "strategy": strategy_name, "metric": metric_name}.get(column, str)
            missing = " or ".join(map(name, value if isinstance(value, list | tuple) else [value]))
            raise Unavailable(f"the study has no scores for {missing}")
    return table


def recorded(results: Results, file: str, what: str) -> pd.DataFrame:
    """A file of all the runs as one table, which an exhibit cannot do without."""
    if results.published:
        raise Unavailable(f"the thesis does not print {what}")
    if results.gather(file).empty:
        raise Unavailable(f"no scored run in this folder has {what} ({file})")
    return results.gather(file)


def lead(results: Results, preferred: str = "") -> str:
    """The preferred metric if it was measured, or else the study's leading one."""
    need(results.summaries)
    return preferred if preferred in results.metrics else results.leading[0]


def over_seeds(table: pd.DataFrame, keys: list[str], values: Iterable[str]) -> pd.DataFrame:
    """For each `keys`: the number of seeds, and each value's mean and `_sd`; undefined if any seed's is.

    A seed draws other random numbers in each order of the domains, and so counts once in each.
    A retention is that of the mean scores, so that it can be checked against them. Its `_sd` is of each seed's own.
    """
    values = list(values)
    needed = list(dict.fromkeys([*values, *(part for value in values for part in RETENTIONS.get(value, []))]))
    groups = table.groupby(keys, sort=False)[needed]
    seeds = groups.size()
    whole = groups.count().eq(seeds, axis=0)
    means = with_retention(groups.mean().where(whole))
    spreads = groups.std().where(whole & means[needed].notna())
    pairs = (pair for value in values for pair in ((value, means[value]), (f"{value}_sd", spreads[value])))
    result = pd.DataFrame({"seeds": seeds, **dict(pairs)})
    if (table["seed"] == "mean").all():  # published means, whose seeds are not printed one by one
        result["seeds"] = 3
    ordered = [key for key in SERIES if key in keys]
    return result.reset_index().sort_values(
        ordered, key=lambda c: c.map(in_order(c).index), kind="stable", ignore_index=True
    )


def with_spread(means: pd.DataFrame, value: str, form: str = "z.3f") -> pd.Series:
    """A column of `over_seeds` as text, such as `0.425±0.010`."""

    def text(mean: float, spread: float) -> str:
        after = "" if pd.isna(spread) else f"±{spread:{form}}".rstrip("%")
        return "–" if pd.isna(mean) else f"{mean:{form}}{after}"

    return pd.Series(map(text, means[value], means[f"{value}_sd"]), means.index, "str")


def named(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    """The table with readers' names for its labels, as categories: pivots and plots keep their usual order."""
    columns = {"model": results.model_name, "strategy": strategy_name, "metric": metric_name}
    for column, name in (
        columns | dict.fromkeys(["domain", "after_domain", "test_domain"], domain_name)
    ).items():
        if column in table:
            found = table[column].dropna().unique().tolist()
            others = [label for label in found if label not in results.domains]
            order = (
                in_order(found)
                if column in columns
                else [*others, *filter(found.__contains__, results.domains)]
            )
            names = _distinct({label: name(label) for label in order})
            table = table.assign(
                **{column: pd.Categorical(table[column].map(names), names.values(), ordered=True)}
            )
    return table


def _distinct(names: dict[str, str]) -> dict[str, str]:
    """Labels that would share a name, as `Bags` and `bags` would, stay as they are."""
    taken = list(names.values())
    return {label: name if taken.count(name) == 1 else label for label, name in names.items()}


def palette(results: Results) -> dict[str, str]:
    """Each strategy's colour, by the name that `named` gives it."""
    colours = strategy_colours(results.strategies)
    return {strategy_name(label): colour for label, colour in colours.items()} | colours


def listed(names: Iterable[object]) -> str:
    """Such as "a, b and c"."""
    *first, last = map(str, names)
    return f"{', '.join(first)} and {last}" if first else last


def by_series(
    results: Results, means: pd.DataFrame, columns: dict[str, tuple[str, str]], keys: list[str] = SERIES
) -> pd.DataFrame:
    """The rows of `over_seeds` as a table to show. `columns` gives each heading's value and format.

    A value that no row has is left out, and the number of seeds is shown where it differs.
    """
    shown = {"Seeds": means["seeds"]} if means["seeds"].nunique() > 1 else {}
    for heading, (value, form) in columns.items():
        if means[value].notna().any():
            varies = means[f"{value}_sd"].gt(1e-12).any()  # An exact count needs no ±0.
            shown[heading] = with_spread(
                means if varies else means.assign(**{f"{value}_sd": None}), value, form
            )
    labels = pd.MultiIndex.from_frame(named(results, means)[keys].rename(columns=str.capitalize))
    return pd.DataFrame(shown, means.index).set_axis(labels)
