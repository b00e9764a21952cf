"""The numbers behind Chapter 6's tables and figures: as printed in the thesis, or computed from ratings."""

from dataclasses import dataclass, field

import pandas as pd

from alcie.ratings import statistics
from alcie.ratings.database import DIMENSIONS
from alcie.ratings.ratings import counted
from alcie.ratings.statistics import Estimate
from alcie.results.theme import in_order

HALVES, ENDS = "Late minus early phases", "Last minus first phase"


@dataclass(frozen=True)
class Findings:
    """Each table has `label`, `mean`, `low` and `high`; measured ones add `cluster_low`, `cluster_high`."""

    source: str
    overall: pd.DataFrame
    dimensions: pd.DataFrame | None
    ranges: dict[str, float]
    phases: pd.DataFrame
    halves: pd.DataFrame
    preferences: pd.DataFrame
    alpha: float
    simulated: bool = False
    tests: dict[str, list[Estimate]] = field(default_factory=dict)
    """The differences behind each quantity that is read against thresholds. Printed summaries have none."""

    def reading(self, quantity: str, words: str, slight: bool) -> str:
        """The thesis's `words` for a quantity where its test bears them out, and otherwise the test's verdict."""
        if not self.tests:
            return words
        verdict = statistics.verdict(self.tests[quantity])
        return words if verdict == ("Equivalent" if slight else "Different") else verdict

    def title(self, text: str) -> str:
        """An exhibit's title, which says so if the ratings are made up."""
        return f"{text} (SIMULATED)" if self.simulated else text


def _summaries(*rows: tuple[str, float, float, float]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["label", "mean", "low", "high"])


def printed() -> Findings:
    """Section 6.4 of Kumar (2025)."""
    return Findings(
        source="Published: Kumar (2025), Section 6.4. BLIP-2 on FACAD; 15 participants, 24 images.",
        overall=_summaries(
            ("random", 3.48, 3.43, 3.53), ("uncertainty", 3.48, 3.43, 3.53), ("diversity", 3.41, 3.36, 3.46)
        ),
        dimensions=None,
        ranges={"relevance": 0.04, "fluency": 0.10, "descriptiveness": 0.13, "novelty": 0.07},
        phases=_summaries(
            ("accessories", 3.30, 3.24, 3.37),
            ("bottoms", 3.52, 3.46, 3.57),
            ("dresses", 3.43, 3.35, 3.51),
            ("outerwear", 3.54, 3.47, 3.62),
            ("shoes", 3.55, 3.47, 3.63),
            ("tops", 3.53, 3.45, 3.60),
        ),
        # The text gives only these intervals. Their midpoints differ by the 0.14 that it prints.
        halves=_summaries(("Early phases", 3.40, 3.32, 3.48), ("Late phases", 3.54, 3.47, 3.61)),
        # These are the only counts out of 360 that round to the printed shares.
        preferences=_summaries(
            ("random", 34.7, 29.9, 39.9), ("uncertainty", 32.2, 27.4, 37.4), ("diversity", 33.1, 28.3, 38.3)
        ).assign(choices=[125, 116, 119], n=360),
        alpha=0.924,
    )


def at_the_end(ratings: pd.DataFrame) -> pd.DataFrame:
    """The rows about the final checkpoint, which are the thesis's design, by phase and then by strategy."""
    late = ratings[ratings["checkpoint"] == "late"]
    order = in_order(late["strategy"])
    return late.assign(place=late["strategy"].map(order.index)).sort_values(["phase", "place"], kind="stable")


def _tests(late: pd.DataFrame) -> dict[str, list[Estimate]]:
    phases = statistics.phase_differences(late)
    tests = {name: list(statistics.strategy_differences(late, (name,)).values()) for name in DIMENSIONS}
    tests["strategies"] = list(statistics.strategy_differences(late).values())
    tests["preferences"] = statistics.preference_differences(late)
    if phases:
        tests["phases"] = list(phases.values())
        tests[HALVES] = [statistics.clustered(statistics.scores(late), statistics.is_late(late))]
        tests[ENDS] = [phases[late["phase"].min(), late["phase"].max()]]
    return tests


def measured(ratings: pd.DataFrame) -> Findings:
    """The same summaries of what `ratings.read` returns."""
    late = at_the_end(ratings)
    dimensions = pd.concat(
        statistics.means(late, "strategy", (name,)).assign(dimension=name) for name in DIMENSIONS
    )
    half = statistics.is_late(late).map({False: "Early phases", True: "Late phases"})
    # A caption that several strategies wrote was rated once, and counts once towards reliability.
    repeated = late.duplicated(["participant", "image", "caption", *DIMENSIONS]) & (late["caption"] != "")
    stimuli = "; ".join(text for text in late["stimuli"].unique() if text)
    simulated = bool(late["simulated"].any())
    source = (
        f"{'SIMULATED ratings, not from people' if simulated else 'Measured'}: "
        f"{counted(late['participant'].nunique(), 'participant')}, {counted(late['image'].nunique(), 'image')}."
    )
    return Findings(
        source=source + (f" Captions: {stimuli}." if stimuli else ""),
        overall=statistics.means(late, "strategy"),
        dimensions=dimensions,
        ranges={name: spread(group["mean"]) for name, group in dimensions.groupby("dimension", sort=False)},
        phases=statistics.means(late, "domain"),
        halves=statistics.means(late.assign(half=half), "half"),
        preferences=statistics.preferences(late),
        alpha=statistics.cronbach_alpha(late.loc[~repeated, list(DIMENSIONS)]),
        simulated=simulated,
        tests=_tests(late),
    )


def spread(values: pd.Series) -> float:
    """The thesis's range: the highest less the lowest."""
    return float(values.max() - values.min())
