"""The leading run's own captions beside their images: how they change, and the best and the worst."""

import itertools
from collections.abc import Callable
from functools import partial

import pandas as pd
from PIL import Image

from alcie.base.files import read_csv
from alcie.report.dataset import samples, small_png, thumbnail
from alcie.report.drawing import Drawing, Unavailable, domain_name, exhibit, lead, need, pick
from alcie.report.formats import Cell
from alcie.report.ranking import leader, ranked
from alcie.results.loading import Results
from alcie.results.loading import ScoredRun as Run
from alcie.results.theme import metric_name, model_name, strategy_name

_IMAGES = 12
"""About how many images are followed, and at least one a domain."""
_CASES = 5


def _leading_run(results: Results) -> Run:
    """Of the model whose leading strategy ends highest, that strategy's lowest seed."""
    if results.published:
        raise Unavailable("the thesis's images and captions are not distributed with ALCIE")
    having = [run for run in results.runs if (run.folder / "captions.csv").exists()]
    if not having:
        raise Unavailable("this folder holds no captions (captions.csv)")
    runs = need(results.summaries, metric=lead(results)).merge(pd.DataFrame([run.key for run in having]))
    ranks = [ranked(own, "ACC") for _, own in need(runs).groupby("model")]
    leaders = [pick(own, strategy=leader(own, "ACC")) for own in ranks if len(own)]
    first = max(leaders or [runs], key=lambda own: own["ACC"].mean()).iloc[0]
    return next(run for run in having if all(first[key] == run.key[key] for key in ("model", "strategy")))


def _images(results: Results, run: Run) -> dict[str, Callable[[], Image.Image]]:
    """How to open each test image that the folder has, by id: the study's samples, then the run's own copies."""
    found: dict[str, Callable[[], Image.Image]] = {}
    if (results.folder / "data" / "samples.csv").exists() or not (run.folder / "held.csv").exists():
        found = {
            name: partial(thumbnail, results, file)
            for name, file in samples(results)[["id", "file"]].to_numpy()
        }
    if (run.folder / "held.csv").exists():
        from alcie.data.images import open_image

        held = pick(read_csv(run.folder / "held.csv"), split="test")
        for name, image in held.loc[
            held["image"].str.fullmatch(r"held/\w+|drawn:.*"), ["id", "image"]
        ].to_numpy():
            if image.startswith("drawn:") or (run.folder / image).is_file():
                found.setdefault(
                    name,
                    partial(open_image, image if image.startswith("drawn:") else str(run.folder / image)),
                )
    return found


def _captions(results: Results, run: Run) -> pd.DataFrame:
    captions = pick(run.table("captions.csv"), split="test", after_domain=results.domains)
    phase, position = (
        captions[column].map(results.domains.index) for column in ("after_domain", "test_domain")
    )
    return captions.assign(**run.key, phase=phase)[phase >= position].sort_values("phase", kind="stable")


def _said(caption: str) -> str:
    return caption.strip() or "(an empty caption)"


def _story(captions: pd.DataFrame) -> Cell:
    """One image's captions, a line for each change."""
    lines = []
    for caption, same in itertools.groupby(captions.to_dict("records"), lambda row: row["caption"]):
        first, *later = (row["after_domain"] for row in same)
        span = f"{first}, and still after {later[-1]}" if later else first
        lines.append(f"After {span}: {' '.join(_said(caption).split())}")
    return Cell("\n".join(lines), lines=True)


def _whose(run: Run) -> str:
    return (
        f"{model_name(run.key['model'])} with {strategy_name(run.key['strategy'])}, seed {run.key['seed']}."
    )


@exhibit("captions_over_time", "The captions before and after each later domain")
def progress_table(results: Results) -> Drawing:
    """A few test images of each domain, with every change in their captions."""
    run = _leading_run(results)
    images, captions = _images(results, run), _captions(results, run)
    views = pick(captions, id=list(images)).drop_duplicates(
        ["test_domain", "reference"]
    )  # One view a product.
    domain_of = dict(views[["id", "test_domain"]].to_numpy())
    each = max(1, min(3, _IMAGES // len(results.domains)))
    chosen = [name for d in results.domains for name in [i for i in images if domain_of.get(i) == d][:each]]
    if not chosen:
        raise Unavailable("this folder holds none of the test images")
    rows, files = [], {}
    for number, name in enumerate(chosen, 1):
        own, file = pick(captions, id=name), f"captions_over_time-{number}.png"
        files[file] = small_png(images[name]())
        truth = Cell(f"{domain_name(domain_of[name])}:\n{own['reference'].iloc[0]}", lines=True)
        rows.append({"Image": Cell(image=file), "Domain and references": truth, "Captions": _story(own)})
    note = f"{_whose(run)} The images are test images, chosen without looking at their captions."
    return Drawing(pd.DataFrame(rows), pick(captions, id=chosen), note, images=files)


@exhibit("captions_best_and_worst", "The best and the worst captions at the end")
def extremes_table(results: Results) -> Drawing:
    """The test images that score highest and lowest after the last domain."""
    run = _leading_run(results)
    metric, images = lead(results), _images(results, run)
    items = results.gather("items.csv")
    if metric not in items:
        raise Unavailable("this folder lacks each image's scores (items.csv)")
    items = pick(items, **run.key, split="test", after_domain=results.domains[-1], id=list(images))
    final = pick(_captions(results, run), after_domain=results.domains[-1])
    cases = final.merge(items[["id", metric]]).sort_values(metric, ascending=False, kind="stable")
    if not (count := min(_CASES, len(cases) // 2)):
        raise Unavailable("this folder holds fewer than two scored test images")
    shown = pd.concat([cases.head(count).assign(case="Best"), cases[::-1].head(count).assign(case="Worst")])
    rows, files = [], {}
    for number, row in enumerate(shown.to_dict("records"), 1):
        files[file := f"captions_best_and_worst-{number}.png"] = small_png(images[row["id"]]())
        truth = Cell(f"{domain_name(row['test_domain'])}:\n{row['reference']}", lines=True)
        said = Cell(f"{row['case']}, {row[metric]:.2f}:\n{_said(row['caption'])}", lines=True)
        rows.append({"Image": Cell(image=file), "Domain and references": truth, "Score and caption": said})
    note = f"{_whose(run)} The extremes of {len(cases):,} test images by {metric_name(metric)}, so neither is typical."
    return Drawing(pd.DataFrame(rows), shown, note, images=files)
