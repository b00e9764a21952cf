import random
from unittest.mock import patch

import pytest
from data.shops import by_id, load, picture, refusal, shop_rows, write_shop, write_table
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from alcie.base.errors import AlcieError
from alcie.data import SPLITS, Data, images, load_dataset

BOUNDS = ("train_per_domain", "validation_per_domain", "test_per_domain")
SPELLINGS = ("style {}", "Style {}.", "STYLE - {}")


def sizes(dataset):
    return {domain: [len(dataset.rows(domain, split)) for split in SPLITS] for domain in dataset.domains}


def tangled(seed, count, ties):
    """For each row its product, caption and content. Each repeats an earlier row's with the chance `ties`."""
    chance = random.Random(seed)
    return [
        [chance.randint(0, row) if chance.random() < ties else row for _ in range(3)] for row in range(count)
    ]


@pytest.mark.slow
@settings(max_examples=80)
@given(
    seed=st.integers(0, 10_000),
    count=st.integers(30, 120),
    ties=st.sampled_from([0.05, 0.15, 0.25]),
    domains=st.integers(1, 3),
    bounds=st.tuples(*[st.none() | st.integers(1, 30)] * 3),
)
def test_no_product_caption_or_content_crosses_a_product_split(
    tmp_path_factory, seed, count, ties, domains, bounds
):
    keys = tangled(seed, count, ties)
    rows = [
        [row, row, SPELLINGS[row % 3].format(caption), f"domain{row * domains // count}", f"p{product}"]
        for row, (product, caption, _) in enumerate(keys)
    ]
    file = write_table(tmp_path_factory.getbasetemp() / "tangled.csv", rows)
    with patch.object(images, "stored", lambda path: picture(keys[int(path.rpartition("/")[2])][2])):
        try:
            dataset = load(file, split_seed=seed, **dict(zip(BOUNDS, bounds, strict=True)))
        except AlcieError as error:
            assert "cannot be split" in str(error)
            reject()
    homes = {}
    for row, split in by_id(dataset, "split").items():
        for key in enumerate(keys[int(row)]):
            assert homes.setdefault(key, split) == split
    for counts in sizes(dataset).values():
        assert all(1 <= size <= (bound or count) for size, bound in zip(counts, bounds, strict=True))
    assert len(dataset.table) + sum(dataset.reading.dropped.values()) == dataset.reading.rows == count


def test_a_shared_caption_is_in_train_and_test_only_when_split_by_image(tmp_path):
    rows = shop_rows(tops=80)
    for number, row in enumerate(rows):
        row[2] = f"style {number // 8}"
    shop = write_shop(tmp_path, rows)
    assert load(shop).summary()["per_domain"]["tops"]["test_captions_seen"] == 0
    assert load(shop, split_by="image").summary()["per_domain"]["tops"]["test_captions_seen"] == 1


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((None, None, None), {"tiny": [1, 1, 1], "small": [16, 2, 2], "large": [160, 20, 20]}),
        ((70, 10, 20), {"tiny": [1, 1, 1], "small": [14, 2, 4], "large": [70, 10, 20]}),
        ((10, None, 5), {"tiny": [1, 1, 1], "small": [10, 2, 5], "large": [10, 20, 5]}),
    ],
)
def test_tiny_and_uneven_domains_fill_every_split(tmp_path, bounds, expected):
    shop = write_shop(tmp_path, shop_rows(tiny=3, small=20, large=200))
    assert sizes(load(shop, **dict(zip(BOUNDS, bounds, strict=True)))) == expected


def test_a_split_depends_on_its_seed_but_not_on_row_order_or_other_domains(tmp_path):
    rows = shop_rows(tops=30, bags=30)
    shop = write_shop(tmp_path, rows)
    splits = by_id(load(shop), "split")
    assert by_id(load(shop, split_seed=1), "split") != splits
    assert by_id(load(shop, order=["bags"]), "split").items() < splits.items()
    assert by_id(load(write_table(shop, rows[::-1])), "split") == splits


def test_the_split_of_the_drawn_catalogue_never_moves():
    table = load_dataset(Data(drawn_products=10, drawn_views=1, order=["tops"])).table
    assert table[["id", "caption", "split"]].tail(2).to_numpy().tolist() == [
        ["drawn-tops-003-0", "soft cotton striped pink star graphic shirt", "validation"],
        ["drawn-tops-008-0", "soft cotton plain black square graphic shirt", "test"],
    ]


@pytest.mark.parametrize(
    ("column", "value", "count", "cause"),
    [
        (2, "Cotton tee", 15, "15 of its 20 images must stay together, as 15 share the caption 'Cotton tee'"),
        (4, "p1", 19, "too few products (2)"),
        (0, "same", 19, "share one identical image"),
    ],
)
def test_an_impossible_split_says_why_and_the_way_out_works(tmp_path, column, value, count, cause):
    rows = shop_rows(tops=20, bags=6)
    for row in rows[:count]:
        row[column] = value
    shop = write_shop(tmp_path, rows)
    message = refusal(shop, order=["tops", "bags"])
    assert "domain 'tops' cannot be split" in message
    assert cause in message
    assert "data.split_by=image" in message
    assert sizes(load(shop, split_by="image"))["tops"] == [16, 2, 2]


def test_data_of_two_images_is_refused_by_name(tmp_path):
    message = refusal(write_shop(tmp_path, shop_rows(hats=2)))
    assert "domain 'hats' cannot be split: it has too few usable images (2)" in message
