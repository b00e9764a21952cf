"""Sets with several references an image and splits of their own, in the formats that the field ships."""

import json
import re

import pytest
from data import layouts
from data.layouts import SET, WRITERS
from data.shops import by_id, colour, load, picture, refusal, shop_rows, write_shop, write_table

import alcie
from alcie.base import files
from alcie.data import SPLITS, describe, export, load_dataset, open_image, save
from alcie.data.cells import split_references


def contents(dataset):
    return {
        open_image(row.image).getpixel((0, 0)): (split_references(row.caption), row.domain, row.split)
        for row in dataset.table.itertuples()
    }


def edit(file, change):
    change(document := json.loads(file.read_text()))
    layouts.write_json(file, document)


RIGHT = {
    colour(i["id"]): (i["captions"], i["category"], i["split"].replace("val", "validation")) for i in SET
}


@pytest.mark.parametrize("write", WRITERS)
def test_the_same_set_in_each_format_gives_the_same_catalogue(tmp_path, write):
    dataset = load(write(tmp_path), split_by="given")
    assert contents(dataset) == RIGHT
    assert len(dataset.table) == len(dataset.table["id"].unique()) == 12
    assert not dataset.reading.dropped
    assert not dataset.reading.notes
    assert dataset.reading.rows == 12 + dataset.reading.joined


@pytest.mark.parametrize(
    ("write", "file"),
    [(layouts.karpathy, "dataset.json"), (layouts.flickr, "Flickr8k_text/Flickr8k.token.txt")],
)
def test_a_layouts_own_file_may_be_named(tmp_path, write, file):
    assert contents(load(write(tmp_path) / file, split_by="given")) == RIGHT


@pytest.mark.parametrize(
    ("write", "file", "old", "new"),
    [
        (layouts.karpathy, "dataset.json", '"train"', '"Ｔrain."'),
        (layouts.coco, "annotations/captions_val2017.json", r'id": (\d+)', r'id": \1.0'),
        (layouts.flickr, "Flickr8k_text/Flickr8k.token.txt", r"(.*)\t(.*)", r'"\1";"\2"'),
    ],
)
def test_a_set_that_another_tool_saved_again_is_the_same(tmp_path, write, file, old, new):
    file = write(tmp_path) / file
    file.write_text(re.sub(old, new, file.read_text("utf-8")), "utf-8")
    assert contents(load(tmp_path, split_by="given")) == RIGHT


def test_sizes_count_images_and_the_share_seen_counts_references(tmp_path):
    summary = load(layouts.table(tmp_path), split_by="given", train_per_domain=4).summary()
    assert summary["per_domain"]["dog"] == {
        "train": 4,
        "validation": 1,
        "test": 1,
        "products": 6,
        "test_captions_seen": pytest.approx(2 / 3),
    }
    assert (summary["references_per_image"], summary["mean_caption_words"]) == (3, pytest.approx(11 / 3))
    bounded = load(tmp_path, split_by="given", train_per_domain=2)
    assert contents(bounded).items() <= RIGHT.items()
    assert [len(bounded.rows("boat", split)) for split in SPLITS] == [2, 1, 1]


def test_any_shared_reference_keeps_two_images_in_one_split(tmp_path):
    file = layouts.table(tmp_path)
    for seed in range(4):
        splits = by_id(load(file, split_seed=seed), "split")
        assert all(splits[f"dog/0{number}.png"] == splits[f"dog/0{number + 4}.png"] for number in (0, 1))


def test_products_that_share_an_image_stay_in_one_split(tmp_path):
    rows = shop_rows(tops=12)
    shop = write_shop(tmp_path, rows)
    write_table(shop, [*rows, ["again", rows[0][1], "the same photograph", "tops", rows[7][4]]])
    for seed in range(4):
        dataset = load(shop, split_seed=seed)
        assert by_id(dataset, "split")["000"] == by_id(dataset, "split")["007"]
    assert split_references(by_id(dataset, "caption")["000"]) == [rows[0][2], "the same photograph"]


def test_where_captions_tie_a_domain_together_the_error_names_the_given_splits(tmp_path):
    images = [
        {
            "id": n,
            "file": f"{n}.png",
            "category": "farm",
            "split": SPLITS[n % 3],
            "captions": [f"no {n}", "A field"],
        }
        for n in range(12)
    ]
    file = layouts.table(tmp_path, images)
    assert "12 share the caption 'A field'" in refusal(file)
    assert "data.split_by=given" in refusal(file)
    assert load(file, split_by="given").summary()["test_captions_seen"] == 0.5


def test_an_export_and_a_studys_folder_keep_every_reference(tmp_path):
    dataset = load(layouts.coco(tmp_path / "set"), split_by="given")
    export(dataset, tmp_path / "out.csv")
    assert load(tmp_path / "out.csv", split_by="given").fingerprint == dataset.fingerprint
    save(dataset, tmp_path / "data")
    samples = files.read_csv(tmp_path / "data" / "samples.csv")
    assert samples["caption"].map(split_references).tolist() == [SET[5]["captions"], SET[11]["captions"]]


