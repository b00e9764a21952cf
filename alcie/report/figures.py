"""The strategies side by side, in figures."""

import itertools
from typing import Any

import pandas as pd

from alcie.report import marks
from alcie.report.comparison import RETENTION, floor_note, summarise, with_time
from alcie.report.drawing import (
    SERIES,
    Drawing,
    Unavailable,
    domain_name,
    exhibit,
    lead,
    need,
    over_seeds,
    percent,
    pick,
    recorded,
    seed_range,
)
from alcie.report.experiments import DELETION, THESIS_STRATEGIES, buffer_counts
from alcie.results import published
from alcie.results.loading import CELL, JOINT, RUN, Results
from alcie.results.theme import in_order, metric_name, model_name, strategy_colour, strategy_name

_JOINT_STYLE: dict[str, Any] = {"color": strategy_colour(JOINT), "linestyle": "--", "linewidth": 1}


def _bars(results: Results) -> str:
    return "" if results.published else marks.BARS


def _need_later_domains(results: Results) -> None:
    if len(results.domains) < 2:
        raise Unavailable("the study has one domain")


def _joint_lines(axes: Any, means: pd.DataFrame, value: str) -> dict[str, dict[str, Any]]:
    """Draw each model's joint reference as a vertical line, and give its legend entry."""
    key = {}
    for gap, row in enumerate(pick(means, strategy=JOINT).dropna(subset=value).to_dict("records")):
        key[f"Joint, {model_name(row['model'])}"] = look = _JOINT_STYLE | {
            "linestyle": (0, (5, 2, *(1, 2) * gap))
        }
        axes.axvline(row[value], **look)
    return key


