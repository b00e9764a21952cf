"""Captions to check by hand: the table, the gallery, the reasons, and the way back through `learn`."""

import shutil

import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from PIL import Image

import alcie
from alcie.base.files import read_csv, write_csv
from alcie.models.captioner import Caption, Evidence
from alcie.models.claims import claim_finder
from alcie.models.losses import token_losses
from alcie.results.held import stored_data

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("caption", "found"),
    [
        ("Made from 100% Recycled polyester", ["100%", "recycled"]),
        ('A 3.5" heel, 20 x 30 cm, 2-inch strap', ['3.5"', "20 x 30 cm", "2-inch"]),
        ("water-repellent 18k clasp", ["water-repellent", "18k"]),
        ("5 gold buttons, 2 long sleeves and 501 jeans", []),
        ("inorganic silken look", []),
        ("Pure SILK top (c++)", ["silk", "c++"]),
        ("这是真丝衬衫", ["真丝"]),
    ],
)
def test_claims(caption, found):
    assert claim_finder(["silk", "", " C++ ", "真丝"])(caption) == found


@pytest.fixture(scope="module")
def loaded(study):
    return alcie.load(study.runs["blip2"])


@slow
def test_confidence_is_the_models_own_likelihood(loaded, study, monkeypatch):
    monkeypatch.setattr("alcie.catalogue.restored._is_broken", lambda caption: False)
    images = sorted(study.copies.glob("?.png"))
    table, captioner, compared = loaded.review(images), loaded.model.captioner, 0
    for image, row in zip(images, table.itertuples(), strict=True):
        with torch.no_grad():
            features = captioner.encode(captioner.preprocess([Image.open(image)]))
            prediction = captioner.predict(features, captioner.tokenize([row.caption]))
        if (prediction.targets >= 0).all():
            assert row.confidence == pytest.approx((-token_losses(prediction).mean()).exp().item(), abs=1e-4)
            compared += 1
    assert compared and table["confidence"].min() > 0


@slow
def test_thresholds_come_from_validation_images_alone(loaded, study, tmp_path):
    run = shutil.copytree(study.runs["blip2"], tmp_path / "run")
    held = stored_data(run)[0]
    for image in held.query("split == 'test'")["image"]:
        (run / image).unlink()
    reviewer = alcie.load(run, {"cache": None}).reviewer
    assert reviewer.least_similarity == pytest.approx(loaded.reviewer.least_similarity, abs=1e-5)
    validation = loaded.review(held.query("split == 'validation'")["image"])
    assert reviewer.least_confidence == sorted(validation["confidence"])[1]  # A fifth of the way through six.


@slow
def test_each_reason_is_named(loaded, study, monkeypatch):
    known = stored_data(study.runs["blip2"])[0].query("split == 'validation'")["image"].iloc[0]
    stranger = Image.effect_mandelbrot((32, 32), (-2, -1, 1, 1), 20)
    unlike = loaded.review([known, Image.new("RGB", (9, 9), "white"), stranger])["review"]
    assert list(unlike.str.contains("unlike any domain")) == [False, True, True]
    written = [
        ("a red bag", False),
        ("red red red", False),
        ("a red", True),
        ("", False),
        ("5 cm wool", False),
        ("a Red riookover", False),
    ]
    rated = [(Caption(*caption), Evidence(1.0)) for caption in written] + [
        (Caption("a bag", False), Evidence(-1.0))
    ]
    monkeypatch.setattr(loaded.model, "rate", lambda inputs: rated)
    reasons = ["", "loop", "cut off", "empty", "unknown word: 5, cm, wool; claim: 5 cm, wool"]
    reasons += ["unknown word: riookover", "low confidence"]
    assert list(loaded.review([known] * 7, ["Wool"])["review"]) == reasons


@slow
def test_a_runaway_loop_has_the_least_confidence(loaded, study, monkeypatch):
    written = [Caption("a red bag", False), Caption("red red red red", False), Caption("a redredred", True)]
    monkeypatch.setattr(loaded.model, "write", lambda inputs: written)
    confidence = loaded.review([study.copies / "0.png"] * 3)["confidence"]
    assert confidence[0] > 0 and list(confidence[1:]) == [0, 0]


@slow
@pytest.mark.parametrize("model", ["blip2", "ofa"])
def test_a_folder_becomes_a_table_and_a_gallery(study, command, tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new/inner").mkdir(parents=True)
    names = ["new/<img src=x onerror=alert(1)>.png", "new/blank.png", "new/inner/b.PNG"]
    for name in names:
        shutil.copy(study.copies / "0.png", name)
    Image.new("RGB", (40, 40), "white").save("new/blank.png")
    for name in ("broken.jpg", "phone.heic", "notes.txt", "._hidden.png"):
        (tmp_path / "new" / name).write_text("no image")
    arguments = ["caption", study.runs[model], "new", "--to", "out/captions.csv", "--to", "page.html"]
    status, _, error = command(*arguments)
    assert status == 1 and error.count("Skipped") == 2 and "broken.jpg" in error and "phone.heic" in error
    table = read_csv(tmp_path / "out/captions.csv", text=("review",))
    assert list(table) == ["image", "caption", "confidence", "review", "suggested"]
    assert list(table["image"]) == [f"../{name}" for name in names]
    assert list(table["caption"]) == alcie.caption(study.runs[model], names)

    page = BeautifulSoup((tmp_path / "page.html").read_text(), "html.parser")
    cards, (broken, phone) = page.select("figure"), page.select(".skipped li")
    assert (
        "broken.jpg" in broken.text
        and "phone.heic" in phone.text
        and page.select_one(".caution").text in error
    )
    assert sorted(card.img["alt"] for card in cards) == names and all(len(card("img")) == 1 for card in cards)
    reasons = [len(card.select(".reason")) for card in cards]
    assert reasons == sorted(reasons, reverse=True) and reasons[0] > 0


@slow
def test_only_corrected_captions_are_learned(study, shops, command, refused, tmp_path):
    run, file = study.runs["blip2"], tmp_path / "captions.csv"
    folders = [shops[kind].parent for kind in ("hat", "scarf")]
    command("caption", run, *folders, "--to", file, "--set", "decoding.max_new_tokens=2")
    status, _, error = command("learn", run, "--data", file, "--out", tmp_path / "out")
    assert status == 2 and "0 of 16 captions were corrected" in error and "nothing" in error

    table = pd.read_csv(file)
    table.loc[:11, "caption"] = corrections = [f"=a tall hat {number}" for number in range(12)]
    write_csv(file, table)
    assert command("learn", run, "--data", file, "--out", tmp_path / "out", "--even-if-worse")[0] == 0
    new = read_csv(tmp_path / "out/held.csv")[48:]
    assert sorted(new["caption"]) == sorted(corrections)
    assert set(new["split"]) == {"train"} and set(new["domain"]) <= set(study.domains)
    assert alcie.caption(tmp_path / "out", table["image"][:12]) == corrections
