"""Chapter 6's tables and figures, with the clustered intervals and equivalence tests beside them."""

import math
from pathlib import Path

import pandas as pd

from alcie.ratings import database, findings, plots, ratings, statistics
from alcie.ratings.findings import ENDS, HALVES, Findings, spread
from alcie.ratings.ratings import counted
from alcie.ratings.statistics import MARGIN, band, verdict
from alcie.report import exhibits
from alcie.report.exhibits import Exhibit, save_figure, save_note, save_table, save_unavailable
from alcie.results.theme import strategy_name

TITLES = {
    "figure_6_1": "Ratings by strategy",
    "table_6_1": "Range between the strategies in each dimension",
    "figure_6_2": "Ratings by dimension",
    "figure_6_3": "Ratings by the phase in which a domain was learned",
    "table_6_2": "Differences between phases",
    "figure_6_4": "Early against late phases",
    "figure_6_5": "Preferred captions",
    "table_6_3": "Range of the preferences",
}
_POINTS = (0.1, 0.3)
_STRATEGY_BANDS = ("Practically equivalent", "Small difference", "Meaningful difference")
_FORGETTING_BANDS = ("Minimal forgetting", "Some forgetting", "Clear forgetting")
_VARIATION_BANDS = ("Little variation", "Some variation", "Clear variation")
_PREFERENCE_BANDS = ("No clear preference", "Slight preference", "Clear preference")
_THRESHOLDS = "0.1 and 0.3 points"
_CONFOUNDED = "Each phase has its own kind of image, so a difference may be due to the domain."


def draw(out: Path, published: bool, destination: Path | None = None) -> list[Exhibit]:
    """Save the user study's exhibits under `figures` in `destination` (by default `out`), and return them."""
    to = destination or out
    rated = ratings.read(ratings.path(out)) if not published and ratings.path(out).exists() else None
    for prefix in ("table_6_", "figure_6_", "user_study"):
        exhibits.clear(to, prefix)
    if published:
        return _chapter(to, findings.printed(), None)
    if rated is None:
        return [save_note(to, "user_study", "User study: no ratings yet", _how_to_collect(out))]
    found = findings.measured(rated)
    return [*_chapter(to, found, rated), _intervals(to, found), _tests(to, found, rated)]


def _how_to_collect(out: Path) -> str:
    first = (
        "The user study's images are chosen." if database.path(out).exists() else "Run: alcie study build OUT"
    )
    return (
        "Tables 6.1-6.3 and Figures 6.1-6.5 need ratings from people. OUT is this results folder.\n"
        f"{first}\n"
        "Have participants open the page of: alcie study serve OUT\n"
        "Then run: alcie study export OUT, and alcie report OUT\n"
        "Ratings made by other means go in OUT/user_study/ratings.csv: see docs/user-study.md."
    )


def _chapter(to: Path, found: Findings, rated: pd.DataFrame | None) -> list[Exhibit]:
    drawn = [_overview(to, found, rated), *_strategies(to, found)]
    for names, part, absent, reason in (
        (
            ("figure_6_3", "table_6_2", "figure_6_4"),
            _phases,
            len(found.phases) < 2,
            "only one phase was rated.",
        ),
        (("figure_6_5", "table_6_3"), _preferences, found.preferences.empty, "no page had a forced choice."),
    ):
        drawn += [save_unavailable(to, n, TITLES[n], reason) for n in names] if absent else part(to, found)
    return drawn


def _overview(to: Path, found: Findings, rated: pd.DataFrame | None) -> Exhibit:
    levels = ((0.9, "excellent"), (0.8, "good"), (0.7, "acceptable"), (-math.inf, "below acceptable"))
    reading = next((name for least, name in levels if found.alpha >= least), "the ratings do not vary")
    lines = [f"Cronbach's alpha over the four dimensions: {_number(found.alpha, '.3f')} ({reading})."]
    if rated is None:
        lines.append(
            "These are the thesis's printed summaries. Its raw ratings and the means of Figure 6.2 are not "
            "public, so clustered intervals and equivalence tests cannot be computed. The thesis takes no "
            "account of its 4,320 ratings coming from only 15 people."
        )
    else:
        pages = rated.drop_duplicates(ratings.PAGE)["participant"].value_counts()
        each = pages.min() if pages.nunique() == 1 else f"{pages.min()} to {pages.max()}"
        lines.append(
            f"Pages answered: {pages.sum()}, or {each} a participant. Unfinished sessions count too."
        )
        late = findings.at_the_end(rated)
        if early_only := len(pages) - late["participant"].nunique():
            lines.append(
                f"{counted(early_only, 'participant')} rated only captions of the early checkpoint, "
                "which alone enter no table or figure."
            )
        written = late.query("caption != ''").groupby("image")
        if shared := int((written["caption"].nunique() < written["strategy"].nunique()).sum()):
            lines.append(
                f"On {counted(shared, 'image')}, strategies wrote the same caption. Its rating counts for each, "
                "and they split its votes."
            )
    return save_note(to, "user_study", found.title("User study: the ratings"), "\n".join(lines), found.source)


