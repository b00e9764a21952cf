"""Tables on which `alcie init` could guess wrongly without anyone seeing it."""

import pandas as pd
import pytest
import yaml
from data.shops import colour, load, picture

from alcie.base.errors import AlcieError
from alcie.catalogue.guessing import guess_columns, write_parameters
from alcie.data import open_image

ROWS = pd.DataFrame({"n": range(36), "Type": ["bag", "shoe", "top"] * 12})
ROWS["Title"] = [f"A soft {kind} in cut {n}" for n, kind in ROWS.to_numpy()]
ROWS["Photo"] = [f"img/{n}.png" for n in ROWS["n"]]


def saved(folder, columns, files="img/{n}.png", decoys=None):
    """Each row's photograph has the colour of its title. A column is a pattern of those in ROWS, or its cells."""
    records = ROWS.assign(third=ROWS["n"] // 3, back=35 - ROWS["n"]).to_dict("records")
    for row in records:
        for pattern, name in ((files, row["Title"]), (decoys or files, row["n"] if decoys else row["Title"])):
            (file := folder / pattern.format(**row)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(picture(name))
    cells = {
        heading: [own.format(**row) for row in records] if isinstance(own, str) else own
        for heading, own in (columns | {"Title": "{Title}"}).items()
    }
    pd.DataFrame(cells).to_csv(folder / "shop.csv", index=False)
    return folder / "shop.csv"


def guessed(file, images=None):
    """The columns, under which every row must be read with its own photograph."""
    data = yaml.safe_load(write_parameters(file, file.with_suffix(".yaml"), images))["data"]
    table = load(**data).table
    assert sorted(table["caption"]) == sorted(ROWS["Title"])
    assert [open_image(one).getpixel((0, 0)) for one in table["image"]] == list(map(colour, table["caption"]))
    return data["columns"]


@pytest.mark.parametrize(
    ("columns", "files", "decoys", "image"),
    [
        ({"mask": "masks/{n}.png", "image": "{Photo}"}, "img/{n}.png", "masks/{n}.png", "image"),
        ({"No": "{back}", "Photo": "{Photo}"}, "img/{n}.png", None, "Photo"),
        ({"No": "{back}", "image": "{n}"}, "img/{n}.png", None, "img/{image}.png"),
        ({"File": "{third}.png"}, "img/{Type}/{third}.png", None, "img/{Type}/{File}"),
        ({"File": "{n}.png", "Type: main": "{Type}"}, "img/{Type}/{n}.png", None, "img/{Type}/{File}"),
        ({"Article": "{n}"}, "{Type}/{n}.png", None, "{Type}/{Article}.png"),
    ],
)
def test_each_caption_gets_its_own_photograph(tmp_path, columns, files, decoys, image):
    assert guessed(saved(tmp_path, columns | {"Type": "{Type}"}, files, decoys))["image"] == image


def test_images_that_fit_in_two_ways_are_not_guessed(tmp_path):
    file = saved(tmp_path, {"No": "{back}", "Article": "{n}", "Type": "{Type}"})
    with pytest.raises(AlcieError, match=r"any of 'img/{No}.png', 'img/{Article}.png'"):
        guessed(file)
    file = saved(tmp_path, {"File": "{n}.png", "Type": "{Type}"}, decoys="thumbs/{n}.png")
    with pytest.raises(AlcieError, match=r"any of 'img/{File}', 'thumbs/{File}'"):
        guessed(file)
    assert guessed(file, tmp_path / "img")["image"] == "File"


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Type": "{Type}", "2024 status": "active"}, {"category": "Type"}),
        ({"Type": "{Type}", "A long heading, " * 9: "yes"}, {"category": "Type"}),
        ({"Type\n(EN)": "{Type}"}, {"category": "Type\n(EN)"}),
        ({"category_id": list(ROWS["n"] % 3)}, {"category": "category_id"}),
        (
            {"Type": "{Type}", "Size (S|M|L)": "S", "Link (https://...)": "", "As .jpg": "no"},
            {"category": "Type"},
        ),
        (
            {"Type": "{Type}", "product_id": "v{n}", "Model": [f"{170 + n % 11} cm" for n in ROWS["n"]]},
            {"category": "Type", "product": "product_id"},
        ),
        (
            {
                "Type": "{Type}",
                "product_id": [f"p{n % 18}" for n in ROWS["n"]],
                "Model": list(170 + ROWS["n"] % 11),
            },
            {"category": "Type", "product": "product_id"},
        ),
        ({"Type": "{Type}", "Description": ""}, {"category": "Type"}),
        ({"Type": "{Type}", "Comment": ["shoot again", *[""] * 8] * 4}, {"category": "Type"}),
        (
            {"Type": "{Type}", "product_id": "v{n}", "style_no": [f"s{n % 18}" for n in ROWS["n"]]},
            {"category": "Type", "product": "style_no"},
        ),
        (
            {"Type": "{Type}", "product_id": "v{n}", "Style": ["casual", "formal"] * 18},
            {"category": "Type", "product": "product_id"},
        ),
    ],
)
def test_the_columns_are_found_among_misleading_ones(tmp_path, columns, expected):
    file = saved(tmp_path, {"Photo": "{Photo}"} | columns)
    assert guessed(file) == {"image": "Photo", "caption": "Title"} | expected


