"""What every table and figure does alike: choose rows, average over seeds, name its source, be saved."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from alcie.base.files import read_json
from alcie.report import exhibits
from alcie.report.exhibits import Exhibit
from alcie.report.formats import Cell
from alcie.results import published
from alcie.results.loading import RETENTIONS, RUN, Results, with_retention
from alcie.results.loading import ScoredRun as Run
from alcie.results.theme import in_order, metric_name, model_name, strategy_name, theme

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SERIES = ["model", "strategy"]
SPREAD = "± is the standard deviation over seeds, where there are several."


class Unavailable(Exception):
    """The study lacks what an exhibit needs. The message completes "Unavailable: ..."."""


@dataclass(frozen=True)
class Drawing:
    """A table, figure or text. The models, strategies and metrics in `data` make its source line."""

    content: "pd.DataFrame | Figure | str"
    data: pd.DataFrame | None = None
    note: str = ""
    source: str = ""
    images: dict[str, bytes] | None = None
    claim: str = ""


class Gallery(list[Exhibit]):
    """Several exhibits, which a notebook shows one after another."""

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(*self)


def _holds_the_slip(data: pd.DataFrame) -> bool:
    cells = {"model": "ofa", "strategy": "diversity", "metric": "bertscore_f1"}
    return {*cells} <= {*data} and not pick(data, **cells).empty


def save(
    results: Results, name: str, title: str, draw: Callable[[], Drawing], figure: bool = False
) -> Exhibit:
    """Draw and save one exhibit, or record why it cannot be drawn."""
    with theme() if figure else nullcontext():
        try:
            drawing = draw()
        except Unavailable as reason:
            return exhibits.save_unavailable(results.out, name, title, f"{reason}.")
    content, data, note = drawing.content, drawing.data, drawing.note.strip()
    line, origin = drawing.source or source(results, data), results.origin
    if line.startswith(published.SOURCE):
        origin = "Published" if line == published.SOURCE else f"Published and {origin}"
    if results.published and data is not None and _holds_the_slip(data):
        note = f"{note} {published.SLIP}".strip()
    where = (results.out, name, title, line)
    if isinstance(content, str):
        return exhibits.save_note(*where[:3], content, line, origin)
    if isinstance(content, pd.DataFrame):
        return exhibits.save_table(
            *where, content, data=data, note=note, images=drawing.images, origin=origin, claim=drawing.claim
        )
    return exhibits.save_figure(*where, content, data, note=note, origin=origin)


def exhibit(
    name: str, title: str, figure: bool = False
) -> Callable[[Callable[[Results], Drawing]], Callable[[Results], Exhibit]]:
    """Make a function that draws into one that saves its drawing under `name`."""

    def decorate(draw: Callable[[Results], Drawing]) -> Callable[[Results], Exhibit]:
        @functools.wraps(draw)
        def saving(results: Results) -> Exhibit:
            return save(results, name, title, lambda: draw(results), figure)

        return saving

    return decorate


def clustered(results: Results) -> str:
    """A sentence to add where the data came with no categories."""
    how = results.data.get("clustered")
    return f" Its domains are not categories of the data, but were made by clustering: {how}." if how else ""


def data_source(results: Results) -> str:
    """Which data, and how it was split."""
    if results.published:
        return published.SOURCE
    synthetic = " (synthetic)" if results.data["synthetic"] else ""
    by = results.data["split_by"]
    split = "in the source's own splits" if by == "given" else f"split by {by}"
    return f"Data: {results.data['name']}{synthetic}, {split}.{clustered(results)}"


def seed_count(count: int) -> str:
    """Such as "1 seed"."""
    return f"{count} seed" if count == 1 else f"{count} seeds"


def seed_range(counts: pd.Series) -> str:
    """Such as "3 to 6 seeds"."""
    return seed_count(counts.max()) if counts.nunique() == 1 else f"{counts.min()} to {counts.max()} seeds"


def _seeds(runs: list[Run], model: str) -> str:
    """A model's usual seeds, then those of the strategies that have others."""
    own, groups = [run.key for run in runs if run.key["model"] == model], defaultdict(list)
    for strategy in in_order(key["strategy"] for key in own):
        seeds = ", ".join(str(key["seed"]) for key in own if key["strategy"] == strategy)
        groups[f"seed{'s' * (',' in seeds)} {seeds}"].append(strategy_name(strategy))
    usual = max(groups, key=lambda seeds: len(groups[seeds]))
    return usual + "".join(
        f"; {seeds} for {', '.join(names)}" for seeds, names in groups.items() if seeds != usual
    )


