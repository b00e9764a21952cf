"""A dataset as text for a person, as a catalogue for any tool, and as a study's `data` folder."""

import io
import logging
from pathlib import Path

import pandas as pd
from PIL import Image

from alcie.base import files
from alcie.base.errors import AlcieError
from alcie.base.targets import write_targets
from alcie.data.cells import split_references
from alcie.data.dataset import Dataset
from alcie.data.images import LOCATOR, open_image
from alcie.data.splits import SPLITS, lots
from alcie.data.tags import untagged

log = logging.getLogger(__name__)

EXPORTED = ["id", "image", "caption", "domain", "product", "split"]
SAMPLES = 8
SAMPLE_SIDE = 256
MOST_LISTED = 200
_MEANT = (
    "above the header",
    "blank row",
    "repeated header",
    "beyond the per-domain bounds",
    "domain not in data.order",
    "variant with no image of its own",
)


def log_reading(dataset: Dataset) -> None:
    """Say in one line how many rows were dropped and why, as a warning if any was not meant to be; and each note."""
    reading = dataset.reading
    if reading.dropped and reading.path:  # The drawn catalogue is nobody's file.
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in reading.dropped.items())
        level = logging.INFO if set(reading.dropped) <= set(_MEANT) else logging.WARNING
        counts = f"{reading.dropped.total():,} of {reading.rows:,} rows"
        log.log(level, "Dropped %s (%s). `alcie data` shows more", counts, reasons)
    for note in reading.notes:
        log.warning("%s", note)


def _categories(dataset: Dataset) -> list[str]:
    listed, lines = dataset.reading.categories, ["", "Categories"]
    for category, images, domain, captions in listed[:MOST_LISTED]:
        fate = "" if domain == category else f" -> {domain}" if domain else " (not used)"
        lines.append(f"  {category}: {images:,} image(s){fate}")
        lines += [f"      {text[:100]}{'...' if len(text) > 100 else ''}" for text in captions]
    return lines + ([f"  and {len(listed) - MOST_LISTED:,} smaller ones"] if listed[MOST_LISTED:] else [])


def _leaks(dataset: Dataset) -> list[str]:
    """What may be in two splits, and which photographs are."""
    reading = dataset.reading
    pairs = f"{reading.crossing or 0:,} pair(s) of images are one photograph, in two splits: {reading.crossing_ids}."
    copies = pairs if reading.crossing else "No photograph is in two splits, as it is, resaved or resized."
    if dataset.split_by == "given":
        return ["The splits are the source's own.", copies]
    if dataset.split_by == "image":
        return [
            "Split by image: a product's views, and so its caption, may be in both train and test.",
            copies,
        ]
    copies += " The study was begun with this split, and keeps it." if reading.crossing else ""
    if reading.names_products:
        return ["Split by product: no product or caption is in two splits.", copies]
    return [
        "No caption is in two splits. But no column names the product, so views or colours of one",
        "product may be in both train and test. If the table has such a column, set data.columns.product.",
        copies,
    ]


