"""A resaved or resized copy of a photograph stays in its original's split."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import alcie
from alcie.data import Data, describe, load_dataset

COPIES = [
    (1, "jpg", {"quality": 40}),
    (0.5, "jpg", {"quality": 75}),
    (1.7, "png", {}),
    (0.83, "webp", {"quality": 60}),
]


def photograph(number):
    """A mottled product on a white background."""
    blots = np.random.default_rng(number).integers(0, 200, (6, 5, 3), "uint8")
    image = Image.new("RGB", (150, 203), "white")
    image.paste(Image.fromarray(blots).resize((90, 120)), (30, 40))
    return image


def save_copy(folder, number):
    scale, suffix, options = COPIES[number % len(COPIES)]
    image = photograph(number).resize((round(150 * scale), round(203 * scale)))
    image.save(folder / f"copy{number}.{suffix}", **options)
    return f"copy{number}.{suffix}"


def write_table(file, images, category="bags"):
    captions = [f"bag {name.partition('.')[0]}" for name in images]
    pd.DataFrame({"image": images, "caption": captions, "category": category}).to_csv(file, index=False)
    return file


def parted(table):
    """How many photographs are in more than one split."""
    return int((table.groupby(table["id"].str.extract(r"(\d+)\.")[0])["split"].nunique() > 1).sum())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photographs")
    for number in range(40):
        photograph(number).save(folder / f"photo{number}.png")
    return folder


@pytest.fixture(scope="module")
def doubled(folder):
    """A table that lists each photograph and a copy, under different captions."""
    names = [name for number in range(40) for name in (f"photo{number}.png", save_copy(folder, number))]
    return write_table(folder / "doubled.csv", names)


def test_no_photograph_is_in_two_splits(doubled):
    dataset = load_dataset(Data(path=doubled))
    assert parted(dataset.table) == 0
    assert dataset.table["split"].value_counts().to_dict() == {"train": 64, "validation": 8, "test": 8}
    assert dataset.summary()["near_copies_across_splits"] == 0
    assert "No photograph is in two splits" in describe(dataset)


def test_the_summary_counts_the_copies_that_cross_a_split_by_image(doubled):
    dataset = load_dataset(Data(path=doubled, split_by="image"))
    assert dataset.summary()["near_copies_across_splits"] == parted(dataset.table) > 5
    assert f"{parted(dataset.table)} pair(s) of images are one photograph" in describe(dataset)


def test_a_kept_split_holds_for_its_own_data_alone(doubled, monkeypatch):
    from alcie.data import sampling

    with monkeypatch.context() as patch:  # As studies were split when only identical files were tied.
        patch.setattr(sampling, "photographs", lambda rows: pd.factorize(rows["digest"])[0])
        begun = load_dataset(Data(path=doubled))
    kept = load_dataset(Data(path=doubled, keep_split=begun.fingerprint))
    assert kept.table.equals(begun.table)
    assert kept.summary()["near_copies_across_splits"] == parted(kept.table) > 5
    assert parted(load_dataset(Data(path=doubled, keep_split=begun.fingerprint, split_seed=1)).table) == 0


@pytest.mark.parametrize("difference", ["label", "colour"])
def test_products_that_differ_in_a_detail_are_not_copies(tmp_path, difference):
    for number in range(12):
        image = Image.new("RGB", (600, 600), "white")
        pen = ImageDraw.Draw(image)
        pen.rectangle((220, 100, 380, 500), (225, 225, 215), "black", 6)
        if difference == "label":
            pen.text((250, 280), f"No. {number * 37}", "black", font_size=24)
        else:
            pen.ellipse((270, 270, 330, 330), f"hsl({number * 30}, 100%, 50%)")
        image.save(tmp_path / f"{number}.jpg")
    table = write_table(tmp_path / "bottles.csv", [f"{number}.jpg" for number in range(12)])
    sizes = dict.fromkeys(("train_per_domain", "validation_per_domain", "test_per_domain"), 4)
    assert (
        load_dataset(Data(path=table, split_by="image", **sizes)).summary()["near_copies_across_splits"] == 0
    )


@pytest.mark.slow
def test_a_copy_that_is_learned_later_joins_its_originals_split(folder, doubled, tmp_path):
    """The run holds few of its training images, and must know their copies all the same."""
    first = write_table(folder / "first.csv", [f"photo{number}.png" for number in range(40)])
    values = {
        "data.path": first,
        "data.order": None,
        "out": tmp_path / "study",
        "metrics": ["rouge_l"],
        "memory.capacity": 4,
    }
    values |= {f"data.{split}_per_domain": None for split in ("train", "validation", "test")}
    values |= {"training.epochs": 1}
    alcie.run(alcie.load_parameters("tiny", values), models=["ofa"], strategies=["random"], seeds=[42])
    (run,) = (tmp_path / "study/runs").iterdir()
    later = write_table(folder / "later.csv", [save_copy(folder, number) for number in range(40)])
    alcie.learn(run, later, out=tmp_path / "more")
    held = pd.read_csv(tmp_path / "more/held.csv")
    assert (len(held), parted(held)) == (80, 0)


@pytest.mark.slow
def test_the_cpu_profile_keeps_its_split_and_says_what_crosses_it(shared, request):
    data = alcie.load_parameters("cpu", {"data.path": shared / "data/fashion-products"}).data
    dataset = load_dataset(data)
    committed = json.loads((request.config.rootpath / "figures/cpu/data/summary.json").read_text())
    assert dataset.fingerprint == committed["fingerprint"]
    backwards = load_dataset(data.model_copy(update={"order": list(dataset.domains[::-1])}))
    assert backwards.fingerprint == "ff7da1348f5c417d"  # That of the stored sweep of orders.
    assert "'31129', '34061'" in describe(dataset) or "'34061', '31129'" in describe(dataset)