@exhibit("figure_4_2", "What the buffer holds after each phase", figure=True)
def buffer_figure(results: Results) -> Drawing:
    """Figure 4.2."""
    recorded(results, "buffer.csv", "the buffer's contents")
    counts = buffer_counts(results)
    counts = counts[counts.groupby(SERIES)["stored"].transform("any")]
    model = in_order(counts["model"])[-1]
    means = over_seeds(pick(counts, model=model), [*SERIES, "after_domain", "domain"], ["stored"])
    strategies, domains = in_order(means["strategy"]), results.domains
    columns = min(3, len(strategies))
    figure, axes = marks.panels(-(-len(strategies) // columns), columns, height=1.9)
    for panel, strategy in zip(axes.flat, strategies, strict=False):
        stored = pick(means, strategy=strategy).pivot(index="after_domain", columns="domain", values="stored")
        stored = stored.reindex(index=domains, columns=domains).fillna(0)
        below = stored.cumsum(axis=1) - stored
        for domain, colour in zip(domains, marks.domain_colours(len(domains)), strict=True):
            panel.bar(range(len(domains)), stored[domain], bottom=below[domain], color=colour)
        panel.set_title(strategy_name(strategy))
        panel.xaxis.grid(False)
        panel.locator_params(axis="y", integer=True, nbins=5)
        panel.set_xticks([])
    for panel in axes.flat[max(0, len(strategies) - columns) : len(strategies)]:  # the lowest of each column
        marks.phase_axis(panel, domains)
    for panel in axes.flat[len(strategies) :]:
        panel.remove()
    for panel in axes[:, 0]:
        panel.set_ylabel("Samples stored")
    marks.legend(axes[0, 0], marks.domain_key(domains))
    return Drawing(
        figure,
        means,
        f"{model_name(model)}; means over seeds of the recorded buffers. Each panel has its own scale.",
    )


def _summary_figure(results: Results, value: str, better: str) -> Drawing:
    metric = lead(results, "bertscore_f1")
    means = summarise(results, metric)[[*SERIES, "metric", "seeds", value, f"{value}_sd"]]
    if results.published:
        text = published.printed_text()["summaries"][value]
        printed = pd.Series([text[m].get(s) for m, s in means[SERIES].to_numpy()], dtype=float)
        means["in_text"] = printed.where(disagree(printed, means[value], value))
    shown = means[means["strategy"] != JOINT].dropna(subset=value)
    if shown.empty:
        raise Unavailable(f"no strategy's {value} is defined: it needs several domains, learned in turn")
    labels = in_order(shown["strategy"])
    figure, axes = marks.panels(1, 1, height=0.45 * len(labels) + 0.4)
    marks.dots(axes[0, 0], shown, value, labels, "z.3f")
    key = marks.model_key(in_order(shown["model"])) | _joint_lines(axes[0, 0], means, value)
    note = "Recomputed from the thesis's tables." if results.published else marks.BARS
    if results.published and shown["in_text"].notna().any():
        for row, level in zip(shown.to_dict("records"), marks.levels(shown, labels), strict=True):
            marks.point(axes[0, 0], row, row["in_text"], level, hollow=True)
        key["In the thesis's text"] = {"color": "#333333", "marker": "o", "mfc": "white", "ls": ""}
        note += " Hollow marks: where its text differs by more than rounding."
    axes[0, 0].set_xlabel(f"{value} of {metric_name(metric)} ({better} is better)")
    marks.legend(axes[0, 0], key)
    return Drawing(figure, means, note)


def disagree(in_text: Any, recomputed: Any, value: str) -> Any:
    """Whether rounding to three decimals cannot explain the gap. AF, a difference, rounds once more."""
    return abs(in_text - recomputed) > (0.0015 if value == "AF" else 0.001)


@exhibit("figure_5_2", "Average accuracy", figure=True)
def accuracy_figure(results: Results) -> Drawing:
    """Figure 5.2, of BERTScore-F1 where it was measured."""
    return _summary_figure(results, "ACC", "higher")


@exhibit("figure_5_3", "Average forgetting", figure=True)
def forgetting_figure(results: Results) -> Drawing:
    """Figure 5.3, of BERTScore-F1 where it was measured."""
    return _summary_figure(results, "AF", "lower")


def _curves(
    results: Results, means: pd.DataFrame, columns: list[tuple[str, str]], label: str, **shared: Any
) -> Any:
    """A row of panels for each model. A column is a metric and the value to draw."""
    models = in_order(means["model"])
    figure, axes = marks.panels(len(models), len(columns), height=2.5, sharex=True, **shared)
    for row, model in zip(axes, models, strict=True):
        for panel, (metric, value) in zip(row, columns, strict=True):
            for strategy, own in pick(means, model=model, metric=metric).groupby("strategy", sort=False):
                if strategy == JOINT:
                    panel.axhline(own[value].iloc[-1], **_JOINT_STYLE)
                else:
                    marks.line(panel, own, "phase", value, strategy_colour(strategy))
            above = "above the floor, " * (value == "adjusted_retention")
            seeds = pick(means, model=model, metric=metric)["seeds"]
            count = seed_range(seeds) if len(seeds) else "not scored"
            panel.set_title(f"{model_name(model)}: {metric_name(metric)}\n{above}{count}")
            if "retention" in value:
                panel.yaxis.set_major_formatter("{x:z.0%}")
        row[0].set_ylabel(label)
    for panel in axes[-1]:
        marks.phase_axis(panel, results.domains)
    strategies = in_order(means["strategy"])
    joint = {strategy_name(JOINT): _JOINT_STYLE} if JOINT in strategies else {}
    marks.legend(axes[0, 0], marks.strategy_key(strategies) | joint)
    return figure


@exhibit("figure_5_4", "Lexical and semantic retention of the first domain", figure=True)
def retention_figure(results: Results) -> Drawing:
    """Figure 5.4, with the floor-adjusted panel beside the thesis's two."""
    _need_later_domains(results)
    metrics: list[str] = [m for m in ("bleu4", "bertscore_f1") if m in results.metrics] or [lead(results)]
    strategies = [s for s in results.strategies if s in THESIS_STRATEGIES] or results.strategies
    cells = need(results.cells, metric=metrics, strategy=strategies, test_domain=results.domains[0])
    keys = [*SERIES, "metric", "after_domain", "test_domain", "phase"]
    means = over_seeds(cells, keys, ["score", "retention", "adjusted_retention"])
    columns = [(metric, "retention") for metric in metrics]
    columns += [(metrics[-1], "adjusted_retention")]
    note = (
        f"{domain_name(results.domains[0])}, relative to its score just after learning. The floor is what "
        f"captions from another domain score.{floor_note(results)} A line is missing where the first score "
        f"was zero, or not clearly above the floor. {_bars(results)}"
    )
    return Drawing(_curves(results, means, columns, "Retention", sharey=True), means, note)


@exhibit("learning", "The mean score on all domains learned so far", figure=True)
def learning_figure(results: Results) -> Drawing:
    """ACC after each phase, for the leading metrics."""
    cells = need(results.cells, metric=results.leading)
    keys = [*RUN, "metric", "after_domain", "phase"]
    runs = cells.groupby(keys, sort=False)["score"].mean().reset_index()
    means = over_seeds(runs, [key for key in keys if key != "seed"], ["score"])
    columns = [(metric, "score") for metric in results.leading]
    note = "Joint training learns all domains at once; its line is its mean over all of them. "
    return Drawing(
        _curves(results, means, columns, "Mean score", sharey="col"),
        means,
        note * (JOINT in results.strategies) + _bars(results),
    )


def _buffer_megabytes(results: Results) -> pd.DataFrame:
    if results.published:
        sizes = published.printed_text()["buffer_gigabytes"]
        rows = [(m, s, "mean", 1000 * size) for m, own in sizes.items() for s, size in own.items()]
        return pd.DataFrame(rows, columns=[*RUN, "megabytes"])
    phases = pick(recorded(results, "phases.csv", "buffer sizes"), after_domain=results.domains[-1])
    return phases.assign(megabytes=phases["buffer_bytes"] / 1e6)[[*RUN, "megabytes"]]


@exhibit("figure_5_5", "What more memory buys", figure=True)
def investment_figure(results: Results) -> Drawing:
    """Figure 5.5: the first domain's final retention against buffer size, with and without deletion."""
    _need_later_domains(results)
    metrics = list(dict.fromkeys([lead(results, "bleu4"), lead(results)]))
    first, last = results.domains[0], results.domains[-1]
    cells = need(results.cells, strategy=list(DELETION), metric=metrics, test_domain=first, after_domain=last)
    runs = cells.merge(_buffer_megabytes(results), on=RUN)
    means = over_seeds(runs, [*SERIES, "metric", *CELL], ["megabytes", "retention"])
    unit, scale = ("GB", 1000) if means["megabytes"].max() >= 1000 else ("MB", 1)
    models = in_order(means["model"])
    figure, axes = marks.panels(len(models), len(metrics), height=2.1, sharey=True, sharex=True)
    for (model, metric), panel in zip(itertools.product(models, metrics), axes.flat, strict=True):
        own = pick(means, model=model, metric=metric).dropna(subset="retention").sort_values("megabytes")
        panel.plot(own["megabytes"] / scale, own["retention"], color="#bbbbbb", zorder=1)
        for n, row in enumerate(own.to_dict("records")):
            place = (row["megabytes"] / scale, row["retention"])
            marks.point(panel, row, *place, yerr=row["retention_sd"])
            # Each number lies beyond its own end of the line.
            side: dict[str, Any] = {"xytext": (7, 0)} if n else {"xytext": (-7, 0), "ha": "right"}
            panel.annotate(percent(place[1]), place, textcoords="offset points", va="center", size=8, **side)
        seeds = f", {seed_range(own['seeds'])}" if len(own) else ""
        panel.set_title(f"{model_name(model)}: {metric_name(metric)}{seeds}")
        panel.yaxis.set_major_formatter("{x:z.0%}")
    marks.from_zero(axes.flat)
    for panel in axes[-1]:
        panel.set_xlabel(f"Buffer at the end ({unit})")
    for panel in axes[:, 0]:
        panel.set_ylabel("Final retention")
    marks.legend(axes[0, 0], marks.strategy_key(in_order(means["strategy"])))
    note = "A buffer's size is that of the images and captions it names. "
    note += "A point is missing where the first score was zero. " * bool(means["retention"].isna().any())
    which = f"Retention of the first domain, {first}. "
    return Drawing(figure, means, which + note * (not results.published) + _bars(results))


@exhibit("retention_against_time", "Retention against training time", figure=True)
def time_figure(results: Results) -> Drawing:
    """Whether a strategy's extra time buys retention."""
    metric = lead(results)
    runs = pick(results.summaries, metric=metric)
    means, remark = with_time(results, over_seeds(runs, [*SERIES, "metric"], ["adjusted_retention"]))
    means = means.dropna(subset=["adjusted_retention", "training_time"])
    if means.empty:
        raise Unavailable("no strategy learned the earlier domains clearly above the floor")
    models = in_order(means["model"])
    figure, axes = marks.panels(1, len(models), height=3.0, sharey=True)
    for panel, model in zip(axes[0], models, strict=True):
        for row in pick(means, model=model).to_dict("records"):
            errors = {"xerr": row["training_time_sd"], "yerr": row["adjusted_retention_sd"]}
            marks.point(panel, row, row["training_time"], row["adjusted_retention"], **errors)
        panel.set(title=model_name(model), xlabel="Training time (seconds a run)")
        panel.yaxis.set_major_formatter("{x:z.0%}")
        marks.from_zero([panel])
    axes[0, 0].set_ylabel(f"Floor-adjusted {metric_name(metric)} retention")
    marks.legend(axes[0, 0], marks.strategy_key(in_order(means["strategy"])))
    note = f"{RETENTION} Training time includes selection and replay. {marks.BARS}"
    return Drawing(figure, means, note + remark)
