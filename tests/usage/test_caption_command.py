import shutil
import subprocess
import sys

import pytest
from PIL import Image
from tiny_checkpoints import edit_json, edit_tensors

import alcie
from alcie.base.files import read_csv

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("model", ["blip2", "ofa"])
def test_a_moved_run_gives_the_captions_that_it_gave_when_trained(study, command, model):
    run = study.runs[model]
    last = read_csv(run / "captions.csv").query("after_domain == 'shirt'")
    images = [study.copies / name for name in last["id"]]
    texts = [" ".join(text.split()) for text in last["caption"]]
    status, printed, _ = command("caption", run, *images)
    assert status == 0 and any(texts)
    assert model == "ofa" or len(set(texts)) > 1  # The tiny OFA hardly looks at its image.
    assert printed.splitlines() == [f"{i}\t{text}" for i, text in zip(images, texts, strict=True)]
    assert alcie.caption(run, images[-1]) == texts[-1:]


def test_a_run_trained_on_a_gpu_captions_on_a_cpu_in_full_precision(study, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    images, run = sorted(study.copies.glob("*.png")), shutil.copytree(study.runs["blip2"], tmp_path / "run")
    edit_json(run / "manifest.json", lambda stored: stored.update(device="some card"))
    edit_json(run / "manifest.json", lambda stored: stored["parameters"]["training"].update(precision="bf16"))
    monkeypatch.setattr("torch.autocast.__enter__", lambda self: None if not self._enabled else pytest.fail())
    monkeypatch.setattr("torch.autocast.__exit__", lambda *_: None)
    assert alcie.caption(run, images) == alcie.caption(study.runs["blip2"], images)


def test_wrong_arguments(study, refused, tmp_path):
    run, image = study.runs["blip2"], study.copies / "0.png"
    assert "absent.png is missing" in refused("caption", run, image, tmp_path / "absent.png")
    assert "one table alone" in refused("caption", run, study.copies / "shop.csv", image)
    assert "holds no image" in refused("caption", run, tmp_path)
    assert "the run's own" in refused("caption", run, image, "--set", "training.epochs=1")
    assert "decoding.beams" in refused("caption", run, image, "--set", "decoding.beams=0")
    assert ".xlsx or .html" in refused("caption", run, image, "--to", tmp_path / "captions.ods")
    assert "not as ALCIE wrote it" in refused("caption", run, image, "--to", study.copies / "shop.csv")
    assert "No image can be read" in refused("caption", run, tmp_path / "a.png", "--to", tmp_path / "a.csv")
    assert "needs --to" in refused("caption", run, image, "--claims", image)
    assert "not UTF-8" in refused("caption", run, image, "--claims", image, "--to", tmp_path / "a.csv")
    assert not list(tmp_path.iterdir())
    assert f"such as {run}" in refused("caption", study.out, image)
    assert "no manifest.json" in refused("caption", image, run)


@pytest.mark.parametrize(
    ("file", "harm", "problem"),
    [
        ("model.safetensors", lambda path: path.unlink(), "scores alone"),
        ("model.safetensors", lambda path: path.write_bytes(path.read_bytes()[:99]), "damaged"),
        (
            "model.safetensors",
            lambda path: edit_tensors(path, lambda t: t.update(of_another_model=t.pop("bridge.queries"))),
            "bridge.queries",
        ),
        ("manifest.json", lambda path: path.write_text("{"), "damaged"),
        ("manifest.json", lambda path: edit_json(path, lambda m: m.update(finished=False)), "not finished"),
        (
            "manifest.json",
            lambda path: edit_json(
                path, lambda m: m.update(revisions=dict.fromkeys(m["revisions"], "older"))
            ),
            "at revision older",
        ),
    ],
)
def test_a_run_that_cannot_be_used(study, refused, tmp_path, file, harm, problem):
    run = shutil.copytree(study.runs["blip2"], tmp_path / "run")
    harm(run / file)
    assert problem in refused("caption", run, study.copies / "0.png")


def test_a_loaded_run_takes_paths_bytes_and_pictures_and_builds_its_model_once(study, monkeypatch):
    paths = [study.copies / f"{number}.png" for number in range(0, 48, 8)]
    expected, loaded = alcie.caption(study.runs["blip2"], paths), alcie.load(study.runs["blip2"])
    monkeypatch.setattr("alcie.training.model.build_captioner", None)
    assert loaded.caption(path.read_bytes() for path in paths) == expected
    assert loaded.caption([Image.open(path).convert("RGBA") for path in paths]) == expected
    assert loaded.caption(paths[0].read_bytes()) == loaded.caption(str(paths[0])) == expected[:1]
    assert list(loaded.review(paths)["caption"]) == expected and loaded.caption([]) == []
    for wrong, problem in ((b"text", "damaged"), (7, "not int"), (study.copies, "is a folder")):
        with pytest.raises(alcie.AlcieError, match=problem):
            loaded.caption([wrong])


def test_decoding_changes_without_training(study, command):
    usual, short = (
        command("caption", study.runs["blip2"], *sorted(study.copies.glob("*.png")), *more)[1].splitlines()
        for more in ([], ["--set", "decoding.max_new_tokens=1"])
    )
    assert all(map(str.startswith, usual, short)) and short != usual


def test_a_refusal_does_not_wait_for_torch(study, tmp_path):
    run = study.runs["blip2"]
    script = f"""
import sys, alcie
from alcie.catalogue import sheets
for wrong in (
    lambda: alcie.caption({str(run)!r}, "absent.png"),
    lambda: alcie.learn({str(run)!r}, "absent.csv", out="new"),
    lambda: alcie.learn({str(run)!r}, {str(study.copies / "shop.csv")!r}, out="new"),
):
    try:
        wrong()
    except alcie.AlcieError:
        print("refused", "torch" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["refused False"] * 3
