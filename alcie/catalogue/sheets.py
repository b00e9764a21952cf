"""`alcie caption`: from files and folders of images to lines, a table or a gallery."""

import io
import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
from tqdm import tqdm

from alcie.base.errors import AlcieError
from alcie.base.files import csv_text, read_csv
from alcie.base.targets import check_file, write_targets
from alcie.catalogue.captioning import Trained
from alcie.data.images import BadImage, inspect, open_image
from alcie.data.paths import IMAGE_SUFFIXES
from alcie.results.folders import require_files
from alcie.results.formats import data_uri
from alcie.results.updates import last_phase

log = logging.getLogger(__name__)
COLUMNS = ["image", "caption", "confidence", "review", "suggested"]
_UNREAD = (".heic", ".heif", ".jxl", ".jfif", ".psd", ".dng", ".cr2", ".nef", ".svg")
"""Files in a folder that are images to their owner: any that cannot be read is named, not passed over."""
_PAGES = (".html", ".htm")
_SIDE = 240


def _in_folder(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.suffix.lower() in (*IMAGE_SUFFIXES, *_UNREAD))
    return sorted(
        path
        for path in files
        if not path.is_dir() and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def find_images(paths: Sequence[Path], strict: bool) -> tuple[list[Path], int]:
    """The readable images among these files and in these folders, and how many others were skipped.

    With `strict`, a file that is named by itself must be readable.
    """
    files, bad, named = [], [], set(paths)
    for path in paths:
        if not (found := _in_folder(path) if path.is_dir() else [path]):
            raise AlcieError(f"{path} holds no image ({', '.join(IMAGE_SUFFIXES)})")
        files += found
    readable = []
    for file in tqdm(files, "checking images", leave=False, delay=3, disable=None):
        try:
            inspect(str(file.absolute()))
            readable.append(file)
        except BadImage as error:
            if strict and file in named:
                raise
            bad.append(error)
    if not readable:
        raise AlcieError(
            f"No image can be read: {bad[0]}" + (f", and {len(bad) - 1:,} more" if bad[1:] else "")
        )
    for problem in bad:
        log.warning("Skipped: %s", problem)
    return readable, len(bad)


def read_claims(file: Path) -> list[str]:
    """A word or phrase a line."""
    try:
        return file.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise AlcieError(f"{file} is not UTF-8 text. Save it so, with a word or phrase a line") from None


def _table(file: Path, table: pd.DataFrame) -> str:
    """Paths start from the file, as in any catalogue."""
    beside = file.parent.resolve()
    paths = [
        path if path.is_absolute() else Path(os.path.relpath(path.parent.resolve() / path.name, beside))
        for path in table["image"]
    ]
    return csv_text(table.assign(image=[_printable(path) for path in paths]))


def _printable(path: Path) -> str:
    return path.as_posix().encode(errors="replace").decode()


def _thumbnail(path: Path) -> str:
    image, content = open_image(path.absolute()), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE))
    image.save(content, "JPEG", quality=80)
    return data_uri(content.getvalue(), "image/jpeg")


def _reasons(table: pd.DataFrame) -> Counter[str]:
    return Counter(part.partition(":")[0] for cell in table["review"] if cell for part in cell.split("; "))


def doubtful_first(table: pd.DataFrame) -> pd.DataFrame:
    """Reviewed captions by their number of reasons, and then from the least confident."""
    reasons = table["review"].str.count("; ") + (table["review"] != "")
    return table.iloc[np.lexsort((table["confidence"], -reasons))]


def _gallery(table: pd.DataFrame, run: str, caution: str) -> str:
    rows = doubtful_first(
        table.assign(name=table["image"].map(_printable), picture=table["image"].map(_thumbnail))
    )
    doubted, others = (rows[(rows["review"] != "") == flag].to_dict("records") for flag in (True, False))
    source = Path(__file__).with_name("gallery.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True)
    reasons = _reasons(table).most_common()
    return page.render(run=run, caution=caution, doubted=doubted, others=others, reasons=reasons)


def _caution(trained: Trained) -> str:
    """Flags compare a caption with the run's others, so they cannot tell that all of them are poor."""
    files = [trained.folder / name for name in ("scores.csv", "controls.csv")]
    if not all(file.is_file() for file in files):
        return ""
    scores, controls = (read_csv(file).query("split == 'test'") for file in files)
    own = scores[scores["after_domain"] == last_phase(trained.manifest)].groupby("metric")["score"].mean()
    constant = controls[controls["control"] == "constant"].groupby("metric")["score"].mean()
    if 2 * (lost := (own - constant <= 0).sum()) <= len(own):
        return ""
    return (
        f"On its own test images this run does no better than one constant caption in {lost} of {len(own)} "
        "scores. Check every caption, flagged or not"
    )


def write_sheets(
    trained: Trained, paths: Sequence[Path], files: Sequence[Path], claims: Iterable[str]
) -> int:
    """Caption and review the images into each of `files`. Returns how many images were skipped."""
    for file in files:
        if file.suffix.lower() not in (".csv", *_PAGES):
            raise AlcieError(f"--to takes a name that ends in .csv or .html, not {file}")
        check_file(file)
    require_files(trained.folder, "held.csv")
    images, skipped = find_images(paths, strict=False)
    table = trained.reviewer.review([str(path.absolute()) for path in images], claims)
    table, caution = table.assign(image=images)[COLUMNS], _caution(trained)
    name = trained.folder.resolve().name
    write_targets(
        {
            file: _gallery(table, name, caution) if file.suffix.lower() in _PAGES else _table(file, table)
            for file in files
        }
    )
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in _reasons(table).most_common())
    counts = f"{len(table):,} captions, {(table['review'] != '').sum():,} to check"
    log.info("%s%s%s", counts, reasons and f" ({reasons})", f"; {skipped:,} skipped" if skipped else "")
    if caution:
        log.warning("%s", caution)
    return skipped
