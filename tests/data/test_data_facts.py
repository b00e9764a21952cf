"""Columns that are known before the caption."""

import pandas as pd
import pytest
from small_shop import table

from alcie import AlcieError
from alcie.data import Data, load_dataset
from alcie.data.facts import join_facts, read_facts, split_facts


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


@pytest.mark.parametrize("nothing", ["nan", "#N/A", " NULL ", None, float("nan"), pd.NA, pd.NaT])
def test_a_fact_that_says_it_has_no_value_is_unknown(nothing):
    assert join_facts({"brand": nothing, "colour": "Nankeen"}) == '{"colour": "Nankeen"}'


def test_a_row_takes_a_fact_from_its_product_only_if_the_other_rows_agree():
    columns = pd.DataFrame({"brand": ["nan", "Arno", "", "nan"], "colour": ["red", "blue", "", "green"]})
    found = read_facts(columns, ["brand", "colour"], pd.Series(["a", "a", "a", "b"])).map(split_facts)
    assert [own.get("brand") for own in found] == ["Arno", "Arno", "Arno", None]
    assert [own.get("colour") for own in found] == ["red", "blue", None, "green"]
