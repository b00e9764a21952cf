"""Recognise a layout and read it."""

import csv

import pandas as pd

from alcie.data.catalogue import Catalogue
from alcie.data.drawn import drawn_rows
from alcie.data.settings import Data
from alcie.errors import AlcieError


def read_catalogue(data: Data, need_category: bool) -> Catalogue:
    """Read whatever `data` points at."""
    if data.path is None:
        if data.drawn_products is None:
            raise AlcieError("no data: set data.path to a table or a folder, as in --set data.path=FOLDER")
        return Catalogue(drawn_rows(data.drawn_products, data.drawn_views), "the drawn catalogue")
    folder = data.path.expanduser().resolve()
    if not folder.exists():
        raise AlcieError(f"data.path does not exist: {data.path}")
    with (folder / "styles.csv").open(encoding="utf-8", newline="") as file:
        lines = list(csv.reader(file))[1:]
    rows = [(r[0], f"{folder}/images/{r[0]}.jpg", ",".join(filter(None, r[9:])), r[4], "") for r in lines]
    table = pd.DataFrame(rows, columns=["id", "image", "caption", "category", "product"])
    return Catalogue(table, "Fashion Product Images", shipped_map="fashion-products")
