"""The tables that every strategy's experiment shows: its score matrices, its controls and its memory."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.results.controls import control_name, controls_in, first_and_last, reads_images
from alcie.results.loading import CELL, JOINT, RUN, Results
from alcie.results.tables import (
    SERIES,
    Unavailable,
    by_series,
    named,
    need,
    over_seeds,
    pick,
    recorded,
    with_spread,
)
from alcie.results.theme import in_order, metric_name, slug, strategy_name

DELETION = ["random", "random_unbounded"]
"""Random sampling with and without deletion, which the thesis sets side by side."""
THESIS_METRICS = ["bleu4", "bertscore_f1", "rouge_l", "meteor"]
_THESIS_TABLES = {  # A number for each of those metrics.
    "none": ["5_2", "5_3", "a_1", "a_2"],
    "random_ofa": ["5_4", "5_6", "a_3", "a_5"],
    "random_blip2": ["5_5", "5_7", "a_4", "a_6"],
    "uncertainty": ["5_8", "5_9", "a_7", "a_8"],
    "diversity": ["5_10", "5_11", "a_9", "a_10"],
    "hybrid": ["5_12", "5_13", "a_11", "a_12"],
}
_SPREAD = "± is the standard deviation over seeds, where they differ."


class ShapedTable(NamedTuple):
    """A table to show, the tidy numbers behind it, where it is bold, and its legend."""

    shown: pd.DataFrame
    data: pd.DataFrame
    bold: pd.DataFrame | None
    note: str


def matrices(
    results: Results, strategy: str, metrics: Iterable[str] = ()
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The name, title and choice of `results.cells` of each of a strategy's score matrices.

    They are the thesis's tables, and one for each of `metrics` that the thesis has none for.
    """
    groups: dict[str, tuple[str, dict[str, Any]]] = {
        slug(strategy): (strategy_name(strategy), {"strategy": strategy})
    }
    if strategy in DELETION:
        groups = {
            f"random_{slug(model)}": (
                f"{results.model_name(model)} with random sampling",
                {"strategy": DELETION, "model": model},
            )
            for model in in_order(["ofa", "blip2", *results.models])
        }
    metrics = list(metrics)
    for metric in in_order([*metrics, *THESIS_METRICS]):
        for group, (title, wanted) in groups.items():
            numbers = dict(zip(THESIS_METRICS, _THESIS_TABLES.get(group, []), strict=False))
            if metric in numbers or (metric in metrics and len(pick(results.summaries, **wanted))):
                name = f"table_{numbers[metric]}" if metric in numbers else f"scores_{group}__{slug(metric)}"
                yield name, f"{metric_name(metric)}: {title}", wanted | {"metric": metric}


def _bold_note(by_seed: pd.DataFrame) -> str:
    seeds = ", ".join(map(str, by_seed.dropna().index.unique("seed")))
    if by_seed.shape[1] == 1:
        return ""
    if by_seed.notna().all(axis=None):
        return "Bold is the highest of a domain's rows."
    if not seeds:
        return "Nothing is bold, since a domain's rows share no seed."
    return (
        f"Bold is the highest on the seeds that a domain's rows share ({seeds}). "
        "Each mean is of all its own seeds, so the bold one may be the lower."
    )


def score_matrix(results: Results, cells: pd.DataFrame, form: str = "z.3f") -> ShapedTable:
    """Each domain's score after each phase, from rows of `results.cells`: one metric, and one model or strategy."""
    if cells["order"].nunique() > 1:
        raise AlcieError(
            "A score matrix is of one order of the domains. Take the cells of results.of_order()"
        )
    rival = (
        "strategy" if cells["strategy"].isin(DELETION).all() and cells["model"].nunique() == 1 else "model"
    )
    means = over_seeds(cells, [*SERIES, "metric", *CELL], ["score", "retention"])

    by_seed = cells.pivot(index=[*CELL, "seed"], columns=rival, values="score")
    shared = by_seed.dropna().groupby(CELL).mean().round(3)
    ranks = shared.rank(axis=1, method="max", ascending=False).stack()  # A tie has no first.
    best = means.join(ranks.rename("rank"), on=[*CELL, rival])["rank"].eq(1) & (by_seed.shape[1] > 1)

    later = (means["after_domain"] != means["test_domain"]) & means["retention"].notna()
    retention = means["retention"].map(" ({:z.0%})".format).where(later, "")
    rows = named(results, means).assign(text=with_spread(means, "score", form) + retention, best=best)
    table = rows.pivot(index=["test_domain", rival], columns="after_domain", values=["text", "best"])
    table = table.rename_axis(["Test domain", rival.capitalize()]).rename(columns="+ {}".format, level=1)
    notes = [
        "A column is the state after learning one more domain.",
        "In brackets is raw retention: the score over the score just after learning.",
        _bold_note(by_seed),
        "" if results.published else _SPREAD,
    ]
    return ShapedTable(table["text"].fillna(""), means, table["best"], " ".join(filter(None, notes)))


