"""A user's reader, named in the parameters."""

import sys

import pytest
from data.shops import load, refusal

READER = """
import csv

def Lines(path):
    with path.open(encoding="utf-8") as file:
        yield from csv.DictReader(file)

def Wrong(path):
    return [{"photo": "a.png"}]
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_reader.py").write_text(READER)
    yield tmp_path / "my_reader.py"
    sys.modules.pop("my_reader", None)


def test_a_users_reader_gives_the_dataset_that_a_table_does(shop, clean, own):
    assert load(shop, reader=f"{own}:Lines").fingerprint == clean.fingerprint


def test_a_built_in_reader_can_be_named(shop, clean):
    assert load(shop, reader="table").fingerprint == clean.fingerprint
    assert "no column 'productDisplayName'" in refusal(shop, reader="fashion_products")


def test_a_wrong_reader_is_named(shop, own):
    assert "must give rows with 'image' and 'caption'" in refusal(shop, reader=f"{own}:Wrong")
    assert "table, or your own as file.py:Name" in refusal(shop, reader="tabel")
