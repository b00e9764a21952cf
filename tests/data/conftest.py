import pytest
from data.shops import load, shop_rows, write_shop


@pytest.fixture
def rows():
    return shop_rows()


@pytest.fixture
def shop(tmp_path, rows):
    """A clean CSV, with its images beside it."""
    return write_shop(tmp_path, rows)


@pytest.fixture
def clean(shop):
    return load(shop)
