"""Figures 6.1 to 6.5: means as points, with the thesis's intervals and the clustered ones."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from alcie.results.theme import strategy_colour, strategy_name, theme

_INK = "#333333"
_RATING = "Mean rating (1-5)"
_LEAST_SPAN = 0.6  # points: twice the thesis's larger threshold, so that a slight difference looks slight


def _points(axes: Axes, places: np.ndarray, table: pd.DataFrame, colours: Sequence[str]) -> None:
    axes.vlines(places, table["low"], table["high"], colors=colours, linewidth=5, alpha=0.55)
    if "cluster_low" in table:
        axes.vlines(places, table["cluster_low"], table["cluster_high"], colors=colours, linewidth=1.2)
    axes.scatter(places, table["mean"], c=colours, s=42, edgecolors="white", zorder=3)
    axes.grid(axis="x", visible=False)
    low, high = axes.get_ylim()
    short = max(0, _LEAST_SPAN - (high - low))
    axes.set_ylim(low - short / 2, high + short / 2)


def _legend(figure: Figure, table: pd.DataFrame, strategies: Sequence[str] = ()) -> None:
    lines = [Line2D([], [], color=_INK, linewidth=5, alpha=0.55, label="95% CI, thesis's method")]
    if "cluster_low" in table:
        lines.append(Line2D([], [], color=_INK, linewidth=1.2, label="95% CI, clustered"))
    lines += [
        Line2D([], [], color=strategy_colour(label), marker="o", linestyle="", label=strategy_name(label))
        for label in strategies
    ]
    figure.axes[0].legend(handles=lines, loc="upper left", bbox_to_anchor=(1, 1))


@theme()
def intervals(table: pd.DataFrame, across: str, shares: bool = False) -> Figure:
    """A point for each row. `across` names the horizontal axis; "Strategy" takes the strategies' colours."""
    figure = Figure(figsize=(max(7.2, 3 + 0.85 * len(table)), 3.2))
    axes, places = figure.subplots(), np.arange(len(table))
    names, colours = list(table["label"]), [_INK] * len(table)
    if across == "Strategy":
        names, colours = list(map(strategy_name, names)), list(map(strategy_colour, names))
    _points(axes, places, table, colours)
    for place, mean in zip(places, table["mean"], strict=True):
        text = f"{mean:.1f}%" if shares else f"{mean:.2f}"
        paper = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.annotate(text, (place, mean), xytext=(7, 0), textcoords="offset points", va="center", bbox=paper)
    if shares:
        axes.axhline(100 / len(table), color="#999999", linestyle=":", zorder=1)
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    axes.set_xticks(places, [textwrap.fill(name, 14) for name in names])
    axes.set(
        xlim=(-0.5, len(table) - 0.4), xlabel=across, ylabel="Share of choices (%)" if shares else _RATING
    )
    _legend(figure, table)
    return figure


@theme()
def by_dimension(table: pd.DataFrame) -> Figure:
    """Figure 6.2: the strategies side by side within each dimension."""
    figure = Figure(figsize=(7.2, 3.2))
    axes = figure.subplots()
    strategies, dimensions = list(table["label"].unique()), list(table["dimension"].unique())
    offsets = (table["label"].map(strategies.index) - (len(strategies) - 1) / 2) * 0.6 / len(strategies)
    places = table["dimension"].map(dimensions.index).to_numpy() + offsets.to_numpy()
    _points(axes, places, table, list(table["label"].map(strategy_colour)))
    axes.set_xticks(range(len(dimensions)), [name.title() for name in dimensions])
    axes.set(xlabel="Dimension", ylabel=_RATING)
    _legend(figure, table, strategies)
    return figure
