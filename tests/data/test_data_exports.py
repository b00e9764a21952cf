"""Shops' exports, and the things other than words that real cells hold. The text in `cases/` is made up."""

import logging
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from data.shops import by_id, load, picture, refusal, shop_rows, write_shop, write_table

from alcie.base.layout import UNTRAINED
from alcie.data import describe, log_reading
from alcie.data.cells import clean_cells


@pytest.fixture
def case(tmp_path):
    def copy(name):
        file = Path(shutil.copy(Path(__file__).parent / "cases" / name, tmp_path))
        (tmp_path / "images").mkdir(exist_ok=True)
        for image in re.findall(r"images/\d+\.jpg", file.read_text("utf-8")):
            (tmp_path / image).write_bytes(picture(image))
        return file

    return copy


def by_image(dataset, *columns):
    return {Path(row["image"]).stem: [row[c] for c in columns] for row in dataset.table.to_dict("records")}


@pytest.mark.parametrize(
    ("cell", "captions"),
    [
        ('<ul class="a">\n\\n<li>Red <b>b</b>ag</li><li>Wipe&nbsp;&amp; dry</li></ul>', "Red bag Wipe & dry"),
        ("<style>p {color: red}</style><P>One<br/>two</P><!-- draft -->", "One two"),
        ("Black &amp; white, 15&quot;", 'Black & white, 15"'),
        ("<start> a <unk> bag <end> <pad>", "a bag"),
        ("<s>a bag</s><|endoftext|>", "a bag"),
        ("[CLS] a bag [SEP]", "a bag"),
        ("startseq a bag endseq", "a bag"),
        ("['a bag']", "a bag"),
        ("""['a bag', "it's <b>red</b>", '']""", "a bag\nit's red"),
        ("['a bag'\n 'a shoe']", "a bag\na shoe"),
        ('["cr\\u00eape \\ud83d\\ude00", "two\\nlines"]', "crêpe 😀\ntwo lines"),
        ("[]", ""),
    ],
)
def test_a_cell_gives_its_captions_alone(cell, captions):
    assert clean_cells([cell])[0] == [captions]


@pytest.mark.parametrize(
    "text",
    ["size <M> or <L>", "a < b and c > d", "R&D, AT&T; &copy", "[New] tee", "['tis] a hat", "<a nice bag>"],
)
def test_text_that_only_looks_like_syntax_is_kept(text):
    assert clean_cells([text]) == ([text], [])


@pytest.mark.parametrize(
    "columns", [{}, {"image": "Images", "caption": "Description", "category": "Categories"}]
)
def test_markup_is_removed_and_said_to_be(case, columns):
    dataset = load(case("html_products.csv"), columns=columns)
    assert by_id(dataset, "caption")["47359"] == "Red bag Wipe & dry"
    assert not dataset.table["caption"].str.contains(r"[<\\;]").any()
    assert dataset.reading.notes == ["Removed HTML from 32 caption(s)"]


def test_a_stray_quote_swallows_no_row(case):
    file = case("stray_quote_feed.tsv")
    captions = by_image(load(file), "caption")
    assert len(captions) == 16
    assert captions["21977"] + captions["42841"] == ['"Weekender” blue bag', 'white laptop bag 15"']
    file.write_text(file.read_text("utf-8").replace("\t", ","), "utf-8")
    assert "line 3: a quoted cell does not end properly (it takes in the rows up to line 6)" in refusal(file)


@pytest.mark.parametrize("separator", ",\t")
def test_a_quoted_cell_may_still_span_lines(shop, rows, separator):
    rows[0][2] = "Red, long, wide, warm, soft\n\t- wool, silk, hemp, flax, jute"
    pd.DataFrame(rows, columns=["id", "image", "caption", "category", "product"]).to_csv(
        shop, sep=separator, index=False
    )
    assert by_id(load(shop), "caption")["000"] == " ".join(rows[0][2].split())


def test_every_script_is_read_as_written(case):
    file = case("lost_letters_products.csv")
    assert sorted(load(file).table["caption"]) == sorted(pd.read_csv(file)["caption"])


