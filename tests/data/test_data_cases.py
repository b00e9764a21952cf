"""Situations from public bug reports and real exports, in `../shared/cases/inputs`, each with its right result."""

import json
import shutil

import pytest
from commands import succeed
from data.shops import load, refusal

from alcie import load_parameters
from alcie.data import describe, load_dataset, open_image
from alcie.metrics.score_file import score_file

CAPTION = r"\w+ \w+ (?:bag|shoe|hat) with a small buckle"
GERMAN = {"image": "Bilder", "caption": "Beschreibung", "category": "Kategorien"}


@pytest.fixture
def cases(shared):
    return shared / "cases" / "inputs"


def counts(dataset):
    assert dataset.table["caption"].str.fullmatch(CAPTION).all()
    return len(dataset.table), dataset.table["product"].nunique(), sorted(dataset.domains)


@pytest.mark.parametrize(
    ("path", "settings", "right", "said"),
    [
        ("image-list/p.csv", {"image_root": "img"}, (48, 24, ["bag", "shoe"]), "48 read, 48 used"),
        (
            "img2dataset/out",
            {"reader": "sidecar"},
            (24, 24, ["00000", "00001"]),
            "2 dropped: a .parquet file",
        ),
        ("img2dataset/out", {}, (24, 24, ["00000", "00001"]), "the folder's table names no images"),
        ("jfif-sidecar/photos", {}, (36, 36, ["bag", "hat", "shoe"]), "36 read, 36 used"),
        ("nan-captions/p.csv", {}, (30, 30, ["bag", "shoe"]), "10 dropped: no caption"),
        ("placeholder/p.csv", {}, (30, 30, ["bag", "shoe"]), "as a placeholder does: 'no_image.png'"),
        ("shortcodes/p.csv", {}, (24, 24, ["bag", "shoe"]), "Removed shortcodes"),
    ],
)
def test_a_source_gives_its_images_and_says_what_it_left(cases, path, settings, right, said):
    dataset = load(cases / path, **settings)
    assert counts(dataset) == right
    assert said in describe(dataset)


@pytest.mark.parametrize(
    ("path", "images", "right"),
    [
        ("init-domain/p.csv", "", (24, 24, ["bag", "shoe"])),
        ("magento-paths/p.csv", "media", (24, 24, ["Default Category/bag", "Default Category/shoe"])),
        ("magento-paths/p.csv", "", (24, 24, ["Default Category/bag", "Default Category/shoe"])),
        ("sharegpt/llava.json", "", (24, 24, ["bag", "shoe"])),
        ("sharegpt/factory.json", "", (24, 24, ["bag", "shoe"])),
        ("woo-german/p.csv", "img", (48, 24, ["bag", "shoe"])),
        ("image-list/p.csv", "img", (48, 24, ["bag", "shoe"])),
        ("img2dataset/out", "", (24, 24, ["00000", "00001"])),
    ],
)
def test_what_init_writes_reads_the_source_rightly(cases, tmp_path, path, images, right):
    folder = ["--images", (cases / path).parent / images] if images else []
    succeed("init", cases / path, "--to", tmp_path / "p.yaml", *folder)
    assert counts(load_dataset(load_parameters(tmp_path / "p.yaml").data)) == right


@pytest.mark.parametrize(
    ("case", "count"), [("excel-ean", "24 rows share 1"), ("excel-ids", "48 rows share 10")]
)
def test_rounded_ids_are_named(cases, case, count):
    assert f"(product_id) was rounded to scientific notation by a spreadsheet: {count} " in refusal(
        cases / case / "p.csv"
    )


@pytest.mark.parametrize("case", ["float-tiff", "twelve-bit"])
def test_a_deep_image_keeps_its_levels(cases, case):
    assert open_image(cases / case / "img/1.tif").getextrema()[0] == pytest.approx((81, 250), abs=1)


def test_a_thin_image_comes_within_the_ratio_of_200_that_qwen_takes(cases):
    assert open_image(cases / "thin-image/img/15.png").size == (800, 4)


@pytest.mark.parametrize("name", "sgq")
def test_a_turns_last_token_costs_nothing(cases, name, caplog):
    scores = score_file(cases / f"turn-tokens/{name}.csv", "predicted", "truth", "bleu4,rouge_l,cider", None)
    assert scores == pytest.approx({"bleu4": 1, "rouge_l": 1, "cider": 10})
    assert "Removed special tokens" in caplog.text


def test_vizwiz_is_scored_as_by_its_own_scorer(cases):
    results, notes = cases / "vizwiz/results.json", cases / "vizwiz/annotations/val.json"
    scores = score_file(results, None, str(notes), "coco_cider,coco_bleu1,coco_rouge_l", None)
    assert list(scores.values()) == pytest.approx([1.8342, 0.7954, 0.6940], abs=5e-5)
    sound = [
        n for n in json.loads(notes.read_text())["annotations"] if not (n["is_rejected"] or n["is_precanned"])
    ]
    table = load(notes).table
    assert len(table) == 36
    assert sorted("\n".join(table["caption"]).split("\n")) == sorted(note["caption"] for note in sound)


@pytest.mark.parametrize(
    ("path", "settings", "fingerprint"),
    [
        ("excel-ids/p.csv", {}, "7052dc549feb45b2"),
        ("jfif-sidecar/photos", {}, "d01ba7e0fcee990f"),
        ("nan-captions/p.csv", {}, "23c2e3fc69c0b5a2"),
        ("placeholder/p.csv", {}, "50c490d15340cfa5"),
        ("shortcodes/p.csv", {}, "90bc7c577c47c597"),
        ("vizwiz/annotations/val.json", {}, "789de8659ba5e8df"),
        ("woo-german/p.csv", {"columns": GERMAN, "image_root": "img"}, "bd901968c4fc6e23"),
    ],
)
def test_a_study_that_20d9da7_began_keeps_the_fingerprint_that_it_gave(cases, path, settings, fingerprint):
    dataset = load(cases / path, keep_split=fingerprint, **settings)
    assert dataset.fingerprint == fingerprint
    assert "as the release that began it read them" in describe(dataset)


def test_a_begun_study_whose_table_was_edited_is_read_by_todays_rules(cases, tmp_path):
    file = shutil.copytree(cases / "nan-captions", tmp_path / "shop") / "p.csv"
    file.chmod(0o600)
    file.write_text(file.read_text().replace("red canvas", "ruby canvas"))
    assert load(file, keep_split="23c2e3fc69c0b5a2").fingerprint == load(file).fingerprint
