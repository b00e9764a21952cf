"""Input that is not what it seems, and its innocent look-alikes."""

import io
import json
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from commands import succeed
from data import layouts
from data.shops import HEADER, by_id, load, picture, refusal, shop_rows, write_shop, write_table
from PIL import Image

from alcie import load_parameters
from alcie.data import describe, load_dataset, open_image, split_references
from alcie.data.cells import clean_cells
from alcie.data.facts import split_facts
from alcie.data.paths import paths_in

WORDS = ["oak", "elm", "ash", "fir", "yew", "box", "bay", "fig", "gum", "ivy"]


@pytest.mark.parametrize(
    ("cell", "caption"),
    [
        ("<start_of_turn>model\na bag<end_of_turn>", "a bag"),
        ("<|im_start|>assistant\na bag<|im_end|>", "a bag"),
        ("a bag<｜end▁of▁sentence｜>", "a bag"),
        ('[et_pb_text admin_label="Text"][B]a[/B] bag [2 pack][gallery ids="1,2"]', "a bag [2 pack]"),
        ("\x1b[32ma bag\x1b[0m", "a bag"),
        ("['a bag', 'nan']", "a bag"),
        *((mark, "") for mark in ("nan", " NULL", "#N/A", "#REF!", "<p>None</p>", "--")),
    ],
)
def test_boilerplate_is_removed_and_said_to_be(cell, caption):
    cleaned, notes = clean_cells([cell])
    assert cleaned == [caption] and notes


@pytest.mark.parametrize(
    "text",
    [
        "socks [2 pack]",
        "[new] tee [S/M]",
        "tee [size=M] [SKU_12]",
        "Nan",
        "nan bread",
        "None left",
        "<one size>",
    ],
)
def test_words_that_look_like_boilerplate_stay(text):
    assert clean_cells([text]) == ([text], [])


@pytest.mark.parametrize(
    ("cell", "paths"),
    [
        *(
            (f"a.jpg{mark}b c.PNG{mark}a.jpg", ["a.jpg", "b c.PNG"])
            for mark in (",", " , ", ";", "|", "\r\n")
        ),
        ("['a.jpg', 'b']", ["a.jpg", "b"]),
        (
            "https://a.invalid/w_9,h_9/1?v=2 https://a.invalid/2",
            ["https://a.invalid/w_9,h_9/1?v=2", "https://a.invalid/2"],
        ),
        *((name, [name]) for name in ("St.Mary, front; 2.jpg", "[old] a.jpg", "scan.tif copy.jpg")),
        ("", []),
    ],
)
def test_a_cell_gives_each_of_its_paths(cell, paths):
    assert paths_in(cell) == paths


