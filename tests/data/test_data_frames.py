"""A table that is given in memory."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from data.shops import HEADER, by_id, colour, picture
from PIL import Image
from small_shop import table
from tiny_vlms import write_siglip

import alcie
from alcie.base.files import read_csv
from alcie.data import load_dataset, open_image
from alcie.training.run import Run


def read(given, **more):
    return load_dataset(alcie.load_parameters("instant", {"data.path": given} | more).data)


def pictured(rows):
    frame = pd.DataFrame(rows, columns=HEADER)
    return frame.assign(image=[Image.open(io.BytesIO(picture(name))) for name in frame["id"]])


class Arrow:
    """What ALCIE uses of `datasets.Dataset`, which it does not depend on."""

    def __init__(self, records, **features):
        self.table, self.features, self.num_rows = pa.Table.from_pylist(records), features, len(records)

    def with_format(self, kind):
        return {"arrow": self}[kind]

    def iter(self, batch_size):
        return self.table.to_batches(batch_size)


def test_a_frame_of_paths_is_its_file_and_starts_at_the_working_directory(shop, clean, monkeypatch):
    frame = pd.read_csv(shop, dtype=str).assign(embedding=[np.ones(3)] * 12, seen=pd.NaT)
    monkeypatch.chdir(shop.parent)
    assert read(frame.set_index("id")).fingerprint == clean.fingerprint
    assert load_dataset(alcie.Parameters(data=frame, published=True).data).fingerprint == clean.fingerprint
    monkeypatch.chdir("img")
    assert read(frame, **{"data.image_root": ".."}).fingerprint == clean.fingerprint


def test_pil_images_give_the_same_data_in_any_order_and_any_cache(rows, tmp_path):
    frame = pictured(rows).drop(columns="id").assign(product=[7, np.nan] * 3 + [*range(6)])
    dataset = read(frame, cache=tmp_path / "cache")
    found = {row.caption: open_image(row.image).getpixel((0, 0)) for row in dataset.table.itertuples()}
    assert found == {row[2]: colour(row[0]) for row in rows}
    assert (dataset.table["product"] == "7").sum() == 3
    assert all(image.startswith(str(tmp_path / "cache")) for image in dataset.table["image"])
    again = read(frame[::-1], cache="off", **{"data.order": ["tops", "bags"]})
    assert again.fingerprint == dataset.fingerprint


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_pil_image_is_turned_upright_as_its_file_is(rows, mode):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.linear_gradient("L").resize((16, 8)).convert(mode).save(file := io.BytesIO(), "JPEG", exif=exif)
    frame = pictured(rows)
    frame.at[0, "image"] = Image.open(file)
    assert open_image(by_id(read(frame), "image")["000"]) == open_image(file.getvalue())


def test_a_hugging_face_dataset_gives_its_stored_images_and_the_names_of_its_classes(shop, rows, clean):
    names = ["bags", "tops"]
    records = [dict(zip(HEADER, row, strict=True)) for row in rows]
    for at, record in enumerate(records):
        path = str(shop.parent / record["image"])
        record["image"] = {"bytes": picture(record["id"]) if at % 2 else None, "path": path}
        record["category"] = names.index(record["category"])
    assert read(Arrow(records, category=SimpleNamespace(names=names))).fingerprint == clean.fingerprint


def test_what_cannot_be_a_table_is_named(rows):
    frame = pictured(rows)
    cut = Image.open(io.BytesIO(picture(0)[:45]))
    for given, cause in (
        (frame.assign(image=[*frame["image"][:-1], cut]), "'image' in row 11 cannot be stored"),
        (frame.assign(image=[np.zeros((4, 4, 3))] * 12), "Image.fromarray"),
        (frame.rename(columns={"id": "caption"}), "several columns named 'caption'"),
        (frame.drop(columns="caption"), "has no column 'caption'"),
        (SimpleNamespace(with_format=None), "streamed"),
    ):
        with pytest.raises(alcie.AlcieError, match=cause):
            read(given)


@pytest.mark.slow
def test_a_run_on_pil_images_resumes_and_learns_another_frame(tmp_path, monkeypatch):
    def frame(kinds, first=0):
        rows = pd.read_csv(table(tmp_path / "shop.csv", tmp_path, kinds, first))
        return rows.assign(image=[Image.open(tmp_path / name).copy() for name in rows["image"]])

    def run(name, cache):
        own = {"models.kernel.tower": tower, "embedder.clip": tower, "launcher.threads": 1}
        own |= {"data": frame(["bag", "hat"]), "out": tmp_path / name, "cache": tmp_path / cache}
        return next(alcie.run(alcie.load_parameters("instant", own)).glob("runs/*"))

    def stop(run):
        phases.append(run.state.phase)
        if phases == [0, 1]:
            raise alcie.AlcieError("stopped")
        remember(run)

    tower, remember, phases = str(write_siglip(tmp_path / "tower")), Run.remember, []
    whole = run("whole", "cache")
    with monkeypatch.context() as patch:
        patch.setattr(Run, "remember", stop)
        with pytest.raises(alcie.AlcieError, match="stopped"):
            run("stopped", "cache")
        resumed = run("stopped", "another")
    assert phases == [0, 1, 1]
    assert read_csv(resumed / "captions.csv").equals(read_csv(whole / "captions.csv"))
    scores = alcie.learn(resumed, frame(["top"], first=50), out=tmp_path / "taught")
    assert set(scores["domain"]) == {"bag", "hat", "top"}
