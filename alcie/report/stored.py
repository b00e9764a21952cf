"""What each strategy keeps in memory: rare words, long captions, outliers."""

from pathlib import Path

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv
from alcie.metrics.traits import OUTLIERS, RARE, TRAITS, caption_traits
from alcie.report import marks
from alcie.report.drawing import (
    SERIES,
    SPREAD,
    Drawing,
    Unavailable,
    by_series,
    exhibit,
    over_seeds,
    pick,
    recorded,
    source,
)
from alcie.results.loading import RUN, Results
from alcie.results.theme import in_order

TRAITS_FILE = "data/traits.csv"
_COLUMNS = {"Rare words": ("rare_words", ".1%"), "Words": ("words", ".1f"), "Outliers": ("outlier", ".0%")}
_TITLE = "What does each strategy keep?"
_METHOD = (
    "The captions of the earlier domains that are in memory at the end; each domain weighs the same. "
    f"A word is rare if at most {RARE:.0%} of its domain's training images have it, or only one. Outliers are the "
    f"{OUTLIERS:.0%} of a domain's captions whose words are least like the others'."
)


def read_traits(folder: Path) -> pd.DataFrame | None:
    """From a study's catalogue; or, in a copy that holds no caption, as they were stored."""
    for file, needed in (("data/catalogue.csv", ["caption", "split"]), (TRAITS_FILE, TRAITS)):
        if (folder / file).is_file():
            try:
                table = read_csv(folder / file)[["id", "domain", *needed]]
                return (
                    table.astype(dict.fromkeys(TRAITS, float)) if needed is TRAITS else caption_traits(table)
                )
            except (KeyError, ValueError) as error:
                raise AlcieError(f"{folder / file} is damaged: {str(error).splitlines()[0]}") from error
    return None


def _kept(results: Results) -> tuple[pd.DataFrame, pd.Series, str]:
    """Each strategy's mean traits, those of all training captions, and the source line."""
    buffers = recorded(results, "buffer.csv", "what was stored")
    if (traits := read_traits(results.folder)) is None:
        raise Unavailable(f"this folder has neither the captions nor their traits ({TRAITS_FILE})")
    *earlier, last = results.domains
    traits = pick(traits, domain=earlier)
    kept = pick(buffers, after_domain=last).merge(traits, on=["id", "domain"])
    if kept.empty:
        raise Unavailable("no run ends with samples of an earlier domain in memory")
    by_run = kept.groupby([*RUN, "domain"])[TRAITS].mean().groupby(RUN).mean().reset_index()
    origin = source(results, by_run).replace("test split", "training split")
    return over_seeds(by_run, SERIES, TRAITS), traits.groupby("domain")[TRAITS].mean().mean(), origin


def _data(means: pd.DataFrame, whole: pd.Series) -> pd.DataFrame:
    return means.assign(**{f"{trait}_of_all": whole[trait] for trait in TRAITS})


@exhibit("stored_table", _TITLE)
def stored_table(results: Results) -> Drawing:
    """The stored captions' traits, for each model and strategy."""
    means, whole, origin = _kept(results)
    usual = ", ".join(f"{name.lower()} {whole[trait]:{form}}" for name, (trait, form) in _COLUMNS.items())
    note = f"{_METHOD} All training captions: {usual}. {SPREAD}"
    return Drawing(by_series(means, _COLUMNS, Seeds="seeds"), _data(means, whole), note, origin)


@exhibit("stored_figure", _TITLE, figure=True)
def stored_figure(results: Results) -> Drawing:
    """The stored captions' traits, against those of all training captions."""
    means, whole, origin = _kept(results)
    labels, models = in_order(means["strategy"]), in_order(means["model"])
    height = max(1.2, 0.17 * len(labels) * (1 + len(models) / 2) + 0.4)
    figure, axes = marks.panels(1, len(_COLUMNS), height, sharey=True)
    names = ["Share of rare words", "Words in a caption", "Share of outliers"]
    for panel, name, trait, form in zip(axes[0], names, TRAITS, [".0%", ".1f", ".0%"], strict=True):
        panel.axvline(whole[trait], color="#333333", linewidth=0.8, linestyle="--")
        marks.dots(panel, means, trait, labels, form)
        panel.set_xlabel(name)
    marks.legend(axes[0, 0], marks.model_key(models))
    note = f"{_METHOD} The dashed line is the mean of all training captions. {marks.BARS}"
    return Drawing(figure, _data(means, whole), note, origin)
