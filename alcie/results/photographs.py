"""The images that a study's folder holds: of the test split, of one recorded batch, and of a buffer.

A table of them has a `file` column, which is a path within the folder or a drawn image's design.
"""

import os
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image, ImageOps

from alcie.data import open_image, split_references
from alcie.data.images import BadImage
from alcie.memory.batch import Batch, Selection
from alcie.results.loading import Results, ScoredRun
from alcie.results.sources import data_source
from alcie.results.tables import Unavailable
from alcie.results.theme import strategy_name

_LINE = 0.135  # The inches that a line of a contact sheet's text takes.


def _locator(results: Results, file: str) -> str:
    """Where an image is, or "" if the folder lacks it. No stored path or link leads out of the folder."""
    if file.startswith("drawn:"):
        return file
    path = Path(os.path.realpath(results.folder / file))
    return str(path) if path.is_relative_to(results.folder.resolve()) and path.is_file() else ""


def picture(results: Results, file: str, side: int = 144) -> Image.Image:
    """An image, at most so many pixels wide and high."""
    if not (locator := _locator(results, file)):
        raise Unavailable(f"this folder lacks the image {file}")
    try:
        image = open_image(locator)
    except BadImage as error:
        raise Unavailable(f"the image {file} is {error.reason}") from None
    image.thumbnail((side, side))
    return image


def _held(results: Results, run: ScoredRun) -> pd.DataFrame:
    """The data's rows, as a run keeps them."""
    rows, folder = run.files.read("held.csv"), run.folder.relative_to(results.folder).as_posix()
    return rows.assign(
        file=rows["image"].where(rows["image"].str.startswith("drawn:"), f"{folder}/" + rows["image"])
    )


def held_test_images(results: Results) -> pd.DataFrame:
    """The id, domain, caption and file of each: the study's samples, one view of each product, then the rest."""
    if results.published:
        raise Unavailable("the thesis's photographs and captions are not distributed with ALCIE")
    found = []
    if results.files.has("data/samples.csv"):
        samples = results.files.read("data/samples.csv")
        found.append(samples.assign(file="data/" + samples["file"]))
    if run := next((run for run in results.runs if run.files.has("held.csv")), None):
        held = _held(results, run).query("split == 'test'")
        found.append(held.sort_values("product", key=pd.Series.duplicated, kind="stable"))
    if found:
        images = pd.concat(found, ignore_index=True)[["id", "domain", "caption", "file"]]
        images = images.loc[[bool(_locator(results, file)) for file in images["file"]]]
        if len(images):
            return images.drop_duplicates("id")
    raise Unavailable("this folder holds no photographs")


def run_with(results: Results, strategy: str, file: str) -> ScoredRun:
    """The strategy's first run that has this file, and its data's rows."""
    if results.published:
        raise Unavailable("the thesis does not print which samples were stored")
    for run in results.runs:
        if run.key["strategy"] == strategy and run.files.has(file) and run.files.has("held.csv"):
            return run
    raise Unavailable(f"this folder has no run of {strategy_name(strategy)} with its images and {file}")


def run_source(results: Results, run: ScoredRun) -> str:
    """The source line of what shows one run's training images."""
    return f"{data_source(results)} {results.model_name(run.key['model'])}, seed {run.key['seed']}."


def batch_picks(results: Results, run: ScoredRun, select: Selection) -> pd.DataFrame:
    """Call `select` on the batch that a run recorded: its samples by falling `score`, and which are `picked`."""
    table, rng = _held(results, run), np.random.default_rng(1)
    stored = {name: np.array(values) for name, values in run.files.read("batch.json").items()}
    ids = stored["ids"]

    def embed(_: np.ndarray) -> np.ndarray:
        if "embeddings" not in stored:
            raise Unavailable(
                f"{strategy_name(run.key['strategy'])} read no embeddings, so its batch has none"
            )
        return stored["embeddings"]

    def columns(rows: np.ndarray) -> pd.DataFrame:
        return table.iloc[rows].reset_index(drop=True)

    draws = rng.random(len(ids))
    batch = Batch(
        ids, stored["losses"], stored["lengths"], draws, rng, stored["entropies"], embed, _columns=columns
    )
    k = run.manifest["parameters"]["memory"]["per_batch"] or (len(ids) + 1) // 2
    chosen, scores = select(batch, min(k, len(ids)))
    rows = columns(ids)[["id", "caption", "file"]].assign(
        entropy=stored["entropies"], score=scores, picked=np.isin(ids, list(chosen))
    )
    return rows.round(2).sort_values("score", ascending=False, kind="stable")


def buffer_samples(results: Results, run: ScoredRun, each: int) -> pd.DataFrame:
    """So many evenly spaced samples of each domain in a run's last buffer, by falling `score`."""
    buffer = run.table("buffer.csv")
    buffer = buffer[buffer["after_domain"] == results.domains[-1]]
    if buffer.empty:
        raise Unavailable("the buffer is empty")
    chosen = []
    for _, own in buffer.groupby("domain", sort=False):
        places = np.unique(np.linspace(0, len(own) - 1, each).round().astype(int))
        chosen.append(own.sort_values("score", ascending=False, kind="stable").iloc[places])
    rows = pd.concat(chosen)[["domain", "id", "score"]].round(2)
    return rows.merge(_held(results, run)[["id", "caption", "file"]])


def contact_sheet(
    results: Results, rows: pd.DataFrame, title: str, columns: int = 8, by: str = "", frame: str = "black"
) -> Figure:
    """Each row's image between its `title`, a format such as "{score:.2f}", and its caption.

    Each value of the column `by` starts a new line. Rows that are `picked` are framed in the colour `frame`.
    """
    width = min(9 / columns, 1.5)  # In inches, as all lengths here are.

    def wrapped(lines: list[str], most: int) -> list[str]:
        return [part for line in lines for part in textwrap.wrap(line, int(17 * width), max_lines=most)]

    groups = [own for _, own in rows.groupby(by, sort=False)] if by else [rows]
    lines = [own[start : start + columns] for own in groups for start in range(0, len(own), columns)]
    figure, top = Figure(), 0.0
    axes = figure.add_axes((0, 0, 1, 1))  # One for all the images, which draws far sooner than one each.
    for line in (line.to_dict("records") for line in lines):
        titles = [wrapped(title.format(**row).split("\n"), 2) for row in line]
        captions = [wrapped(list(split_references(row["caption"]))[:5], 4) for row in line]
        top += _LINE * max(map(len, titles)) + 0.06
        side = width - 0.12
        for place, (row, above, below) in enumerate(zip(line, titles, captions, strict=True)):
            left, middle = place * width + 0.06, (place + 0.5) * width
            image = ImageOps.pad(picture(results, row["file"], 256), (192, 192), color="white")
            axes.imshow(image, extent=(left, left + side, top + side, top))
            axes.text(middle, top - 0.04, "\n".join(above), size=7.5, ha="center", va="bottom")
            axes.text(middle, top + side + 0.05, "\n".join(below), size=7, ha="center", va="top", color="0.3")
            if row.get("picked"):
                axes.add_patch(Rectangle((left, top), side, side, fill=False, edgecolor=frame, linewidth=3))
        top += side + _LINE * max(map(len, captions)) + 0.15
    figure.set_size_inches(across := width * max(map(len, lines)), top)
    axes.set(xlim=(0, across), ylim=(top, 0))
    axes.set_axis_off()
    return figure
