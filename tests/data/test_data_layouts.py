"""The public data sets' layouts. FACAD's files are made here, after its authors' description."""

import base64
import json

import h5py
import numpy as np
import pandas as pd
import pytest
from data import layouts
from data.shops import by_id, colour, load, picture, refusal

from alcie import load_parameters
from alcie.config.data import MOST_PRODUCTS
from alcie.data import Data, export, load_dataset, open_image
from alcie.data.drawn import COLOURS, draw, drawn_rows

KINDS = {"bag": "accessories", "tee": "tops"}
ORDER = ["accessories", "tops"]
PRODUCTS = list(enumerate(["bag"] * 4 + ["tee"] * 4 + ["scarf"]))


def colours(dataset):
    return {name: open_image(image).getpixel((0, 0)) for name, image in by_id(dataset, "image").items()}


def write_meta(folder, more=()):
    views = [{"color": "Gold", "0": "link", "1": "link"}, {"color": "Black/ White", "0": "link"}]
    items = [
        {
            "id": n,
            "description": f"{kind} {n}",
            "category": kind,
            "categoryid": len(kind) + n // 4,
            "images": views,
        }
        for n, kind in PRODUCTS
    ]
    (folder / "meta_all_129927.json").write_text(json.dumps([*items, *more]))


@pytest.mark.parametrize("inside", ["", "images"])
def test_facad_metadata_gives_a_row_for_each_view(tmp_path, inside):
    lacking = [
        {"id": 20, "description": None, "category": "bag", "images": [{"color": "Red", "0": "link"}]},
        {"id": 21, "description": "unseen", "category": "bag", "images": []},
    ]
    write_meta(tmp_path, lacking)
    names = [f"{n}/{view}" for n in range(8) for view in ("Gold/0", "Gold/1", "Black/ White/0")]
    for name in names:
        (file := tmp_path / inside / f"{name}.jpeg").parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(picture(name))
    dataset = load(tmp_path, order=ORDER)
    assert colours(dataset) == {name: colour(name) for name in names}
    assert dataset.table.set_index("id").loc["5/Gold/1", ["caption", "domain", "product"]].tolist() == [
        "tee 5",
        "tops",
        "5",
    ]
    assert dataset.reading.dropped == {"no image": 1, "no caption": 1, "category in no domain": 3}


def test_facad_as_its_authors_script_saves_it(tmp_path):
    details = "DETAILS & CARE\nA roomy, hand-stitched bag.\nImported\nItem #1"
    views = [{"color": "Black/ White", "0": "link"}]
    write_meta(tmp_path, [{"id": 20, "detail_info": details, "category": "bag", "images": views}])
    for name in (f"{n}/{view}" for n in (*range(8), 20) for view in ("Gold/0", "Gold/1", "Black_White/0")):
        (file := tmp_path / f"{name}.jpeg").parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(picture(name))
    dataset = load(tmp_path, order=ORDER)
    assert len(dataset.table) == 25
    assert colours(dataset)["20/Black/ White/0"] == colour("20/Black_White/0")
    assert by_id(dataset, "caption")["20/Black/ White/0"] == "a roomy hand stitched bag"


def test_facad_metadata_without_images_says_where_they_belong(tmp_path):
    write_meta(tmp_path)
    assert "<id>/<color>/<view>.jpeg" in refusal(tmp_path)