def test_an_item_group_ties_its_variants_and_a_row_without_one_keeps_its_product(tmp_path):
    groups = [f"g{n % 9}" if n < 18 else "" for n in ROWS["n"]]
    variants = [f"v{n}" if n < 18 else f"p{n % 9}" for n in ROWS["n"]]
    columns = {"image": "{Photo}", "category": "{Type}", "product_id": variants, "item_group_id": groups}
    table = load(file := saved(tmp_path, columns), columns={"caption": "Title"}).table
    assert table["product"].value_counts().to_dict() == {f"{kind}{n}": 2 for kind in "gp" for n in range(9)}
    begun = load(file, columns={"caption": "Title", "product": "product_id"}).fingerprint
    assert load(file, columns={"caption": "Title"}).fingerprint != begun
    assert load(file, columns={"caption": "Title"}, keep_split=begun).fingerprint == begun


@pytest.mark.parametrize(
    ("heading", "none"), [("item_group_id", ""), ("parent_id", "0"), ("style_no", "nan")]
)
def test_a_guessed_group_leaves_the_rows_without_one_to_their_products(tmp_path, heading, none):
    groups = [f"g{n % 9}" if n < 18 else none for n in ROWS["n"]]
    variants = [f"v{n}" if n < 18 else f"p{n % 9}" for n in ROWS["n"]]
    file = saved(tmp_path, {"Photo": "{Photo}", "Type": "{Type}", "product_id": variants, heading: groups})
    products = load(file, columns=guessed(file)).table["product"]
    assert products.value_counts().to_dict() == {f"{kind}{n}": 2 for kind in "gp" for n in range(9)}


@pytest.mark.parametrize(
    ("heading", "other"), [("image", "{back}"), ("Photo", "{back}"), ("image", "img/{back}.png")]
)
def test_a_column_of_file_names_with_gaps_holds_against_one_that_finds_more(tmp_path, heading, other):
    named = ROWS["Photo"].where(ROWS["n"] % 5 > 0, "")
    file = saved(tmp_path, {"No": other, heading: named, "Type": "{Type}"})
    assert guess_columns(file, tmp_path)["image"][0] == heading


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("above", "headings", "cells"),
    [
        ([], ["2024"], lambda n: ["n/a" if n == 7 else 4]),
        ([], ["Tag", "Tag"], lambda n: ["new", "sale"]),
        ([], ["Note"], lambda n: ["shoot again" if n == 7 else ""]),
        ([["Autumn"], ["Exported", "by the shop"]], [], lambda n: []),
        (
            [[f"Required. Write the product's {name} in this column" for name in ("code", "title", "kind")]],
            [],
            lambda n: [],
        ),
    ],
)
def test_the_header_is_found_where_no_cell_is_a_path(tmp_path, suffix, above, headings, cells):
    file = saved(tmp_path, {}, "img/A{n}.png").with_suffix(suffix)
    body = [[f"A{n}", title, kind, *cells(n)] for n, kind, title, _ in ROWS.to_numpy()]
    if suffix == ".xlsx":
        body[3].append("a note beside the table")
    table = pd.DataFrame(
        dict(enumerate(row)) for row in [*above, ["Article", "Title", "Type", *headings], *body]
    )
    (table.to_csv if suffix == ".csv" else table.to_excel)(file, header=False, index=False)
    assert guessed(file) == {"image": "img/{Article}.png", "caption": "Title", "category": "Type"}


def test_commas_in_long_captions_do_not_hide_a_semicolon_header(tmp_path):
    file = saved(tmp_path, {})
    ending = " for every day of the week" * 4 + ", warm, light, dry, blue"
    ROWS.assign(Title=ROWS["Title"] + ending)[["Photo", "Type", "Title"]].to_csv(file, sep=";", index=False)
    found = guess_columns(file, tmp_path)
    assert (found["image"][0], found["caption"][0], found["category"][0]) == ("Photo", "Title", "Type")
