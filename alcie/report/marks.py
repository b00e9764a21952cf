"""The few kinds of mark that the figures are made of."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from alcie.report.drawing import domain_name, seed_count
from alcie.results.theme import model_name, strategy_colour, strategy_name, value_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH = 9.0  # inches
BARS = "Bars and bands are one standard deviation over seeds, where there are several."


def panels(rows: int, columns: int, height: float = 2.7, **shared: Any) -> tuple["Figure", Any]:
    """A figure with a grid of axes, each row `height` inches high."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(WIDTH, rows * height + 0.5))
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def domain_colours(count: int) -> list[Any]:
    """Dark to light in the order learned, so that they are not taken for strategies."""
    import seaborn

    return list(seaborn.color_palette("viridis", count))


def line(axes: "Axes", means: pd.DataFrame, x: str, y: str, colour: Any, marker: str = "o") -> None:
    """A mean as a line, in a band of one standard deviation."""
    means = means.sort_values(x)
    axes.plot(means[x], means[y], color=colour, marker=marker, markersize=4, linewidth=1.6)
    if (spread := means[f"{y}_sd"]).notna().any():
        axes.fill_between(means[x], means[y] - spread, means[y] + spread, color=colour, alpha=0.15, lw=0)


def point(axes: "Axes", row: Any, x: float, y: float, hollow: bool = False, **errors: Any) -> None:
    """One model and strategy, in its shape and colour."""
    colour = strategy_colour(row["strategy"])
    errors = {name: error for name, error in errors.items() if np.isfinite(error).all()}
    face = "white" if hollow else colour
    axes.errorbar(
        x, y, color=colour, marker=(lambda model: "o")(row["model"]), mfc=face, ms=6, ls="", **errors
    )


def levels(means: pd.DataFrame, labels: list[str], by: str = "strategy") -> pd.Series:
    """The height of each row on an axis of `labels`. Rows that share a label are set a little apart."""
    groups = means.groupby(by)[by]
    size = groups.transform("size")
    return means[by].map(labels.index) + (groups.cumcount() - (size - 1) / 2) * np.minimum(0.36, 0.8 / size)


def dots(
    axes: "Axes", means: pd.DataFrame, value: str, labels: list[str], form: str, by: str = "strategy"
) -> None:
    """A mean for each row, with its spread and its number beside it, and its seeds where the rows' differ."""
    uneven = means["seeds"].nunique() > 1
    for row, level in zip(means.to_dict("records"), levels(means, labels, by), strict=True):
        if pd.notna(mean := row[value]):
            point(axes, row, mean, level, xerr=row[f"{value}_sd"])
            end = (mean + np.nan_to_num(row[f"{value}_sd"]), level)
            before = row.get("in_text", np.nan) > mean  # where a second mark follows, the number goes first
            side: dict[str, Any] = {"xytext": (-6, 0), "ha": "right"} if before else {"xytext": (6, 0)}
            text = f"{mean:{form}} ({seed_count(row['seeds'])})" if uneven else format(mean, form)
            axes.annotate(text, end, textcoords="offset points", va="center", size=7.5, **side)
    rows_axis(axes, labels, strategy_name if by == "strategy" else value_name)
    axes.margins(x=0.16)
    if uneven:
        low, high = axes.get_xlim()
        axes.set_xlim(low, high + 0.25 * (high - low))
    if form.endswith("%"):
        axes.xaxis.set_major_formatter("{x:z.0%}")


def rows_axis(axes: "Axes", labels: list[str], name: Callable[[str], str] = strategy_name) -> None:
    """Name the rows of a dot plot, the first at the top."""
    axes.set_yticks(range(len(labels)), [name(label) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.yaxis.grid(False)
    axes.locator_params(axis="x", nbins=5)
    for level in range(1, len(labels), 2):
        axes.axhspan(level - 0.5, level + 0.5, color="#f5f5f5", zorder=0, lw=0)


def phase_axis(axes: "Axes", domains: list[str]) -> None:
    """Name the phases along the x axis."""
    names = [domain_name(domain) for domain in domains]
    axes.set_xticks(range(len(names)), names, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_xlabel("After learning")


def from_zero(panels: Iterable["Axes"]) -> None:
    """Make both axes hold zero, with room for the marks' labels."""
    for panel in panels:
        panel.update_datalim([(0, 0)])
        panel.margins(0.12)


def legend(axes: "Axes", entries: dict[str, dict[str, Any]]) -> None:
    """A key to the right of the figure that holds `axes`. An entry is a name and a line's style."""
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], **style) for style in entries.values()]
    axes.figure.legend(handles, list(entries), loc="outside right center")
    axes.figure.set_figheight(max(axes.figure.get_figheight(), 0.21 * len(entries) + 0.3))  # type: ignore[union-attr]


def strategy_key(strategies: list[str]) -> dict[str, dict[str, Any]]:
    """Legend entries for strategies."""
    return {strategy_name(s): {"color": strategy_colour(s), "linewidth": 3} for s in strategies}


def model_key(models: list[str]) -> dict[str, dict[str, Any]]:
    """Legend entries for models."""
    return {model_name(m): {"color": "#333333", "marker": (lambda model: "o")(m), "ls": ""} for m in models}


def domain_key(domains: list[str]) -> dict[str, dict[str, Any]]:
    """Legend entries for domains."""
    colours = zip(domains, domain_colours(len(domains)), strict=True)
    return {domain_name(domain): {"color": colour, "linewidth": 4} for domain, colour in colours}
