"""A retailer's table as it comes: its own headings, uneven categories, and images named by article number."""

import numpy as np
import pytest
import yaml
from data.shops import by_id, colour, load, picture, refusal, write_table
from typer.testing import CliRunner

from alcie.cli import app
from alcie.config.memory import Memory
from alcie.data import describe, open_image
from alcie.memory.buffer import Buffer
from alcie.memory.selection import Log, Selector

HEADER = [
    "article_id",
    "product_code",
    "prod_name",
    "colour_group",
    "product_type_name",
    "detail_desc",
    "price",
]
KINDS = ["Dress"] * 14 + ["Sweater"] * 10 + ["Belt"] * 2 + ["Umbrella"] + ["Wallet"] * 3
ROWS = [
    [
        f"0{10 + n % 2}{n:04}",
        n // 2,
        f"Anna {n}",
        ["Red", "Blue"][n % 2],
        kind,
        f"Soft {kind} in cut {n}, lined.",
        n,
    ]
    for n, kind in enumerate(KINDS)
]
COLUMNS = {
    "image": "images/{article_id}.jpg",
    "caption": "detail_desc",
    "product": "product_code",
    "category": "product_type_name",
}


def write_images(folder, name):
    for row in ROWS:
        (file := folder / name.format(row[0])).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(picture(row[0]))


@pytest.fixture
def articles(tmp_path):
    write_images(tmp_path, "images/{}.jpg")
    return write_table(tmp_path / "articles.csv", ROWS, HEADER)


def test_a_pattern_names_each_rows_image_and_the_other_columns_follow_the_row(articles):
    dataset = load(articles, columns=COLUMNS)
    assert list(dataset.extras) == HEADER
    assert [open_image(image).getpixel((0, 0)) for image in dataset.table["image"]] == [
        colour(article) for article in dataset.extras["article_id"]
    ]
    write_table(articles, [[*row[:-1], 99] for row in ROWS], HEADER)
    assert load(articles, columns=COLUMNS).fingerprint == dataset.fingerprint


def test_a_selection_sees_captions_domains_and_the_other_columns(articles):
    def dearest(batch, k):
        prices = batch.columns["price"].astype(float)
        assert list(batch.captions) == [
            f"Soft {d} in cut {p:.0f}, lined." for d, p in zip(batch.domains, prices, strict=True)
        ]
        return batch.top(prices, k), prices

    dataset, buffer = load(articles, columns=COLUMNS), Buffer(None)
    rows = dataset.rows("Sweater", "train")[::-1]
    log = Log(rows, *np.ones((3, len(rows))), [len(rows)])
    selector = Selector("dearest", dearest, {}, Memory(per_batch=1), np.copy, columns=dataset.columns)
    selector.fill(buffer, "Sweater", log, np.random.default_rng(0))
    prices = dataset.extras["price"].astype(int)[rows]
    assert [sample for sample, _, _ in buffer] == [prices.idxmax()]


def test_the_images_may_lie_in_another_folder(articles, tmp_path):
    right = load(articles, columns=COLUMNS).fingerprint
    (tmp_path / "disk").mkdir()
    (tmp_path / "images").rename(tmp_path / "disk/images")
    assert "set data.image_root" in refusal(articles, columns=COLUMNS)
    assert load(articles, columns=COLUMNS, image_root=tmp_path / "disk").fingerprint == right
    assert "data.image_root is not a folder" in refusal(articles, columns=COLUMNS, image_root="dsik")


@pytest.mark.parametrize(
    ("pattern", "cause"), [("{sku}.jpg", "no column 'sku'"), ("{article_id:d}", "{id:0>8}")]
)
def test_a_wrong_pattern_is_named(articles, pattern, cause):
    assert cause in refusal(articles, columns=COLUMNS | {"image": pattern})


