"""Columns that are known before the caption."""

import pandas as pd
import pytest
from small_shop import table

from alcie import AlcieError
from alcie.data import Data, load_dataset
from alcie.data.facts import read_facts, split_facts


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    root = tmp_path_factory.mktemp("facts")
    rows = pd.read_csv(file := table(root / "shop.csv", root, ["bag", "hat"]))
    rows.assign(**{"Brand Name": ["=Acme  & Co", ""] * 8, "size": "007"}).to_csv(file, index=False)
    return lambda facts: load_dataset(Data(path=file, columns={"facts": facts}))


def test_facts_stay_text_and_enter_the_fingerprint_but_not_the_split(shop):
    plain, knowing = shop(None), shop(["brand_name", "size"])
    facts = knowing.table.set_index("caption")["facts"].map(split_facts)
    assert facts["a bag 0"] == {"brand_name": "=Acme & Co", "size": "007"}
    assert facts["a bag 1"] == {"size": "007"}
    assert plain.table.drop(columns="facts").equals(knowing.table.drop(columns="facts"))
    assert len({plain.fingerprint, knowing.fingerprint, shop("size").fingerprint}) == 3


@pytest.mark.parametrize(
    ("fact", "cause"), [("colour", "the data has .*Brand Name"), ("Caption", "caption itself")]
)
def test_a_fact_that_cannot_be_one_is_refused(shop, fact, cause):
    with pytest.raises(AlcieError, match=cause):
        shop([fact])


def test_an_empty_fact_takes_that_of_its_product_and_of_no_other():
    columns = pd.DataFrame({"brand": ["Acme", "", "", "Bolt", ""]})
    cells = read_facts(columns, ["brand"], pd.Series(["a", "a", "b", "", ""]))
    assert [split_facts(cell).get("brand") for cell in cells] == ["Acme", "Acme", None, "Bolt", None]