def _number(value: float, style: str) -> str:
    return "n/a" if math.isnan(value) else format(value, style)


def _bounds(low: float, high: float, style: str = ".2f") -> str:
    return "n/a" if math.isnan(low) else f"[{low:{style}}, {high:{style}}]"


def _figure(to: Path, name: str, found: Findings, table: pd.DataFrame, across: str, note: str) -> Exhibit:
    figure = plots.intervals(table, across, shares=table is found.preferences)
    return save_figure(to, name, found.title(TITLES[name]), found.source, figure, table, note=note)


def _table(to: Path, name: str, found: Findings, data: pd.DataFrame, shown: list[str], note: str) -> Exhibit:
    """`data` has a label, a number and a reading; readers see the numbers as `shown`."""
    table = data.assign(**{data.columns[1]: shown}).rename(columns=str.capitalize)
    return save_table(to, name, found.title(TITLES[name]), found.source, table, data=data, note=note)


def _reading(found: Findings, quantity: str, value: float, bands: tuple[str, str, str]) -> str:
    words = band(value, _POINTS, bands)
    return found.reading(quantity, words, slight=words == bands[0])


def _how_read(found: Findings, thresholds: str = _THRESHOLDS) -> str:
    if not found.tests:
        return f"The thesis's thresholds are {thresholds}; they are not a test."
    return (
        f"A reading by the thesis's thresholds, {thresholds}, is given where the clustered test bears it out; "
        "otherwise the test's verdict is. The test of a range allows for its number of pairs."
    )


def _strategies(to: Path, found: Findings) -> list[Exhibit]:
    overall = spread(found.overall["mean"])
    reading = _reading(found, "strategies", overall, _STRATEGY_BANDS)
    note = f"The range is {overall:.2f} points: {reading.lower()}. {_how_read(found)}"
    ranges = pd.DataFrame(
        [
            (name.title(), value, _reading(found, name, value, _STRATEGY_BANDS))
            for name, value in found.ranges.items()
        ],
        columns=["dimension", "range", "reading"],
    )
    name, legend = "figure_6_2", _how_read(found)
    if found.dimensions is None:
        legend += " It describes fluency's 0.10 as lying on the boundary."
        dimensions = save_unavailable(
            to, name, TITLES[name], "the thesis does not print this figure's means."
        )
    else:
        figure = plots.by_dimension(found.dimensions)
        dimensions = save_figure(to, name, found.title(TITLES[name]), found.source, figure, found.dimensions)
    return [
        _figure(to, "figure_6_1", found, found.overall, "Strategy", note),
        _table(to, "table_6_1", found, ranges, [f"{value:.2f}" for value in ranges["range"]], legend),
        dimensions,
    ]


def _phases(to: Path, found: Findings) -> list[Exhibit]:
    means, names = found.phases["mean"], list(found.phases["label"])
    gains = {
        HALVES: found.halves["mean"].iloc[1] - found.halves["mean"].iloc[0],
        ENDS: means.iloc[-1] - means.iloc[0],
    }
    rows = [
        (label, gain, _reading(found, label, gain, _FORGETTING_BANDS))
        if gain > -MARGIN
        else (label, gain, found.reading(label, "Earlier rated higher", slight=False))
        for label, gain in gains.items()
    ]
    shown = [*(f"{gain:+.2f}" for gain in gains.values()), f"{spread(means):.2f}"]
    variation = _reading(found, "phases", spread(means), _VARIATION_BANDS)
    rows.append(("Highest minus lowest phase", spread(means), variation))
    table = pd.DataFrame(rows, columns=["comparison", "points", "reading"])
    halves = f"Early: {', '.join(names[: len(names) // 2])}. Late: {', '.join(names[len(names) // 2 :])}."
    if found.dimensions is None:
        halves = "The points are the midpoints of the printed intervals."
    return [
        _figure(to, "figure_6_3", found, found.phases, "Domain, in learning order", _CONFOUNDED),
        _table(to, "table_6_2", found, table, shown, f"{_how_read(found)} {_CONFOUNDED}"),
        _figure(
            to, "figure_6_4", found, found.halves, "When the domain was learned", f"{halves} {_CONFOUNDED}"
        ),
    ]


