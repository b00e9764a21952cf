"""`alcie caption`: from images or a table to lines, a filled table or a gallery."""

import io
import logging
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.targets import check_file, write_targets
from alcie.catalogue.captioning import Trained
from alcie.catalogue.doubts import in_plain_words, reasons_in
from alcie.catalogue.filling import SUFFIXES, filled_table, printable
from alcie.catalogue.marks import HOW_TO_ANSWER
from alcie.catalogue.products import Products
from alcie.data.images import open_image
from alcie.results.folders import require_files
from alcie.results.formats import data_uri
from alcie.results.verdict import run_verdict

log = logging.getLogger(__name__)
_PAGES = (".html", ".htm")
_SIDE = 240


def read_claims(file: Path) -> list[str]:
    """A word or phrase a line."""
    try:
        return file.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise AlcieError(f"{file} is not UTF-8 text. Save it so, with a word or phrase a line") from None


def _thumbnail(locator: str) -> str:
    image, content = open_image(locator), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE))
    image.save(content, "JPEG", quality=80)
    return data_uri(content.getvalue(), "image/jpeg")


def _reasons(table: pd.DataFrame) -> list[tuple[str, int]]:
    return Counter(
        part.partition(":")[0] for cell in table["review"] for part in reasons_in(cell)
    ).most_common()


def doubtful_first(table: pd.DataFrame) -> pd.DataFrame:
    """Reviewed captions by their number of reasons, and then from the least confident."""
    return table.iloc[np.lexsort((table["confidence"], [-len(reasons_in(cell)) for cell in table["review"]]))]


def _gallery(trained: Trained, products: Products, table: pd.DataFrame, paths: Sequence[Path]) -> str:
    rows = table.assign(
        name=products.rows["name"].map(printable),
        picture=products.rows["image"].map(_thumbnail),
        reasons=table["review"].map(in_plain_words),
    )
    rows = doubtful_first(rows)
    doubted, others = (rows[(rows["review"] != "") == flag].to_dict("records") for flag in (True, False))
    source = Path(__file__).with_name("gallery.html").read_text(encoding="utf-8")
    path = printable(paths[0]) if len(paths) == 1 else "FOLDER"
    page = jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        run=trained.folder.resolve().name,
        verdict=run_verdict(trained.folder),
        command=shlex.join(["alcie", "review", printable(trained.folder), path, "--out", "corrected"]),
        skipped=products.skipped.values(),
        doubted=doubted,
        others=others,
        reasons=_reasons(table),
    )
    return page.encode(errors="replace").decode()


def check_targets(trained: Trained, files: Sequence[Path]) -> None:
    """Refuse what `write_sheets` could not write, before any work."""
    for file in files:
        if file.suffix.lower() not in (*SUFFIXES, *_PAGES):
            raise AlcieError(f"--to takes a name that ends in .csv, .xlsx or .html, not {file}")
        check_file(file)
    require_files(trained.folder, "held.csv")


def write_sheets(
    trained: Trained, products: Products, paths: Sequence[Path], files: Sequence[Path], claims: Iterable[str]
) -> None:
    """Caption and review the products, which were found in `paths`, into each of `files`."""
    rows, tables = products.rows, [file for file in files if file.suffix.lower() in SUFFIXES]
    table = trained.reviewer.review(rows["image"].tolist(), claims, products.facts).set_axis(rows.index)
    write_targets(
        {
            file: filled_table(products, table, file)
            if file in tables
            else _gallery(trained, products, table, paths)
            for file in files
        }
    )
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in _reasons(table))
    counts = f"{len(table):,} captions, {(table['review'] != '').sum():,} to check"
    skipped = f"; {len(products.skipped):,} skipped" if products.skipped else ""
    log.info("%s%s%s", counts, reasons and f" ({reasons})", skipped)
    if tables:
        log.info("%s. Then give the file to `alcie learn`", HOW_TO_ANSWER)


def lines(trained: Trained, products: Products) -> Iterator[str]:
    """Each product's path or id, a tab and its caption, as soon as it is written."""
    size, rows, facts = trained.parameters.decoding.batch_size, products.rows, products.facts
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        texts = trained.model.caption(batch["image"].tolist(), facts[start : start + size])
        yield from map("{}\t{}".format, batch["name"], texts)


def say_verdict(trained: Trained) -> None:
    """Reasons for doubt compare a caption with the run's others, so only this tells that all of them are poor."""
    if (verdict := run_verdict(trained.folder)).text:
        log.log(logging.WARNING if verdict.warns else logging.INFO, "%s", verdict.text)
