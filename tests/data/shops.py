"""Small catalogues for the tests to save, spoil and read."""

import csv
import io
import zlib

import pytest
from PIL import Image

from alcie.base.errors import AlcieError
from alcie.data import Data, load_dataset

HEADER = ["id", "image", "caption", "category", "product"]


def colour(name):
    return tuple(zlib.crc32(str(name).encode()).to_bytes(4)[:3])


def picture(name):
    """A PNG whose one colour says which image it is."""
    content = io.BytesIO()
    Image.new("RGB", (6, 8), colour(name)).save(content, "PNG")
    return content.getvalue()


def shop_rows(**sizes):
    """One row for each product, with so many products in each category."""
    categories = [name for name, size in (sizes or {"tops": 6, "bags": 6}).items() for _ in range(size)]
    return [
        [f"{number:03}", f"img/{number:03}.png", f"Crêpe {category} – style {number}", category, f"0{number}"]
        for number, category in enumerate(categories)
    ]


def write_images(folder, rows):
    for row in rows:
        (folder / row[1]).parent.mkdir(parents=True, exist_ok=True)
        (folder / row[1]).write_bytes(picture(row[0]))


def as_text(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def write_table(file, rows, header=HEADER):
    file.write_text(as_text(rows, header), encoding="utf-8")
    return file


def write_shop(folder, rows):
    write_images(folder, rows)
    return write_table(folder / "shop.csv", rows)


def load(path, **settings):
    return load_dataset(Data(path=path, **settings))


def by_id(dataset, column):
    return dict(zip(dataset.table["id"], dataset.table[column], strict=True))


def refusal(path, **settings):
    """The message with which the data is refused, which must be one line."""
    with pytest.raises(AlcieError) as caught:
        load(path, **settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)
