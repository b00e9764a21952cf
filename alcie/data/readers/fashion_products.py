"""Fashion Product Images: `styles.csv` beside `images/<id>.jpg`."""

from pathlib import Path

from alcie.base.errors import AlcieError
from alcie.config.data import Data
from alcie.data.documents import opening
from alcie.data.headers import fold
from alcie.data.paths import image_root, matching
from alcie.data.readers.table import read_rows
from alcie.data.source import Source

HEADINGS = {"id": ["id"], "caption": ["productDisplayName"], "category": ["articleType"]}


def find(path: Path, data: Data) -> list[Path]:
    """`styles.csv`, if it has this set's headings."""
    files = [] if data.columns.image else matching(path, "styles.csv")
    return [file for file in files if "articletype" in fold(opening(file))]


def read(files: list[Path], data: Data) -> Source:
    """Each row is a product."""
    table = read_rows(files[0], data, HEADINGS, [*HEADINGS])
    rows, layout = table.frame, f"Fashion Product Images{table.note}"
    if not (images := image_root(data, files[0].parent / "images")).is_dir():
        raise AlcieError(f"{images} does not exist: Fashion Product Images keeps it beside {files[0].name}")
    rows["image"] = [name and f"{images}/{name}.jpg" for name in rows["id"]]
    columns = {"image": "images/<id>.jpg", **table.headings}
    return Source(rows, layout, columns, table.dropped, "fashion-products", files[0], table.whole)
