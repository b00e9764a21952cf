"""Fashion Product Images: `styles.csv` beside `images/<id>.jpg`."""

from pathlib import Path

from alcie.data.catalogue import Catalogue
from alcie.data.headers import fold
from alcie.data.paths import matching, opening
from alcie.data.readers.table import wanted
from alcie.data.settings import Data
from alcie.data.tables import read_columns
from alcie.errors import AlcieError

HEADINGS = {"id": ["id"], "caption": ["productDisplayName"], "category": ["articleType"]}


def find(path: Path, data: Data) -> list[Path]:
    """`styles.csv`, if it has this set's headings."""
    files = [] if data.columns.image else matching(path, "styles.csv")
    return [file for file in files if "articletype" in fold(opening(file))]


def read(files: list[Path], data: Data) -> Catalogue:
    """Each row is a product."""
    rows, columns, dropped, note = read_columns(files[0], wanted(data, HEADINGS, [*HEADINGS]), data.encoding)
    if not (images := files[0].parent / "images").is_dir():
        raise AlcieError(f"{images} does not exist: Fashion Product Images keeps it beside {files[0].name}")
    rows["image"] = [name and f"{images}/{name}.jpg" for name in rows["id"]]
    columns = {"image": "images/<id>.jpg", **columns}
    return Catalogue(rows, f"Fashion Product Images{note}", columns, dropped, "fashion-products", files[0])
