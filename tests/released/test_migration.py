import hashlib
import json
from pathlib import Path

import pytest
from stored_folders import edit_json, table

from alcie.base.files import read_csv, write_csv
from alcie.results.migration import is_misscored, migrate, migrate_table


def manifests():
    return {
        path.parent.name: json.loads(path.read_text())
        for path in Path("finished").glob("runs/*/manifest.json")
    }


@pytest.mark.parametrize("release", ["stored", "stored_2"])
def test_it_leaves_its_argument_alone_and_is_done_after_one_pass(request, release):
    request.getfixturevalue(release)
    for name, manifest in manifests().items():
        once = migrate(manifest)
        assert manifest == manifests()[name] != once == migrate(once)
        assert once["parameters"]["decoding"]["cut_loops"] is False


def test_a_digest_that_cannot_be_computed_is_dropped(stored):
    written = manifests()["ofa-longest-42"]
    assert written["parameters"]["source"] and migrate(written)["parameters"]["source"] is None


def test_ewc_has_the_strength_of_its_release(stored_2):
    written = manifests()["blip2-ewc-42"]
    named = written | {"parameters": written["parameters"] | {"arguments": {"strength": 50}}}
    strengths = [migrate(one)["parameters"]["arguments"] for one in (written, named, written | {"format": 3})]
    assert strengths == [{"strength": 5000}, {"strength": 50}, {}]


def test_empty_captions_are_counted(stored):
    run = Path("finished/runs/ofa-none-42")
    captions = read_csv(run / "captions.csv")
    write_csv(run / "captions.csv", captions.assign(caption=["", "a"] * (len(captions) // 2)))
    assert migrate_table(run / "phases.csv", read_csv(run / "phases.csv"))["empty"].tolist() == [0.5, 0.5]


@pytest.mark.slow
def test_captions_without_spaces_are_scored_again(stored, command, steps):
    run = Path("finished/runs/ofa-none-42")
    assert not is_misscored(run)
    write_csv(
        run / "captions.csv",
        read_csv(run / "captions.csv").assign(caption="赤いかばん", reference="青いかばん"),
    )
    digest = hashlib.sha256((run / "captions.csv").read_bytes()).hexdigest()
    edit_json(run / "scoring.json", lambda record: record.update(captions=digest))
    command("run", "study.yaml", "--out", "finished")
    assert not steps and not is_misscored(run)
    assert table(run / "scores.csv")["score"].tolist() == pytest.approx([0.8] * 6)
