"""Nothing that a person wrote is replaced, a full disk costs nothing, and a killed command leaves nothing for good."""

import os
import resource
import shutil
import sqlite3
import tarfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import yaml
from small_shop import AUTHOR, command, contents, train
from tiny_vlms import write_vlm

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("own_work")
    train(root, model={"hf": {"checkpoint": str(write_vlm(root / "vlm", "smolvlm")), "lora": {"rank": 2}}})
    data = {"path": str(root / "shop.csv"), "image_root": str(root / "photos")}
    (root / "shop.yaml").write_text(yaml.safe_dump({"data": data, "models": {"ofa": {}}}))
    return root


def writers(root, folder):
    """For each file that a command writes into `folder`, that command."""
    run, image = root / "study", root / "photos/0.jpg"
    return {
        "c.csv": ["caption", run, image, "--to", folder / "c.csv"],
        "index.html": ["caption", run, image, "--to", folder / "index.html"],
        "mine.csv": ["data", root / "shop.yaml", "--export", folder / "mine.csv"],
        "p.yaml": ["init", root / "shop.csv", "--images", root / "photos", "--to", folder / "p.yaml"],
        "results.json": ["coco", run / "runs/hf-random-42", "--out", folder],
        "export/README.md": ["export", run, "--out", folder / "export"],
    }


FILES = ["c.csv", "index.html", "mine.csv", "p.yaml", "results.json", "export/README.md"]


@contextmanager
def full_disk(room):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", FILES)
def test_a_command_repeats_over_its_own_output_but_never_over_an_edit(root, tmp_path, name):
    arguments = writers(root, tmp_path)[name]
    assert command(*arguments)[0] == 0 and command(*arguments)[0] == 0
    with (tmp_path / name).open("a") as file:
        file.write("my work\n")
    before = contents(tmp_path)
    status, printed = command(*arguments)
    assert status == 2 and "not as ALCIE wrote it" in printed and contents(tmp_path) == before


@pytest.mark.parametrize("name", FILES)
def test_a_persons_own_file_is_refused_before_a_model_is_built(root, tmp_path, monkeypatch, name):
    monkeypatch.setattr("alcie.training.model.Model.__init__", None)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("image,caption,confidence,review\na.jpg,my work,,\n")
    before = contents(tmp_path)
    assert command(*writers(root, tmp_path)[name])[0] == 2 and contents(tmp_path) == before


def test_ratings_are_exported_again_until_someone_edits_them(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released/finished.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    file, arguments = tmp_path / "finished/user_study/ratings.csv", ["study", "export", tmp_path / "finished"]
    assert command(*arguments)[0] == 0
    with closing(sqlite3.connect(file.with_name("study.sqlite"))) as db, db:
        db.execute("UPDATE answers SET comment = 'a later answer'")
    assert command(*arguments)[0] == 0 and "a later answer" in file.read_text("utf-8")
    file.write_bytes(edited := file.read_bytes().replace(b"a later answer", b"(withheld)"))
    assert command(*arguments)[0] == 2 and file.read_bytes() == edited


def test_other_captions_replace_unedited_ones_that_have_moved(root, tmp_path):
    assert command(*writers(root, tmp_path / "old")["c.csv"])[0] == 0
    file = (tmp_path / "old").rename(tmp_path / "new") / "c.csv"
    assert command("caption", root / "study", root / "photos/1.jpg", "--to", file)[0] == 0
    assert "1.jpg" in file.read_text() and [path.name for path in file.parent.glob("[!.]*")] == ["c.csv"]


@pytest.mark.parametrize(("name", "room"), [("c.csv", 20), ("export/README.md", 2000)])
def test_a_full_disk_ends_in_one_line_and_keeps_what_was_there(root, tmp_path, name, room):
    arguments = writers(root, tmp_path)[name]
    with full_disk(room):
        status, printed = command(*arguments)
    assert status == 2 and "File too large" in printed and not contents(tmp_path)
    assert command(*arguments)[0] == 0
    before = contents(tmp_path)
    with full_disk(room):
        assert command(*arguments)[0] == 2
    assert contents(tmp_path) == before and command(*arguments)[0] == 0


@pytest.mark.parametrize(("name", "last_step"), [("mine.csv", "replace"), ("export/README.md", "rename")])
def test_a_killed_commands_scratch_goes_and_a_living_ones_stays(root, tmp_path, monkeypatch, name, last_step):
    living, killed, step = tmp_path / "living", tmp_path / "killed", getattr(os, last_step)

    def interrupted(source, target):
        monkeypatch.setattr(os, last_step, step)
        shutil.copytree(living, killed)  # What a kill at this moment would leave.
        assert command(*writers(root, living)["p.yaml"])[0] == 0
        return step(source, target)

    monkeypatch.setattr(os, last_step, interrupted)
    assert command(*writers(root, living)[name])[0] == 0 and (living / name).is_file()
    assert contents(killed)
    assert command(*writers(root, killed)[name])[0] == 0
    assert contents(killed).keys() <= contents(living).keys()


def test_an_export_holds_no_photographers_tag(root, tmp_path):
    assert command(*writers(root, tmp_path)["export/README.md"])[0] == 0
    assert not [name for name, content in contents(tmp_path).items() if AUTHOR.encode() in content]