def describe(dataset: Dataset) -> str:
    """What was read and from which columns, what was dropped and why, and how the rest is divided."""
    summary, reading = dataset.summary(), dataset.reading
    lines = [f"{dataset.name}{' (synthetic)' if dataset.synthetic else ''}: read as {reading.layout}"]
    if reading.columns:
        lines += ["", "Columns", *(f"  {name:<9} <- {source}" for name, source in reading.columns.items())]
    lines += _categories(dataset)
    lines += ["", f"Rows: {reading.rows:,} read, {len(dataset.table):,} used"]
    if reading.joined:
        lines.append(f"  {reading.joined:>9,} joined: further references of an image")
    for reason, count in reading.dropped.items():
        names = f" ({reading.named[reason]})" if reading.named.get(reason) else ""
        lines.append(f"  {count:>9,} dropped: {reason}{names}")
    for title, entries in (("Skipped images", reading.bad_images), ("Notes", reading.notes)):
        lines += ["", title, *(f"  {entry}" for entry in entries)] if entries else []
    width = max(map(len, ["domain", *dataset.domains]))
    lines += ["", f"{'domain':<{width}}       train  validation        test    products  test captions seen"]
    for domain, counts in summary["per_domain"].items():
        numbers = "".join(f"{counts[key]:>12,}" for key in (*SPLITS, "products"))
        lines.append(f"{domain:<{width}}{numbers}{counts['test_captions_seen']:>20.0%}")
    lines += ["", *_leaks(dataset), f"Captions average {summary['mean_caption_words']:.1f} words."]
    if references := summary.get("references_per_image"):
        seen = summary["test_captions_seen"]
        lines.append(
            f"Images average {references:.1f} references; {seen:.0%} of the test's occur in training."
        )
    return "\n".join([*lines, f"Fingerprint {dataset.fingerprint}"])


def _unpack(locator: str, folder: Path, digest: str) -> Path:
    """Give an image that has no file of its own a file, which keeps its pixels and loses its tags."""
    content = untagged(locator)
    file = folder / f"{digest[:20]}.{(Image.open(io.BytesIO(content)).format or '').lower()}"
    if not file.exists():
        with files.atomic(file) as scratch:
            scratch.write_bytes(content)
    return file


def export(dataset: Dataset, file: Path) -> None:
    """Write CSV, a row a caption. Images that are not files are unpacked into `<name>_images/` beside it."""
    file = Path(file)
    if file.suffix.lower() != ".csv":
        raise AlcieError(f"the export is CSV, so its name must end in .csv: {file}")
    if file.resolve() == dataset.reading.path:
        raise AlcieError(f"{file} is the catalogue itself; export to another file")
    folder = file.with_name(f"{file.stem}_images")
    images = [
        f"{folder.name}/{_unpack(image, folder, digest).name}" if LOCATOR.fullmatch(image) else image
        for image, digest in zip(dataset.table["image"], dataset.table["digest"], strict=True)
    ]
    rows = dataset.table[EXPORTED].assign(
        image=images, caption=dataset.table["caption"].map(split_references)
    )
    write_targets({file: files.csv_text(rows.explode("caption"))})


def _samples(dataset: Dataset) -> pd.DataFrame:
    test = dataset.table[dataset.table["split"] == "test"]
    shuffled = test.iloc[lots(test["id"], seed=0).argsort()].drop_duplicates(["domain", "product"])
    varied = shuffled.iloc[shuffled.duplicated(["domain", "caption"]).to_numpy().argsort(kind="stable")]
    chosen = varied.groupby("domain").head(SAMPLES).sort_index()
    return chosen.assign(file=[f"samples/{digest[:20]}.jpg" for digest in chosen["digest"]])


def save(dataset: Dataset, folder: Path) -> None:
    """Write a study's `data` folder. Whatever is already there and right is left alone."""
    folder = Path(folder)
    samples = _samples(dataset)
    for image, name in zip(samples["image"], samples["file"], strict=True):
        if not (folder / name).exists():
            small = open_image(image)
            small.thumbnail((SAMPLE_SIDE, SAMPLE_SIDE))
            with files.atomic(folder / name) as scratch:
                small.save(scratch, quality=90)
    # The fingerprint ignores paths, so the tables are compared too: after a move the locators differ.
    tables = {"catalogue": dataset.table[EXPORTED], "samples": samples[["id", "domain", "caption", "file"]]}
    for name, table in tables.items():
        file = folder / f"{name}.csv"
        if not file.exists() or files.read_csv(file).to_dict("list") != table.to_dict("list"):
            files.write_csv(file, table)
    file, summary = folder / "summary.json", dataset.summary()
    if not file.exists() or files.read_json(file) != summary:
        files.write_json(file, summary)
