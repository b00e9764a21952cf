import random
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest
from PIL import Image

from alcie.base import files
from alcie.base.errors import AlcieError
from alcie.ratings import database, ratings, stimuli


def trials(out):
    with database.connect(out) as db:
        return database.trials(db)


def test_the_default_is_the_thesis_design_with_one_view_a_product(unbuilt):
    stimuli.build(unbuilt)
    shown = trials(unbuilt)
    assert list(Counter(trial.domain for trial in shown).values()) == [6, 5, 4, 3, 3, 3]
    assert len({int(trial.image) // 2 for trial in shown}) == 24
    for trial in shown:
        assert trial.captions == {
            name: f"a soft piece in shade {index}, cut 5, style {int(trial.image)}"
            for index, name in enumerate(["random", "diversity", "uncertainty"])
        }


def test_paired_shows_an_image_just_learned_and_at_the_end_but_never_twice_running(unbuilt):
    out = unbuilt
    stimuli.build(out, images="1", paired=True)
    shown = trials(out)
    assert [trial.checkpoint for trial in shown] == ["early", "late"] * 5 + ["late"]
    for early, late in zip(shown[::2], shown[1::2], strict=False):
        assert early.image == late.image
        assert f"cut {early.phase - 1}," in early.captions["random"] and "cut 5," in late.captions["random"]
    early_first = 0
    for seed in range(200):
        order = [index for index, _ in database.shuffled_plan(shown, random.Random(seed))]
        assert sorted(order) == list(range(11))
        assert all(shown[a].image != shown[b].image for a, b in zip(order, order[1:], strict=False))
        early_first += order.index(0) < order.index(1)
    assert 75 < early_first < 125


def test_other_domains_and_strategies_and_a_small_domain(results, caplog):
    out = results(domains=("007", "NA"), strategies=("mine", "none"), products=5)
    stimuli.build(out, strategies=["none", "mine"])
    assert Counter(trial.domain for trial in trials(out)) == {"007": 5, "NA": 5}
    assert "007 has 5 test products to show, not 6" in caplog.text


def test_distinct_prefers_images_whose_captions_differ(results):
    out = results(
        lambda strategy, after, image: f"a bag {strategy}" if image % 8 == 0 else "a  bag" + " " * strategy
    )
    assert "offer no choice" in stimuli.build(out, images="2")
    assert "differing captions" in stimuli.build(out, images="2", distinct=True)
    assert {len(trial.texts) for trial in trials(out)} == {3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategies": ["random", "hybrid"]}, "lacks finished runs of random, hybrid.*blip2 seed 42"),
        ({"strategies": ["random", "random"]}, "2 to 8 strategies"),
        ({"model": "ofa"}, "for ofa"),
        ({"seed": 1}, "seed 1"),
        ({"images": "1,2"}, "one for each of accessories"),
        ({"images": "-1"}, "one count"),
        ({"images": "9"}, "accessories has 8 test products"),
        ({"images": "0"}, "no image"),
    ],
)
def test_bad_options_are_named_and_write_nothing(unbuilt, options, message):
    out = unbuilt
    with pytest.raises(AlcieError, match=message):
        stimuli.build(out, **options)
    assert not database.folder(out).exists()


def test_an_unfinished_run_is_not_used(unbuilt):
    out = unbuilt
    file = out / "runs/blip2-random-42/manifest.json"
    files.write_json(file, files.read_json(file) | {"finished": False})
    with pytest.raises(AlcieError, match="lacks finished runs"):
        stimuli.build(out)


def test_rebuilding_keeps_answers_and_the_consent_text(study, visitor):
    consent = database.folder(study) / "consent.txt"
    consent.write_text("Our own words.")
    person = visitor(study).consent()
    person.post("/answer", person.form())
    before = ratings.collected(study)
    with pytest.raises(AlcieError, match="answers of 1 participant"):
        stimuli.build(study, images="2")
    next((database.folder(study) / "images").iterdir()).unlink()
    with pytest.raises(AlcieError, match="restores it"):
        visitor(study)
    stimuli.build(study, images="1")
    assert len(before) == 3 and ratings.collected(study).equals(before)
    assert "Our own words." in visitor(study).get("/")


def test_a_missing_newer_or_damaged_database_is_refused(study, tmp_path):
    with pytest.raises(AlcieError, match="alcie study build"):
        ratings.export(tmp_path)
    with closing(sqlite3.connect(database.path(study))) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(AlcieError, match="format 2"):
        stimuli.build(study)
    database.path(study).write_text("not a database" * 100)
    with pytest.raises(AlcieError, match="not a database"):
        stimuli.build(study)


@pytest.mark.slow
def test_nothing_imports_torch():
    code = "import sys, alcie.cli; from alcie.ratings import statistics, stimuli, web; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_participant_is_shown_no_tag_of_a_photograph(results, tmp_path):
    out, tags = results(domains=("bags",), products=2), Image.Exif()
    tags[0x013B] = "Ada Author"
    for file in tmp_path.glob("*.png"):
        Image.open(file).copy().save(file, "JPEG", exif=tags, comment="Ada Author", xmp=b"Ada Author")
    stimuli.build(out, images="2")
    shown = [file.read_bytes() for file in (database.folder(out) / "images").iterdir()]
    assert shown and not [content for content in shown if b"Ada Author" in content]