def test_small_categories_are_all_named_and_left_out(articles):
    dataset = load(articles, columns=COLUMNS)
    assert dataset.domains == ("Dress", "Sweater")
    assert dataset.reading.dropped == {"category too small to split": 6}
    text = describe(dataset)
    assert "left out: 'Belt' (2), 'Umbrella' (1), 'Wallet' (3)" in text
    assert "Dress: 14 image(s)\n      Soft Dress in cut 0, lined." in text
    assert "Umbrella: 1 image(s) (not used)" in text


def test_small_categories_can_be_merged_without_moving_the_others(articles):
    dataset = load(articles, columns=COLUMNS, small_categories="merge")
    assert dataset.domains == ("Dress", "Sweater", "other")
    assert len(dataset.table) == 30
    assert by_id(load(articles, columns=COLUMNS), "split").items() < by_id(dataset, "split").items()
    assert "Belt: 2 image(s) -> other" in describe(dataset)


def test_small_domains_that_were_asked_for_are_all_refused(articles):
    message = refusal(articles, columns=COLUMNS, order=["Dress", "Belt", "Wallet"])
    assert "'Belt' cannot be split: it has too few usable images (2)" in message
    assert "'Wallet' cannot be split: it has too few products (2)" in message


def init(*arguments):
    result = CliRunner().invoke(app, ["init", *map(str, arguments)])
    return result.exception or yaml.safe_load(result.stdout.partition("Wrote")[0])


@pytest.mark.parametrize(
    ("files", "cut", "pattern"),
    [
        ("images/{}.jpg", 0, "images/{article_id}.jpg"),
        ("{}.PNG", 1, "{article_id:0>7}.PNG"),
        ("images/{0:.3}/{0}.jpg", 0, "images/{article_id:.3}/{article_id}.jpg"),
    ],
)
def test_init_finds_the_columns_and_the_images(tmp_path, files, cut, pattern):
    write_images(tmp_path, files)
    table = write_table(tmp_path / "articles.csv", [[row[0][cut:], *row[1:]] for row in ROWS], HEADER)
    table.write_text("Autumn range\n" + table.read_text())
    written = init(table, "--to", tmp_path / "mine.yaml")
    assert written == yaml.safe_load((tmp_path / "mine.yaml").read_text())
    assert written == {
        "extends": "instant",
        "data": {"path": str(table), "columns": COLUMNS | {"image": pattern}},
    }
    assert "31 read, 24 used" in CliRunner().invoke(app, ["data", str(tmp_path / "mine.yaml")]).stdout
    (tmp_path / "mine.yaml").write_text("extends: catalogue  # My own.")
    assert "is not as ALCIE wrote it" in str(init(table, "--to", tmp_path / "mine.yaml"))


def test_init_asks_for_images_that_it_cannot_find(tmp_path):
    write_images(tmp_path / "disk", "{}.jpg")
    (tmp_path / "office").mkdir()
    table = write_table(tmp_path / "office/articles.csv", ROWS, HEADER)
    assert "--images" in str(init(table, "--to", tmp_path / "mine.yaml"))
    written = init(table, "--to", tmp_path / "mine.yaml", "--images", tmp_path / "disk")
    assert len(load(**written["data"]).table) == 24


def test_init_offers_facts_but_switches_none_on_and_offers_none_that_gives_the_caption_away(tmp_path):
    write_images(tmp_path, "images/{}.jpg")
    rows = [[*row, row[5].upper().replace(" IN ", " "), "Soft"] for row in ROWS]
    table = write_table(tmp_path / "articles.csv", rows, [*HEADER, "seo_title", "feel"])
    assert "facts" not in init(table, "--to", tmp_path / "mine.yaml")["data"]["columns"]
    switched_on = yaml.safe_load((tmp_path / "mine.yaml").read_text().replace("# facts:", "facts:"))
    assert switched_on["data"]["columns"]["facts"] == ["feel", "prod_name", "colour_group"]


def test_init_writes_nothing_that_cannot_be_read(articles, tmp_path):
    for image in sorted((tmp_path / "images").iterdir())[1:]:
        image.unlink()
    assert "too many images are missing" in str(init(articles, "--to", tmp_path / "mine.yaml"))
    assert not (tmp_path / "mine.yaml").exists()
