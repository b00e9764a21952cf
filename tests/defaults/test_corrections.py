"""From `alcie caption --to` back through `alcie learn`."""

import base64
import re
import shutil
import weakref

import pandas as pd
import pytest
from PIL import Image
from small_shop import AUTHOR, command, contents, photographs, table, train

import alcie

pytestmark = pytest.mark.slow


def read(file):
    return pd.read_csv(file, dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("corrections"))


@pytest.fixture
def sheet(run, tmp_path):
    photographs(tmp_path / "new", range(100, 112))
    assert command("caption", run, tmp_path / "new", "--to", tmp_path / "c.csv")[0] == 0
    return tmp_path / "c.csv"


def correct(sheet, row, text):
    rows = read(sheet)
    rows.loc[row, "caption"] = text
    rows.to_csv(sheet, index=False)


def learned(before, after):
    return list(read(after / "held.csv")["caption"][len(read(before / "held.csv")) :])


def test_a_later_run_learns_only_what_a_person_corrected(run, sheet, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    correct(sheet, 0, "a red scarf")
    alcie.learn(run, sheet, out=first, overrides={"training.learning_rate": 0.5})
    correct(sheet, 1, "a blue scarf")
    alcie.learn(first, sheet, out=second)
    assert learned(run, first) == ["a red scarf"] and learned(first, second) == ["a blue scarf"]


def test_a_change_of_case_alone_is_a_correction(run, sheet, tmp_path):
    row, text = next((row, text) for row, text in read(sheet)["caption"].items() if text != text.upper())
    correct(sheet, row, text.upper())
    alcie.learn(run, sheet, out=tmp_path / "out")
    assert learned(run, tmp_path / "out") == [text.upper()]


def test_a_file_that_records_no_suggestion_is_not_guessed_at(run, sheet, tmp_path):
    correct(sheet, 0, "a red scarf")
    (rows := read(sheet)[["image", "caption", "confidence", "review"]]).to_csv(sheet, index=False)
    status, printed = command("learn", run, "--data", sheet, "--out", tmp_path / "out")
    assert status == 2 and "add an empty column headed suggested" in printed
    rows[:1].assign(suggested="").to_csv(sheet, index=False)
    alcie.learn(run, sheet, out=tmp_path / "out")
    assert learned(run, tmp_path / "out") == ["a red scarf"]


def test_the_folder_of_the_images_is_remembered_from_run_to_run(run, tmp_path):
    for first, kind in ((200, "coat"), (300, "belt")):
        file = table(tmp_path / f"{kind}.csv", run.parents[2] / "photos", [kind], first)
        alcie.learn(run if kind == "coat" else tmp_path / "coat", file, out=tmp_path / kind)
    assert len(learned(run, tmp_path / "belt")) == 16


def test_no_tag_is_passed_on_and_a_photograph_is_still_known_again(run, sheet, tmp_path):
    correct(sheet, 0, "a red scarf")
    alcie.learn(run, sheet, out=(out := tmp_path / "out"))
    assert command("caption", out, tmp_path / "new", "--to", tmp_path / "page.html")[0] == 0
    pictures = re.findall(r'base64,([^"]+)', (tmp_path / "page.html").read_text())
    files = [*contents(out).values(), *map(base64.b64decode, pictures)]
    assert len(pictures) == 12 and not [content for content in files if AUTHOR.encode() in content]
    for file in (sheet, run.parents[2] / "shop.csv"):
        with pytest.raises(alcie.AlcieError, match="it has every usable row"):
            alcie.learn(out, file, out=tmp_path / "again")


def test_more_photographs_take_no_more_memory(run, tmp_path, monkeypatch):
    Image.new("RGB", (4000, 2000), "teal").save(tmp_path / "0.jpg")
    images = [shutil.copy(tmp_path / "0.jpg", tmp_path / f"{number}.jpg") for number in range(1, 9)]
    alive, peaks, begin = weakref.WeakValueDictionary(), [], Image.Image.__init__

    def counting(image, *arguments):
        peaks[-1] = max(peaks[-1], sum(one.width * one.height for one in list(alive.values())))
        begin(image, *arguments)
        alive[id(image)] = image

    monkeypatch.setattr(Image.Image, "__init__", counting)
    for count in (4, 8):
        peaks.append(0)
        assert command("caption", run, *images[:count], "--to", tmp_path / f"{count}.csv")[0] == 0
    assert 8e6 <= peaks[1] < 1.1 * peaks[0]
