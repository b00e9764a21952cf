import shutil

import pytest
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
    assert "shop.csv is damaged" in refused("caption", run, study.copies / "shop.csv")
    assert "is a folder" in refused("caption", run, study.copies)
    assert f"such as {run}" in refused("caption", study.out, image)
    assert "no manifest.json" in refused("caption", image, run)


@pytest.mark.parametrize(
    ("file", "harm", "problem"),
    [
        ("model.safetensors", lambda path: path.unlink(), "scores alone"),
        ("model.safetensors", lambda path: path.write_bytes(path.read_bytes()[:99]), "damaged"),
        (
            "model.safetensors",
            lambda path: edit_tensors(path, lambda t: t.pop("bridge.queries")),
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