@pytest.mark.parametrize("image", [None, "{image}"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_the_images_of_one_cell_are_one_product_with_its_facts(shop, rows, suffix, image):
    frame = pd.DataFrame(rows, columns=HEADER).drop(columns="product").assign(brand=list("abcdefghijkl"))
    frame["image"] = [[path, "more.png"] if at == 3 else [path] for at, path in enumerate(frame["image"])]
    (shop.parent / "more.png").write_bytes(picture("more"))
    file = shop.with_suffix(f".{suffix}")
    if suffix == "jsonl":
        frame.to_json(file, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(file)
    table = load(file, columns={"facts": "brand", "image": image}).table.set_index("id")
    assert len(table) == 13
    assert table.loc["003/2", ["caption", "product"]].tolist() == [rows[3][2], "003"]
    assert [split_facts(table["facts"][name])["brand"] for name in ("003", "003/2", "004")] == [*"dde"]


def test_a_path_with_a_leading_slash_starts_at_the_root_and_a_wrong_root_is_named(shop, clean, tmp_path):
    shop.write_text(shop.read_text("utf-8").replace("img/", "/img/"), "utf-8")
    assert load(shop).fingerprint == clean.fingerprint
    message = refusal(shop, image_root="img")
    assert "must start from data.image_root, which is img" in message and "set data" not in message


def test_every_file_beside_the_captions_is_used_or_counted(tmp_path):
    folder = layouts.sidecar(tmp_path) / "train"
    right = load(tmp_path).table["caption"].tolist()
    (folder / "dog/00.txt").rename(folder / "dog/00.caption")
    (folder / "cat").mkdir()
    for name in ("1.heic", "1.txt"):
        (folder / "cat" / name).write_text("a cat")
    dataset = load(tmp_path)
    assert dataset.table["caption"].tolist() == right
    assert dataset.reading.named == {
        "a .heic file is not read as an image": "'train/cat/1.heic'",
        "no image": "'train/cat/1.txt'",
    }


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf"])
def test_an_empty_text_is_one_image_without_a_caption(tmp_path, content):
    (layouts.sidecar(tmp_path) / "train/dog/00.txt").write_bytes(content)
    assert load(tmp_path).reading.named == {"no caption": "'train/dog/00.png'"}


@pytest.mark.parametrize(
    ("write", "name"),
    [(layouts.coco, "annotations/captions_val2017.json"), (layouts.imagefolder, "val/metadata.jsonl")],
)
def test_a_suffix_in_capitals_hides_no_file(tmp_path, write, name):
    right, file = load(write(tmp_path)).fingerprint, tmp_path / name
    file.rename(file.with_suffix(file.suffix.upper()))
    assert load(tmp_path).fingerprint == right


def test_whole_numbers_that_pandas_wrote_with_a_point_are_the_same_ids(shop, rows, clean):
    dataset = load(write_table(shop, [[f"{row[0]}.0", *row[1:4], f"{row[4]}.0"] for row in rows]))
    assert dataset.table.equals(clean.table)


def test_a_broken_table_is_not_passed_over_for_the_texts_beside_it(shop):
    (shop.parent / "img/000.txt").write_text("a note")
    shop.write_text(shop.read_text("utf-8").replace("003.png,", '003.png,"'), "utf-8")
    assert "a quoted cell does not end" in refusal(shop.parent)


@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_only_one_answer_about_one_image_is_a_caption(tmp_path, suffix):
    def turns(text, images=1):
        asked = {
            "role": "user",
            "content": [{"type": "image"}] * images + [{"type": "text", "text": "Name it."}],
        }
        return [asked, {"role": "assistant", "content": [{"type": "text", "text": text}]}]

    write_shop(tmp_path, rows := shop_rows())
    cell = (
        (lambda row: row[1]) if suffix == "json" else (lambda row: {"bytes": picture(row[0]), "path": None})
    )
    records = [{"id": r[0], "images": [cell(r)], "messages": turns(r[2]), "category": r[3]} for r in rows]
    records[0]["messages"] *= 2
    records[6]["messages"] = turns("two bags", images=2)
    file = tmp_path / f"chat.{suffix}"
    file.write_text(json.dumps(records)) if suffix == "json" else pd.DataFrame(records).to_parquet(file)
    dataset = load(file)
    assert by_id(dataset, "caption") == {row[0]: row[2] for row in rows[1:6] + rows[7:]}
    assert dataset.reading.dropped == {
        "conversation of several turns": 1,
        "conversation about several images": 1,
    }


@pytest.mark.parametrize(
    ("captions", "products", "categories", "dropped"),
    [
        ([f"{word} top" for word in WORDS[:3]], "abc", ["tops"], 3),
        ([f"Acme {word}" for word in WORDS[:3]], "", ["tops", "bags"], 3),
        ([f"{word} top" for word in WORDS], "", ["tops"], 10),
        ([f"Hoodie - {size}" for size in "SML"], "abc", ["tops"], 0),
        ([f"{word} top" for word in WORDS[:5]], "", ["tops"], 0),
        ([f"{word} top" for word in WORDS], "a", ["tops", "bags"], 0),
    ],
    ids=["products", "categories", "many", "sizes", "references", "one product"],
)
def test_a_placeholder_is_told_from_variants_and_references(
    shop, rows, captions, products, categories, dropped
):
    (shop.parent / "one.png").write_bytes(picture("one"))
    more = [
        [
            f"x{at}",
            "one.png",
            text,
            categories[at % len(categories)],
            products and products[at % len(products)],
        ]
        for at, text in enumerate(captions)
    ]
    dataset = load(write_table(shop, rows + more))
    assert dataset.reading.dropped["image is a placeholder"] == dropped
    assert split_references(by_id(dataset, "caption").get("x0", "")) == ([""] if dropped else captions)


def test_a_placeholder_that_is_saved_under_each_products_name_is_left_out(tmp_path):
    rows = [[*row[:2], f"{word} top", *row[3:]] for row, word in zip(shop_rows(tops=10), WORDS, strict=True)]
    shop = write_shop(tmp_path, rows)
    for row in rows[:3]:
        (tmp_path / row[1]).write_bytes(picture("coming soon"))
    dataset = load(shop)
    assert sorted(dataset.table["id"]) == [row[0] for row in rows[3:]]
    assert dataset.reading.dropped == {"image is a placeholder": 3}


def test_a_missing_value_joins_no_products(shop, rows):
    dataset = load(write_table(shop, [[*row[:4], "nan"] for row in rows]))
    assert dataset.table["product"].nunique() == 12
    assert "'nan' names no product" in describe(dataset)


def test_a_rounded_number_is_refused_only_where_it_joins_rows(shop, rows):
    rows[0][4], rows[1][4] = "4,00638E+12", "4,00639E+12"
    assert len(load(write_table(shop, rows)).table) == 12
    rows[1][4] = rows[0][4]
    assert "rounded to scientific notation" in refusal(write_table(shop, rows))
    assert "the image column ({product}.png) was rounded" in refusal(
        shop, columns={"image": "{product}.png", "product": "id"}
    )


@pytest.mark.parametrize(
    ("low", "high", "kind", "right"),
    [
        (0.2, 0.8, "float32", (51, 204)),
        (0.0, 1.02, "float32", (0, 255)),
        (-1, 1, "float32", (0, 255)),
        (1e6, 2e6, "int32", (128, 255)),
        (0, 3, "uint16", (0, 255)),
        (10 * 257, 200 * 257, "uint16", (10, 200)),
    ],
)
def test_no_range_of_values_turns_blank(low, high, kind, right):
    Image.fromarray(np.array([[low, high]], kind)).save(file := io.BytesIO(), "TIFF")
    assert open_image(file.getvalue()).getextrema()[0] == right


def test_a_pixel_with_no_value_is_white_and_sets_no_scale():
    image = Image.fromarray(np.array([[np.nan, 81, 250, np.inf]], "float32"))
    assert np.asarray(open_image(image))[0, :, 0].tolist() == [255, 81, 250, 255]


def test_twelve_bits_of_colour_do_not_turn_black():
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    pixels = zlib.compress(b"\0" + struct.pack(">6H", 0, 0, 0, 4095, 2048, 0))
    content = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", 2, 1, 16, 2, 0, 0, 0))
    assert open_image(content + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")).getpixel((1, 0)) == (
        255,
        136,
        0,
    )


def test_a_white_shape_on_nothing_stays_visible():
    image = Image.new("RGBA", (2, 1), (255, 255, 255, 0))
    image.putpixel((1, 0), (255, 255, 255, 255))
    assert np.asarray(open_image(image))[0, :, 0].tolist() == [0, 255]


def test_init_takes_no_category_that_tells_nothing_of_the_captions(tmp_path):
    rows = shop_rows(tops=12, bags=12)
    more = [[*row[1:4], "a.invalid", ["simple", "variable"][at % 2]] for at, row in enumerate(rows)]
    file = write_table(
        write_shop(tmp_path, rows), more, ["image", "caption", "Rayon", "domain", "product_type"]
    )
    succeed("init", file, "--to", tmp_path / "p.yaml")
    assert load_dataset(load_parameters(tmp_path / "p.yaml").data).domains == ("tops", "bags")