def _by_domain(
    results: Results, means: pd.DataFrame, domain: str, headings: Mapping[str, str], form: str
) -> pd.DataFrame:
    """Columns of `over_seeds` as text under their headings, with a row for each model and domain."""
    spreads = means[[f"{key}_sd" for key in headings]]
    means = means.assign(**spreads.where(spreads > 1e-12))  # Seeds that agree need no ±.
    columns = {heading: (key, form) for key, heading in headings.items()}
    table = by_series(results, means, columns, ["model", domain])
    return table.rename_axis(["Model", "After" if domain == "after_domain" else "Domain"])


def control_table(results: Results, strategy: str, metric: str, form: str = "z.3f") -> ShapedTable:
    """Each domain's score, just learned and at the end, beside those of captions that took no learning."""
    keys = [*RUN, "metric", "test_domain"]
    controls = recorded(results, "controls.csv", "controls")
    controls = need(controls, strategy=strategy, metric=metric, split="test")
    learned_in = results.last_domains(controls) if strategy == JOINT else controls["test_domain"]
    controls = controls[(controls["after_domain"] == "") | (controls["after_domain"] == learned_in)]
    found = {control: control_name(control) for control in controls_in(controls)}
    theirs = controls.pivot(index=keys, columns="control", values="score").reindex(columns=list(found))

    cells = need(results.cells, strategy=strategy, metric=metric)
    runs = first_and_last(cells).join(theirs)
    headings = {"just_learned": "Just learned", "final": "At the end", **found}
    means = over_seeds(runs.reset_index(), [*SERIES, "metric", "test_domain"], headings)

    table = _by_domain(results, means, "test_domain", headings, form)
    table["Above both"] = reads_images(means, "just_learned").map({True: "yes", False: "no"}).array
    scores = means[list(headings)].round(3).rename(columns=headings).set_axis(table.index)
    note = (
        f"{metric_name(metric)}; a row's highest is bold. Above both: just after learning the domain, the model's "
        f"mean is above those of the constant caption and of its own captions, shuffled. {_SPREAD}"
    )
    return ShapedTable(table, means, scores.eq(scores.max(axis=1), axis=0), note)


def buffer_counts(results: Results) -> pd.DataFrame:
    """How many samples of each `domain` every run's buffer had `stored` after each phase, zeros included."""
    keys = [*RUN, "after_domain"]
    phases = recorded(results, "phases.csv", "the buffer's contents")[keys]
    grid = phases.merge(pd.DataFrame({"domain": results.domains}), how="cross")
    stored = results.gather("buffer.csv").reindex(columns=[*keys, "domain"]).value_counts().to_dict()
    return grid.assign(stored=[stored.get(key, 0) for key in grid.itertuples(index=False, name=None)])


def memory_table(results: Results, strategy: str) -> ShapedTable:
    """Steps, replays and the buffer's make-up, phase by phase."""
    keys, results = [*RUN, "after_domain"], results.of_order()
    counts = need(buffer_counts(results), strategy=strategy)
    headings = {"steps": "Steps", "samples": "New samples", "replayed": "Replayed", "buffer_size": "Stored"}
    runs = pick(results.gather("phases.csv"), strategy=strategy).set_index(keys)[list(headings)]
    if counts["stored"].any():
        headings |= {f"stored_{domain}": f"of {domain}" for domain in results.domains}
        runs = runs.join(counts.pivot(index=keys, columns="domain", values="stored").add_prefix("stored_"))
    elif runs["buffer_size"].any():
        raise Unavailable("this folder has no buffer.csv")
    means = over_seeds(runs.reset_index(), [*SERIES, "after_domain"], headings)
    table = _by_domain(results, means, "after_domain", headings, ",.0f")
    return ShapedTable(table, means, None, f"Counts in each phase. {_SPREAD}")
