"""The CUDA paths, on tiny checkpoints. They need no download."""

import itertools

import pytest
import torch

import alcie
from alcie.base.files import read_csv, read_json
from alcie.config.blip2 import Blip2Settings
from alcie.config.models import Decoding
from alcie.config.ofa import OfaSettings
from alcie.models.devices import Device
from alcie.models.weights import read_tensors
from alcie.training.checkpoints import Checkpoint
from alcie.training.model import build_captioner

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
KINDS = ["opt", "t5", "compact", "ofa"]


class Killed(BaseException):
    pass


def model_settings(tiny, kind):
    if kind == "ofa":
        return OfaSettings(checkpoint=str(tiny["ofa"]), image_size=32, freeze_trunk=False)
    if kind == "compact":
        parts = {"vision": str(tiny["dinov2"]), "language": str(tiny["flan"])}
        return Blip2Settings(**parts, image_size=(28, 28), width=32, vocabulary="seen")
    return Blip2Settings(checkpoint=str(tiny[kind]))


def study(tiny, kind, out, **overrides):
    given = {
        "out": out,
        "models": {"ofa" if kind == "ofa" else "blip2": dict(model_settings(tiny, kind))},
        "strategies": ["hybrid"],
        "embedder": {"clip": str(tiny["clip"])},
        "training.epochs": 2,
        "decoding.max_new_tokens": 6,
        "metrics": ["rouge_l"],
        "sweeps": {},
        "device": "cuda",
    }
    return alcie.load_parameters("tiny", given | overrides)


def only_run(out):
    (folder,) = (out / "runs").iterdir()
    return folder


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("search", [{}, {"no_repeat_ngram": 2}, {"beams": 3}], ids=str)
@torch.no_grad()
def test_a_gpu_gives_the_cpus_logits_and_captions(tiny, pictures, monkeypatch, kind, search):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    found = []
    for device in (Device("cpu"), Device("cuda")):
        captioner = build_captioner(model_settings(tiny, kind), 0, device).eval()
        tokens = captioner.tokenize([" ".join(["red dress"] * (1 + n % 3)) for n in range(len(pictures))])
        captioner.extend_vocabulary(tokens)
        features = captioner.encode(captioner.preprocess(pictures).to(device.name))
        logits = captioner.predict(features, tokens).logits.cpu()
        found.append((logits, captioner.generate(features, Decoding(max_new_tokens=6, **search))))
    torch.testing.assert_close(found[1][0], found[0][0], atol=1e-3, rtol=1e-3)
    assert found[1][1] == found[0][1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_a_run_learns_in_each_precision_and_captions_afterwards(tiny, pictures, tmp_path, kind, precision):
    parameters = study(tiny, kind, tmp_path, **{"training.precision": precision, "training.epochs": 6})
    run = only_run(alcie.run(parameters))
    assert read_json(run / "manifest.json")["device"] == torch.cuda.get_device_name()
    assert read_csv(run / "phases.csv")["replayed"].iloc[-1] > 0
    fresh = build_captioner(model_settings(tiny, kind), 42, Device()).state_dict()
    trained = read_tensors(run / "model.safetensors")
    assert all(value.isfinite().all() for value in trained.values())
    assert sum(not torch.equal(value, fresh[key]) for key, value in trained.items()) > len(trained) / 2
    pictures[0].save(tmp_path / "new.png")
    assert len(alcie.caption(run, [tmp_path / "new.png"])) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_killed_run_resumes_to_nearly_the_same_weights(tiny, tmp_path, monkeypatch, kind):
    whole = only_run(alcie.run(study(tiny, kind, tmp_path / "whole")))
    parameters = study(tiny, kind, tmp_path / "killed", checkpoint_seconds=0)
    poll, calls = Checkpoint.poll, itertools.count(1)

    def dying(checkpoint):
        if next(calls) == 15:
            raise Killed
        poll(checkpoint)

    monkeypatch.setattr(Checkpoint, "poll", dying)
    with pytest.raises(Killed):
        alcie.run(parameters)
    resumed = only_run(alcie.run(parameters))
    weights = [read_tensors(run / "model.safetensors") for run in (resumed, whole)]
    torch.testing.assert_close(*weights, atol=1e-3, rtol=1e-3)  # Some GPU kernels are not deterministic.
