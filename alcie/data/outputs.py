"""A dataset as text for a person, as a catalogue for any tool, and as a study's `data` folder."""

import io
from pathlib import Path

import pandas as pd
from PIL import Image

from alcie.base import files
from alcie.data.dataset import Dataset
from alcie.data.images import LOCATOR, open_image, stored
from alcie.data.splits import SPLITS, lots
from alcie.errors import AlcieError

EXPORTED = ["id", "image", "caption", "domain", "product", "split"]
SAMPLES = 8
SAMPLE_SIDE = 256


def describe(dataset: Dataset) -> str:
    """What was read and from which columns, what was dropped and why, and how the rest is divided."""
    summary, reading = dataset.summary(), dataset.reading
    lines = [f"{dataset.name}{' (synthetic)' if dataset.synthetic else ''}: read as {reading.layout}"]
    if reading.columns:
        lines += ["", "Columns", *(f"  {name:<9} <- {source}" for name, source in reading.columns.items())]
    lines += ["", f"Rows: {reading.rows:,} read, {len(dataset.table):,} used"]
    lines += [f"  {count:>9,} dropped: {reason}" for reason, count in reading.dropped.items()]
    if reading.bad_images:
        lines += ["", "Skipped images", *(f"  {problem}" for problem in reading.bad_images)]
    width = max(map(len, ["domain", *dataset.domains]))
    lines += ["", f"{'domain':<{width}}       train  validation        test    products  test captions seen"]
    for domain, counts in summary["per_domain"].items():
        numbers = "".join(f"{counts[key]:>12,}" for key in (*SPLITS, "products"))
        lines.append(f"{domain:<{width}}{numbers}{counts['test_captions_seen']:>20.0%}")
    leak = "no product, caption or image is in two splits"
    if dataset.split_by == "image":
        leak = "a product's views, and so its caption, may be in both train and test"
    lines += ["", f"Split by {dataset.split_by}: {leak}."]
    lines.append(f"Captions average {summary['mean_caption_words']:.1f} words.")
    return "\n".join([*lines, f"Fingerprint {dataset.fingerprint}"])


def _unpack(locator: str, folder: Path, digest: str) -> Path:
    """Give an image that has no file of its own a file, losing nothing."""
    content = stored(locator)
    suffix = (Image.open(io.BytesIO(content)).format or "") if isinstance(content, bytes) else "png"
    file = folder / f"{digest[:20]}.{suffix.lower()}"
    if not file.exists():
        with files.atomic(file) as scratch:
            if isinstance(content, bytes):
                scratch.write_bytes(content)
            else:
                content.save(scratch, compress_level=3)
    return file


def export(dataset: Dataset, file: Path) -> None:
    """Write the rows as CSV. Images that are not files are unpacked into `<name>_images/` beside it."""
    file = Path(file)
    if file.suffix.lower() != ".csv":
        raise AlcieError(f"the export is CSV, so its name must end in .csv: {file}")
    if file.resolve() == dataset.reading.path:
        raise AlcieError(f"{file} is the catalogue itself; export to another file")
    folder = file.with_name(f"{file.stem}_images")
    try:
        images = [
            f"{folder.name}/{_unpack(image, folder, digest).name}" if LOCATOR.fullmatch(image) else image
            for image, digest in zip(dataset.table["image"], dataset.table["digest"], strict=True)
        ]
        files.write_csv(file, dataset.table[EXPORTED].assign(image=images))
    except OSError as error:
        raise AlcieError(f"cannot write {file}: {error.strerror}") from error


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