def source(results: Results, data: pd.DataFrame | None = None) -> str:
    """The data, split, models and seeds behind the rows of `data`."""
    if results.published:
        return published.SOURCE
    runs, keys = results.runs, [] if data is None else [key for key in (*SERIES, "seed") if key in data]
    if data is not None and keys:
        shown = set(data[keys].itertuples(index=False, name=None))
        runs = [run for run in runs if tuple(run.key[key] for key in keys) in shown]
    scored = {}  # A metric may have been added for some runs only.
    for metric in in_order(data["metric"]) if data is not None and "metric" in data else []:
        having = set(pick(results.summaries, metric=metric)[RUN].itertuples(index=False, name=None))
        scored[metric] = [run for run in runs if tuple(run.key.values()) in having]
    runs = [run for run in runs if not scored or any(run in own for own in scored.values())]
    parts = [f"Measured on the test split. {data_source(results)}"]
    for model in in_order(run.key["model"] for run in runs):
        described = next(run.manifest["description"] for run in runs if run.key["model"] == model)
        parts.append(f"{model_name(model)} is {described}: {_seeds(runs, model)}.")
    for metric, own in scored.items():
        if 0 < len(own) < len(runs):
            fewer = (f"{model_name(m)}, {_seeds(own, m)}" for m in in_order(run.key["model"] for run in own))
            parts.append(f"{metric_name(metric)} has fewer runs: {'; '.join(fewer)}.")
    for metric, own in [(metric, own) for metric, own in scored.items() if "bertscore" in metric and own][:1]:
        parts.append(f"Scorer: {read_json(own[0].folder / 'scoring.json')['metrics'][metric]}.")
    return " ".join(parts)


def pick(table: pd.DataFrame, /, **wanted: Any) -> pd.DataFrame:
    """The rows whose columns equal the given values, or are among them where several are given."""
    for column, value in wanted.items():
        table = table[table[column].isin(value if isinstance(value, list | tuple) else [value])]
    return table


def need(table: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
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
    """A file of the runs, which an exhibit cannot do without."""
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
    result = result.reset_index()
    ordered = [key for key in SERIES if key in keys]
    return result.sort_values(
        ordered, key=lambda c: c.map(in_order(c).index), kind="stable", ignore_index=True
    )


def percent(share: float) -> str:
    """A share as a whole percentage."""
    return "–" if pd.isna(share) else f"{share:z.0%}"


def mean_cell(row: Any, value: str, form: str = "z.3f") -> Cell:
    """A mean from `over_seeds`, with its spread."""
    mean, spread = row[value], row[f"{value}_sd"]
    if pd.isna(mean):
        return Cell("–")
    return Cell(format(mean, form), "" if pd.isna(spread) else format(spread, form).rstrip("%×"))


def by_series(means: pd.DataFrame, columns: dict[str, tuple[str, str]], **labels: str) -> pd.DataFrame:
    """A table with a row for each row of `means`. `columns` maps a heading to a value and its format."""
    names = {"Model": means["model"].map(model_name), "Strategy": means["strategy"].map(strategy_name)}
    rows = means.to_dict("records")
    cells = {heading: [mean_cell(row, *column) for row in rows] for heading, column in columns.items()}
    names |= {heading: means[column] for heading, column in labels.items()}
    if "seeds" in means and means["seeds"].nunique() > 1:
        names["Seeds"] = means["seeds"]
    return pd.DataFrame(names | cells)


def domain_name(domain: str) -> str:
    """A domain's name as a heading."""
    return domain[:1].upper() + domain[1:]


def listed(names: Iterable[object]) -> str:
    """Such as "a, b and c"."""
    *first, last = map(str, names)
    return f"{', '.join(first)} and {last}" if first else last