def _preferences(to: Path, found: Findings) -> list[Exhibit]:
    table = found.preferences
    shares, choices, total = spread(table["mean"]), spread(table["choices"]), table["n"].iloc[0]
    reading = band(shares, (5, 10), _PREFERENCE_BANDS)
    if reading != _PREFERENCE_BANDS[0]:  # Which claims nothing.
        reading = found.reading("preferences", reading, slight=False)
    rows = [
        ("Range of shares (percentage points)", shares, reading),
        ("Highest minus lowest (choices)", choices, ""),
        ("Forced choices", total, ""),
    ]
    data = pd.DataFrame(rows, columns=["measure", "value", "reading"])
    shown = [f"{shares:.1f}", f"{round(choices, 1):g}", str(total)]
    note = _how_read(found, "5 and 10 percentage points")
    return [
        _figure(to, "figure_6_5", found, table, "Strategy", "The dotted line is an equal share."),
        _table(to, "table_6_3", found, data, shown, note),
    ]


def _intervals(to: Path, found: Findings) -> Exhibit:
    parts = {"strategy": found.overall, "phase": found.phases}
    parts |= {"half": found.halves} if len(found.phases) > 1 else {}
    parts |= {"preference": found.preferences}
    data = pd.concat(table.assign(group=group) for group, table in parts.items() if len(table))
    rows = []
    for row in data.itertuples():
        name = strategy_name(row.label) if row.group in ("strategy", "preference") else row.label
        share = row.group == "preference"
        measure, style, sd = (
            ("Preferred (%)", ".1f", "") if share else ("Rating", ".2f", _number(row.sd, ".2f"))
        )
        bounds = _bounds(row.low, row.high, style), _bounds(row.cluster_low, row.cluster_high, style)
        rows.append((measure, name, format(row.mean, style), sd, str(row.n), *bounds))
    table = pd.DataFrame(
        rows, columns=["Measure", "Group", "Mean", "SD", "n", "95%, thesis's method", "95%, clustered"]
    )
    note = (
        "The thesis treats all ratings as independent. Clustered intervals allow for the same people and "
        "images recurring, and need at least two of each."
    )
    title = found.title("User study: means with both kinds of interval")
    return save_table(to, "user_study_intervals", title, found.source, table, data=data, note=note)


def _tests(to: Path, found: Findings, rated: pd.DataFrame) -> Exhibit:
    late = findings.at_the_end(rated)
    estimates = {
        f"{strategy_name(first)} minus {strategy_name(second)}": estimate
        for (first, second), estimate in statistics.strategy_differences(late).items()
    }
    estimates |= {label: found.tests[label][0] for label in (HALVES, ENDS) if label in found.tests}
    for strategy, estimate in statistics.checkpoint_differences(rated).items():
        estimates[f"{strategy_name(strategy)}: lost since the early checkpoint"] = estimate
    data = pd.DataFrame(
        [
            (label, e.value, e.error, e.freedom, *e.interval(), e.p_difference, e.p_equivalence, verdict([e]))
            for label, e in estimates.items()
        ],
        columns=[
            "comparison",
            "points",
            "error",
            "freedom",
            "low",
            "high",
            "p_difference",
            "p_equivalence",
            "verdict",
        ],
    )
    rows = [
        (row.comparison, f"{row.points:+.2f}", _bounds(row.low, row.high, "+.2f"))
        + tuple("<0.001" if p < 0.001 else _number(p, ".3f") for p in (row.p_difference, row.p_equivalence))
        + (row.verdict,)
        for row in data.itertuples()
    ]
    columns = ["Comparison", "Points", "95%, clustered", "p, difference", "p, equivalence", "Verdict"]
    note = (
        f"Equivalent means that two one-sided tests at 5% place the difference within {MARGIN} points. "
        "Inconclusive is not evidence of equivalence. A test needs two participants, two images and some "
        "variation. The p-values are not adjusted for the number of rows."
    )
    title = found.title("User study: tests of difference and equivalence")
    table = pd.DataFrame(rows, columns=columns)
    return save_table(to, "user_study_tests", title, found.source, table, data=data, note=note)
