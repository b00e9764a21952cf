"""No copy of a photograph that ALCIE stores says where or by whom it was taken."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from alcie.data import Data, export, load_dataset, open_image, save
from alcie.data.images import inspect

SECRET = "a private remark"
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
KINDS = [
    ("JPEG", "RGB", 6, {"icc_profile": PROFILE}),
    ("JPEG", "RGB", 1, {"progressive": True}),
    ("JPEG", "CMYK", 3, {}),
    ("MPO", "RGB", 8, {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]}),
    ("PNG", "RGBA", 1, {}),
    ("PNG", "P", 6, {"transparency": 0}),
    ("WEBP", "RGBA", 1, {}),
    ("WEBP", "RGB", 6, {}),
    ("AVIF", "RGB", 6, {}),
    ("TIFF", "L", 3, {}),
    ("GIF", "P", 1, {}),
    ("PPM", "RGB", 1, {}),
]


def tagged(number):
    """A file with every tag that its format can hold."""
    kind, mode, orientation, options = KINDS[number % len(KINDS)]
    pixels = np.random.default_rng(number).integers(0, 255, (24, 32, 4), "uint8")
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x0112], exif[0x013B] = orientation, SECRET
    if kind != "TIFF":
        exif[0x8825] = {1: "N", 2: (48.0, 8.0, 0.0), 18: SECRET}
    text.add_text("Author", SECRET)
    tags = {"exif": exif, "xmp": f"<x>{SECRET}</x>".encode(), "comment": SECRET, "pnginfo": text}
    Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), kind, **tags, **options)
    content = file.getvalue()
    if kind == "JPEG":  # IPTC, and what a phone appends.
        iptc = b"Photoshop 3.0\0" + SECRET.encode()
        return content[:2] + b"\xff\xed" + (len(iptc) + 2).to_bytes(2) + iptc + content[2:] + SECRET.encode()
    return content.replace(b"P6\n", f"P6\n# {SECRET}\n".encode()) if kind == "PPM" else content


def telling(folder):
    """The files in a folder that still hold a tag."""
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert files
    return [file.name for file in files if SECRET.encode() in file.read_bytes()]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    file, numbers = tmp_path_factory.mktemp("tagged") / "shop.parquet", range(3 * len(KINDS))
    images = list(map(tagged, numbers))
    assert all(SECRET.encode() in image for image in images)
    pd.DataFrame({"image": images, "caption": [f"bag {n}" for n in numbers], "category": "bags"}).to_parquet(
        file
    )
    return file


@pytest.fixture(scope="module")
def dataset(table):
    return load_dataset(Data(path=table, train_per_domain=12, validation_per_domain=12, test_per_domain=12))


def test_an_export_has_no_tags_but_the_same_pixels_and_fingerprint(dataset, tmp_path):
    export(dataset, tmp_path / "out.csv")
    assert not telling(tmp_path)
    again = load_dataset(Data(path=tmp_path / "out.csv", split_by="given"))
    assert again.fingerprint == dataset.fingerprint
    for ours, theirs in zip(again.table["image"], dataset.table["image"], strict=True):
        assert open_image(ours) == open_image(theirs)
    jpegs = [Image.open(io.BytesIO(file.read_bytes())) for file in tmp_path.rglob("*.jpeg")]
    assert len(jpegs) == 12  # None had to become a larger PNG.
    assert {tag for image in jpegs for tag in image.getexif()} == {0x0112}
    assert sum(image.info.get("icc_profile") == PROFILE for image in jpegs) == 3


def test_an_edited_copy_is_another_image(dataset, tmp_path):
    export(dataset, tmp_path / "out.csv")
    file = next(tmp_path.rglob("*.jpeg"))
    assert not telling(tmp_path) and inspect(str(file)).digest.startswith(file.stem)
    content = bytearray(file.read_bytes())
    content[content.index(b"\xff\xdb") + 6] += 1  # A step of its quantisation.
    file.write_bytes(content)
    assert not inspect(str(file)).digest.startswith(file.stem)


def test_a_studys_samples_have_no_tags(dataset, tmp_path):
    save(dataset, tmp_path)
    assert not telling(tmp_path / "samples")


@pytest.mark.slow
def test_a_run_holds_no_tags_and_knows_its_images_again(table, tmp_path):
    import alcie

    values = {
        "data.path": table,
        "data.order": None,
        "out": (study := tmp_path / "study"),
        "metrics": ["rouge_l"],
    }
    values |= {f"data.{split}_per_domain": 12 for split in ("train", "validation", "test")}
    values |= {"training.epochs": 1}
    alcie.run(
        parameters := alcie.load_parameters("tiny", values),
        models=["ofa"],
        strategies=["random"],
        seeds=[42],
    )
    (run,) = (study / "runs").iterdir()
    assert not telling(study)
    with pytest.raises(alcie.AlcieError, match="it has every usable row"):
        alcie.learn(run, table, out=tmp_path / "more")

    # A study whose copies were stored with their tags loses them when it is next run.
    for row in load_dataset(parameters.data).table.itertuples():
        if (file := run / "held" / row.digest).exists():
            file.write_bytes(tagged(int(row.caption.split()[1])))
    assert telling(study)
    alcie.run(parameters, models=["ofa"], strategies=["random"], seeds=[42])
    assert not telling(study)
    assert all(file.samefile(study / "data/held" / file.name) for file in (run / "held").iterdir())