@pytest.mark.parametrize(
    "columns", [{}, {"image": "image_link", "caption": "title", "category": "product_type"}]
)
def test_a_merchant_feeds_variants_stay_in_one_split(case, columns):
    table = load(case("merchant_feed_feed.tsv"), columns=columns).table
    assert table["product"].tolist() == table["id"].str.partition("-")[0].tolist()
    assert table.groupby("product")["split"].nunique().max() == 1
    assert set(table["domain"]) == {"Bags", "Shoes"}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_shopifys_later_rows_take_their_products_title_and_type(case, suffix):
    file = case("shopify_products.csv")
    if suffix == ".xlsx":
        pd.read_csv(file).to_excel(file := file.with_suffix(suffix), index=False)
    dataset = load(file)
    assert len(dataset.table) == 36
    assert by_image(dataset, "caption", "domain", "product")["58183"] == ["Red bag", "Bags", "red-bag"]
    assert dataset.reading.dropped == {"variant with no image of its own": 12}
    assert by_image(load(file, columns={"caption": "Body (HTML)"}), "caption")["58183"] == ["A red bag."]


@pytest.mark.parametrize(("name", "images"), [("few", 18), ("images", 24)])
def test_woocommerces_cell_of_two_paths_is_two_images_of_one_product(case, name, images):
    found = by_image(load(case(f"woocommerce_{name}.csv")), "caption", "product", "split")
    assert len(found) == images
    assert found["58184"] == found["21977"]
    assert found["58184"][:2] == ["blue bag", "21977"]


def test_of_several_categories_the_deepest_or_the_listed_one_counts(case):
    file = case("woocommerce_categories.csv")
    assert load(file).table["domain"].value_counts().to_dict() == {"Shop > Bags": 8, "Shop > Shoes": 8}
    assert len(load(file, domains={"reduced": ["sale"]}).table) == 8
    file.write_text(re.sub(r"Shop > (\w+), Sale", r"Sale, \1", file.read_text()).replace("Shop > ", ""))
    assert load(file).table["domain"].value_counts().to_dict() == {"Bags": 8, "Shoes": 8}


def test_columns_that_the_owner_added_come_before_the_shops(case):
    file = case("woocommerce_few.csv")
    table = pd.read_csv(file)
    table.assign(caption="my " + table["Name"], product=table.index // 2).to_csv(file, index=False)
    assert by_image(load(file), "caption", "product")["58184"] == ["my blue bag", "0"]


def test_woocommerces_variations_and_links(tmp_path):
    link = "https://shop.invalid/uploads/{}.png?v=2".format
    rows = [[n, f"sku{n}", f"Bag {n}", "Bags", link(n), ""] for n in range(4)]
    rows += [
        [7, "", "", "", link("red%20bag"), "id:1"],
        [8, "", "", "", link(8), "sku2"],
        [9, "", "", "", "", "sku2"],
    ]
    rows += [[n, "", f"Hat {n}", "Bags", link(f"{n}/hat"), ""] for n in (10, 11)]
    file = write_table(tmp_path / "wc.csv", rows, ["ID", "SKU", "Name", "Categories", "Images", "Parent"])
    assert "name their folder in data.image_root" in refusal(file)
    (tmp_path / "got").mkdir()
    for name in (0, 1, 2, 3, "red bag", 8, "hat"):
        (tmp_path / f"got/{name}.png").write_bytes(picture(name))
    dataset = load(file, image_root=tmp_path / "got")
    found = by_image(dataset, "caption", "product")
    assert (found["red bag"], found["8"]) == (["Bag 1", "1"], ["Bag 2", "2"])
    assert dataset.reading.dropped == {
        "variant with no image of its own": 1,
        "different links share a file name": 2,
    }


def test_products_are_vouched_for_only_where_a_column_names_them(shop, rows):
    assert "no product or caption is in two splits" in describe(load(shop))
    text = describe(
        load(write_table(shop, [row[:4] for row in rows], ["id", "image", "caption", "category"]))
    )
    assert "no product," not in text
    assert "data.columns.product" in text


def test_a_domain_cannot_take_the_name_of_the_untrained_model(tmp_path):
    shop = write_shop(tmp_path, shop_rows(**{UNTRAINED: 4, "tops": 4}))
    assert f"cannot be called '{UNTRAINED}'" in refusal(shop)
    assert load(shop, domains={"new": [UNTRAINED]}).domains == ("new",)


def test_dropped_rows_are_told_in_one_line(shop, rows, caplog):
    caplog.set_level(logging.INFO, "alcie")
    log_reading(load(shop))
    assert not caplog.records
    log_reading(load(shop, order=["tops"]))
    rows[0][2] = ""
    log_reading(load(write_table(shop, rows)))
    assert [(record.levelname, record.message.partition(".")[0]) for record in caplog.records] == [
        ("INFO", "Dropped 6 of 12 rows (domain not in data"),
        ("WARNING", "Dropped 1 of 12 rows (no caption: 1)"),
    ]