def write_hdf5(folder, ending="", images=16):
    words = ["<pad>", "<start>", "<end>", *KINDS, *(f"no{n}" for n in range(8)), "<unk>"]
    pixels = np.zeros((images, 3, 4, 5), "uint8")
    pixels[:, :, 0, 0] = [colour(row) for row in range(images)]
    with h5py.File(folder / f"TEST_IMAGES{ending}.hdf5", "w") as file:
        file["images"] = pixels
    lists = {
        "WORDMAP": {word: number for number, word in enumerate(words)},
        "TEST_CAPTIONS": [[1, 3 + row // 8, 13, 5 + row // 2, 2, 0, 0] for row in range(16)],
        "TEST_CATES": [[3 + row // 8] if ending else 3 + row // 8 for row in range(16)],
    }
    for name, value in lists.items():
        (folder / f"{name}{ending}.json").write_text(json.dumps(value))


@pytest.mark.parametrize("ending", ["", "_5"])
def test_facad_hdf5_pairs_rows_by_position(tmp_path, ending):
    write_hdf5(tmp_path, ending)
    dataset = load(tmp_path, domains={"accessories": [3], "tops": [4]})
    assert colours(dataset) == {f"TEST{ending}-{row:07}": colour(row) for row in range(16)}
    assert by_id(dataset, "caption")[f"TEST{ending}-0000011"] == "tee no5"
    assert open_image(dataset.table["image"][0]).size == (5, 4)
    assert dataset.table["product"].nunique() == 8


def test_facad_hdf5_takes_category_names_from_the_metadata(tmp_path):
    write_hdf5(tmp_path)
    write_meta(tmp_path)
    table = load(tmp_path, order=ORDER).table
    assert table["domain"].tolist() == [KINDS[caption[:3]] for caption in table["caption"]]
    assert len(table) == 16


def test_hdf5_with_unequal_image_and_caption_counts_is_refused_naming_both(tmp_path):
    write_hdf5(tmp_path, images=17)
    assert "17 images but TEST_CAPTIONS.json has 16" in refusal(tmp_path, domains=None)


def test_hdf5_without_category_names_says_where_to_get_them(tmp_path):
    write_hdf5(tmp_path)
    assert "put FACAD's meta_all*.json there" in refusal(tmp_path)


def write_thesis_layout(folder, images=range(10)):
    for domain in ("shoes", "tops"):
        (folder / domain).mkdir()
        for split in ("train", "test"):
            name = f"{domain}/{split}"
            captions = [json.dumps({"image_id": n, "text": f"{name}/{n}"}) for n in range(10)]
            lines = [f"{n}\t{base64.urlsafe_b64encode(picture(f'{name}/{n}')).decode()}" for n in images]
            (folder / f"{name}_caption.jsonl").write_text("\n".join(captions))
            (folder / f"{name}_image.tsv").write_text("\r\n".join(reversed(lines)))


def test_the_thesis_layout_is_joined_by_id_so_a_gap_shifts_nothing(tmp_path):
    write_thesis_layout(tmp_path, images=range(1, 11))
    dataset = load(tmp_path)
    assert dataset.domains == ("shoes", "tops")
    assert colours(dataset) == {name: colour(text) for name, text in by_id(dataset, "caption").items()}
    assert len(dataset.table) == 36
    assert dataset.reading.dropped == {"no image": 4, "no caption": 4}


def test_the_thesis_layout_with_many_images_lacking_is_refused_naming_both_counts(tmp_path):
    write_thesis_layout(tmp_path, images=range(3))
    assert "10 captions and test_image.tsv has 3 images" in refusal(tmp_path)


def test_a_parquet_mirror_has_its_categories_found_in_its_captions(tmp_path):
    texts = [f"Two {kind}s, cut {n}" for n, kind in PRODUCTS] + ["a tee to go with a bag"]
    file = tmp_path / "mirror.parquet"
    pd.DataFrame({"image": [picture(text) for text in texts], "text": texts}).to_parquet(file)
    assert "set data.domains" in refusal(file)
    dataset = load(file, domains="facad", order=ORDER)
    assert by_id(dataset, "domain") == {f"mirror-{n:07}": KINDS[kind] for n, kind in PRODUCTS[:8]}
    assert dataset.reading.dropped == {"no category": 2}


def test_an_export_unpacks_embedded_images_and_reads_back_the_same(tmp_path):
    write_thesis_layout(tmp_path)
    dataset = load(tmp_path)
    export(dataset, tmp_path / "out" / "all.csv")
    (tmp_path / "out").rename(tmp_path / "moved")
    assert load(tmp_path / "moved").fingerprint == dataset.fingerprint


@pytest.mark.slow
def test_fashion_product_images(shared):
    dataset = load(shared / "data" / "fashion-products", split_by="image")
    assert dataset.table["domain"].value_counts(sort=False).to_dict() == {
        "accessories": 1000,
        "bottoms": 859,
        "dresses": 402,
        "outerwear": 638,
        "shoes": 1001,
        "tops": 1000,
    }
    assert dataset.reading.dropped == {"category in no domain": 40}
    assert "," in by_id(dataset, "caption")["4854"]
    assert all(counts["test_captions_seen"] > 0 for counts in dataset.summary()["per_domain"].values())


@pytest.mark.slow
def test_the_cpu_profiles_split_of_fashion_product_images_never_moves(shared):
    dataset = load_dataset(load_parameters("cpu", {"data.path": shared / "data/fashion-products"}).data)
    assert dataset.fingerprint == "5c698c13b5b25c47"
    for counts in dataset.summary()["per_domain"].values():
        assert [counts[key] for key in ("train", "validation", "test", "test_captions_seen")] == [
            280,
            40,
            80,
            0,
        ]


def test_the_drawn_catalogue_is_labelled_and_repeats(tmp_path):
    data = Data(drawn_products=4, drawn_views=2, order=["shoes", "tops"])
    dataset = load_dataset(data)
    assert dataset.synthetic
    assert len(dataset.table) == dataset.table["digest"].nunique() == 16
    assert load_dataset(data).fingerprint == dataset.fingerprint
    export(dataset, tmp_path / "drawn.csv")
    assert load(tmp_path / "drawn.csv").synthetic


def test_drawn_products_differ_in_caption_and_more_of_them_only_adds_rows():
    every, few = drawn_rows(MOST_PRODUCTS, 1), drawn_rows(5, 1)
    assert every["caption"].nunique() == 6 * MOST_PRODUCTS
    assert len(few.merge(every)) == len(few) == 30


def test_a_drawn_garment_has_the_colour_that_its_caption_names():
    for row in drawn_rows(6, 1).itertuples():
        shown = {value for _, value in draw(row.image.removeprefix("drawn:")).getcolors()}
        assert {
            name for name, value in COLOURS.items() if value in shown
        } == COLOURS.keys() & row.caption.split()


@pytest.mark.parametrize("name", [None, "", " "])
def test_a_category_of_coco_without_a_name_is_refused(tmp_path, name):
    path = layouts.coco(tmp_path)
    instances = json.loads((file := tmp_path / "annotations/instances_train2017.json").read_text())
    instances["categories"][0]["name"] = name
    file.write_text(json.dumps(instances))
    assert f"the category {instances['categories'][0]['id']} has no name" in refusal(path)


def test_a_further_column_of_a_token_file_is_not_taken_for_the_captions_end(tmp_path):
    path = layouts.flickr(tmp_path)
    file = tmp_path / "Flickr8k_text/Flickr8k.token.txt"
    file.write_text("".join(f"{line}\tchecked\n" for line in file.read_text().splitlines()))
    assert "more columns" in refusal(path)
