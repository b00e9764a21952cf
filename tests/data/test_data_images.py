import struct
import zlib

import numpy as np
import pytest
from data.shops import load, picture, refusal, shop_rows, write_shop, write_table
from PIL import Image

from alcie.base.errors import AlcieError
from alcie.data import describe, images, open_image

RED, WHITE, GREY = (200, 30, 40), (255, 255, 255), (128, 128, 128)


def flat(mode, value):
    return Image.new(mode, (16, 16), value)


@pytest.mark.parametrize(
    ("name", "image", "options", "expected"),
    [
        ("grey.jpg", flat("L", 128), {}, GREY),
        ("bilevel.png", flat("1", 1), {}, WHITE),
        ("cmyk.jpg", flat("RGB", RED).convert("CMYK"), {}, RED),
        ("cmyk.tif", flat("RGB", RED).convert("CMYK"), {}, RED),
        ("progressive.jpg", flat("RGB", RED), {"progressive": True}, RED),
        ("palette.gif", flat("P", RED), {}, RED),
        ("sixteen.png", flat("I;16", 128 * 257), {}, GREY),
        ("sixteen.tif", flat("I;16B", 128 * 257), {}, GREY),
        ("sixteen_clear.png", flat("I;16", 300), {"transparency": 300}, WHITE),
        ("float.tif", flat("F", 0.5), {}, GREY),
        ("clear.png", flat("RGBA", (*RED, 0)), {}, WHITE),
        ("half.png", flat("RGBA", (0, 0, 0, 127)), {}, GREY),
        ("clear_grey.png", flat("LA", (0, 0)), {}, WHITE),
        ("clear_palette.png", flat("P", RED), {"transparency": 0}, WHITE),
        ("clear_colour.png", flat("RGB", RED), {"transparency": RED}, WHITE),
        ("clear.webp", flat("RGBA", (*RED, 0)), {}, WHITE),
        ("misnamed.jpg", flat("RGB", RED), {"format": "WEBP", "lossless": True}, RED),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_image_opens_as_the_rgb_that_a_viewer_shows(tmp_path, name, image, options, expected):
    image.save(tmp_path / name, **options)
    opened = open_image(tmp_path / name)
    assert (opened.mode, opened.size) == ("RGB", (16, 16))
    assert opened.getpixel((8, 8)) == pytest.approx(expected, abs=3)
    assert images.inspect(str(tmp_path / name)).size == (tmp_path / name).stat().st_size


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_photograph_is_turned_upright(tmp_path, suffix, orientation, turns):
    upright = np.zeros((32, 16), "uint8")
    upright[:8, :8] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(upright, turns)).save(tmp_path / f"a.{suffix}", exif=exif)
    assert np.array_equal(np.asarray(open_image(tmp_path / f"a.{suffix}"))[..., 0] > 128, upright > 128)


def test_a_photograph_with_odd_camera_notes_is_still_turned(tmp_path):
    entries = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)  # a resolution given as text
    Image.new("RGB", (32, 16)).save(tmp_path / "a.jpg", exif=exif, dpi=(72, 72))
    assert open_image(tmp_path / "a.jpg").size == (16, 32)


def test_a_cut_jpeg_is_found_by_the_quick_inspection(tmp_path):
    file = tmp_path / "a.jpg"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64), "uint8")).save(file)
    file.write_bytes(file.read_bytes()[:-500])
    with pytest.raises(AlcieError, match="a.jpg is damaged"):
        images.inspect(str(file))


@pytest.mark.parametrize("side", [11_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header_alone(tmp_path, side):
    content = bytearray(picture(0))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(AlcieError, match="too large .the limit is 120,000,000 pixels"):
        open_image(tmp_path / "a.png")


def test_too_many_bytes_are_refused_unread(tmp_path):
    with (tmp_path / "a.png").open("wb") as file:
        file.truncate(images.MOST_BYTES + 1)
    with pytest.raises(AlcieError, match="the limit is 1,000,000,000 bytes"):
        open_image(tmp_path / "a.png")


def test_a_few_bad_images_are_skipped_counted_and_listed(shop, tmp_path, caplog):
    (tmp_path / "img/001.png").unlink()
    (tmp_path / "img/002.png").write_text("<html>Not found</html>")
    (tmp_path / "img/007.png").write_bytes(picture(7)[:45])
    dataset = load(shop)
    assert dataset.reading.dropped == {"image missing": 1, "image damaged": 2}
    assert len(dataset.table) == 9
    for problem in ("001.png is missing", "002.png is damaged", "007.png is damaged"):
        assert problem in describe(dataset)
    assert "Skipped 3 image(s)" in caplog.text


@pytest.fixture
def opened(monkeypatch):
    """Every image that is read from now on."""
    locators, stored = [], images.stored
    monkeypatch.setattr(images, "stored", lambda locator: locators.append(locator) or stored(locator))
    return locators


def test_many_bad_images_stop_the_reading_early(tmp_path, opened):
    message = refusal(write_table(tmp_path / "shop.csv", shop_rows(tops=400)))
    assert "too many images are missing or damaged" in message
    assert "000.png is missing" in message
    assert len(opened) == 21


def test_links_are_not_fetched(shop):
    shop.write_text(shop.read_text("utf-8").replace("img/", "https://shop.invalid/"), "utf-8")
    assert "links are not fetched" in refusal(shop)


def test_only_the_images_that_a_study_uses_are_opened_and_each_once(tmp_path, opened):
    shop = write_shop(tmp_path, shop_rows(tops=60, bags=60, hats=60))
    dataset = load(
        shop, order=["hats", "tops"], train_per_domain=6, validation_per_domain=2, test_per_domain=2
    )
    assert sorted(opened) == sorted(dataset.table["image"])
    assert len(opened) == 20


def test_a_skipped_image_is_replaced_where_the_domain_has_more(tmp_path):
    shop = write_shop(tmp_path, shop_rows(tops=30))
    bounds = {"train_per_domain": 6, "validation_per_domain": 2, "test_per_domain": 2}
    lost = load(shop, **bounds).table["id"][0]
    (tmp_path / f"img/{lost}.png").unlink()
    table = load(shop, **bounds).table
    assert table["split"].value_counts().to_dict() == {"train": 6, "validation": 2, "test": 2}
    assert lost not in set(table["id"])


def test_an_image_is_inspected_again_only_once_it_has_changed(tmp_path, opened, monkeypatch):
    monkeypatch.setattr(images, "_SETTLED_SECONDS", -1)
    (file := tmp_path / "a.png").write_bytes(picture(0))
    first = images.inspect(str(file))
    assert (images.inspect(str(file)), len(opened)) == (first, 1)
    file.write_bytes(picture(1) + b"longer")
    assert images.inspect(str(file)) != first