def test_a_source_with_one_held_out_split_tests_on_it(tmp_path):
    dataset = load(layouts.table(tmp_path, [i for i in SET if i["split"] != "test"]), split_by="given")
    assert [len(dataset.rows("dog", split)) for split in SPLITS] == [3, 1, 1]
    assert by_id(dataset, "split")["dog/04.png"] == "test"
    assert "holds out one split" in describe(dataset)


def test_given_splits_that_are_not_there_are_refused(shop, tmp_path):
    assert "the source has none" in refusal(shop, split_by="given")
    file = layouts.table(tmp_path / "set", SET[:-1])
    assert "the source gives it no test image" in refusal(file, split_by="given", order=["boat"])


def test_bad_annotations_are_counted_and_named(tmp_path):
    def spoil(document):
        more = {7: "bare.png", 8: "../val2017/04.png", 9: "a.png"}
        document["images"] += [{"id": n, "file_name": name} for n, name in [*more.items(), (9, "b.png")]]
        document["annotations"] += [{"image_id": n, "caption": "one more"} for n in (6, 8, 9)]

    edit(layouts.coco(tmp_path) / "annotations/captions_train2017.json", spoil)
    dataset = load(tmp_path, split_by="given")
    assert contents(dataset) == RIGHT
    assert dataset.reading.named == {
        "annotation without its image": "'6'",
        "no caption": "'7'",
        "path leaves the folder": "'8'",
        "id names several images": "'9'",
    }
    assert "1 dropped: annotation without its image ('6')" in describe(dataset)


def test_an_image_in_two_splits_stays_a_test_image_and_a_copy_is_named(tmp_path):
    layouts.karpathy(tmp_path, [SET[5] | {"split": "train"}, *SET[:3], SET[3] | {"id": 2}, *SET[4:]])
    dataset = load(tmp_path, split_by="given")
    assert contents(dataset) == RIGHT
    assert "3 dropped: image is also in a later split ('5')" in describe(dataset)
    assert "1 image(s) repeat an id, and get #2 and so on: '2'" in describe(dataset)
    (tmp_path / "imgs" / SET[0]["file"]).write_bytes(picture(5))
    assert "a copy of one in another split: '0', '5'" in describe(load(tmp_path, split_by="given"))


def test_lone_texts_and_images_and_stray_lines_are_named(tmp_path):
    folder = layouts.sidecar(tmp_path / "a") / "train" / "dog"
    (folder / "gone.txt").write_text("a dog that left")
    (folder / "mute.png").write_bytes(picture("mute"))
    named = load(tmp_path / "a", split_by="given").reading.named
    assert named == {"no image": "'train/dog/gone.txt'", "no caption": "'train/dog/mute.png'"}
    with (layouts.flickr(tmp_path / "b") / "Flickr8k_text/Flickr8k.token.txt").open("a") as file:
        file.write("cut off\n")
    assert load(tmp_path / "b", split_by="given").reading.named == {
        "not image#number and a caption": "'cut off'"
    }


def test_a_broken_or_ambiguous_set_is_refused_with_its_cause(tmp_path):
    layouts.write_images(layouts.karpathy(tmp_path / "a") / "thumbs")
    assert "set data.image_root to one" in refusal(tmp_path / "a")
    assert contents(load(tmp_path / "a", image_root="thumbs", split_by="given")) == RIGHT
    edit(file := tmp_path / "a/dataset.json", lambda document: document["images"][3].pop("filename"))
    assert "an entry lacks 'filename'" in refusal(file)
    edit(
        file := layouts.coco(tmp_path / "b") / "annotations/captions_val2017.json",
        lambda d: d.pop("annotations"),
    )
    assert "has no list 'annotations'" in refusal(file)


def test_ucms_numbered_files_get_their_classes(tmp_path):
    images = [i | {"file": f"{(95, 2001)[n // 6] + n % 6}.tif"} for n, i in enumerate(SET)]
    layouts.write_images(layouts.karpathy(tmp_path, images) / "UCM", images)
    edit(tmp_path / "dataset.json", lambda document: document.update(dataset="UCM"))
    assert load(tmp_path, split_by="given").domains == ("agricultural", "tenniscourt")


@pytest.mark.slow
def test_a_set_with_no_categories_is_clustered_by_its_captions(tmp_path):
    rows = shop_rows(dog=8, boat=8, cake=8)
    shop = write_table(write_shop(tmp_path, rows), [row[:3] for row in rows], ["id", "image", "caption"])
    assert "data.clusters" in refusal(shop)
    dataset = load(shop, clusters=3)
    assert {name: domain.split()[0] for name, domain in by_id(dataset, "domain").items()} == {
        row[0]: row[3] for row in rows
    }
    assert "k-means" in dataset.summary()["clustered"]
    assert "lower data.clusters" in refusal(shop, clusters=50)


@pytest.mark.slow
def test_the_aerial_profile_reads_ucm_as_published(shared):
    data = alcie.load_parameters("aerial", {"data.path": shared / "data" / "ucm-captions"}).data
    dataset = load_dataset(data)
    assert dataset.domains == ("nature", "housing", "roads", "transport", "sport")
    assert dataset.table["split"].value_counts().to_dict() == {"train": 1680, "validation": 210, "test": 210}
    assert set(dataset.table["caption"].str.count("\n")) == {4}
    assert dataset.summary()["test_captions_seen"] == pytest.approx(0.55, abs=0.02)
