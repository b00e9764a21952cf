"""Every kind of model and every method on a GPU against the CPU, on tiny checkpoints that need no download.

    ALCIE_CHECK=cuda pytest tests/test_gpu.py

Without the variable, a machine that has no GPU takes a few of the cases on the CPU twice, which keeps this file
working. ALCIE_CHECK=cpu takes them all so.
"""

import itertools
import os
from functools import cache

import numpy as np
import pytest
import torch
from PIL import Image
from tiny_checkpoints import edit_json, write_blip2, write_dinov2, write_t5
from tiny_ofa import write_ofa
from tiny_vlms import ARCHITECTURES, write_siglip, write_vlm

import alcie
from alcie.base.files import read_csv, read_json
from alcie.config.kinds import KINDS, model_settings
from alcie.config.models import Decoding
from alcie.methods import METHODS
from alcie.models.devices import Device, choose_device, without_tf32
from alcie.models.encoding import image_inputs
from alcie.models.weights import read_tensors
from alcie.training.checkpoints import Checkpoint
from alcie.training.model import build_captioner

pytestmark = pytest.mark.slow
ASKED = os.environ.get("ALCIE_CHECK") or ("cuda" if torch.cuda.is_available() else None)
DEVICE = ASKED or "cpu"
TRAINED = ["cached", "opt", "t5", "compact", "ofa", *ARCHITECTURES]
TOLERANCE = {"fp32": 0.01, "bf16": 0.25, "fp16": 0.25}
"""Of a validation loss, against float32 on the CPU."""


def cases(names, every):
    return pytest.mark.parametrize(names, list(every) if ASKED else list(every)[:1], ids=str)


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A model's settings by its name here. None has dropout, since a GPU draws other random numbers."""
    root = tmp_path_factory.mktemp("checkpoints")

    @cache
    def model(name):
        folder = root / name
        if name == "kernel":
            return {"kind": "kernel", "tower": str(write_siglip(folder))}
        if name == "compact":
            parts = {"vision": str(write_dinov2(folder)), "language": str(write_t5(root / "flan"))}
            return {
                "kind": "blip2",
                **parts,
                "image_size": (28, 28),
                "width": 32,
                "vocabulary": "seen",
                "dropout": 0,
            }
        if name == "ofa":
            edit_json(write_ofa(folder) / "config.json", lambda config: config.update(dropout=0))
            return {"kind": "ofa", "checkpoint": str(folder), "image_size": 32, "freeze_trunk": False}
        if name in ("opt", "t5"):
            still = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
            edit_json(
                write_blip2(folder, name) / "config.json", lambda own: own["qformer_config"].update(still)
            )
            return {"kind": "blip2", "checkpoint": str(folder)}
        square = {"image_size": 16} if name == "cached" else {}
        return {"kind": "hf", "checkpoint": str(write_vlm(folder, "smolvlm" if square else name)), **square}

    return model


@pytest.fixture(scope="module")
def pictures():
    blocks = np.random.default_rng(0).integers(256, size=(16, 2, 2, 3), dtype=np.uint8)
    return [Image.fromarray(block).resize((30, 40)) for block in blocks]


@pytest.fixture(scope="module")
def study(model, pictures, tmp_path_factory):
    """Parameters of one run over two domains, in a new folder."""
    folder, rows = tmp_path_factory.mktemp("shop"), ["image,caption,category"]
    for number, picture in enumerate(pictures):
        picture.save(folder / f"{number}.png")
        kind, colour = ("dress", "bag")[number % 2], ("red", "blue", "green")[number % 3]
        rows.append(f"{number}.png,a {colour} {kind},{kind}")
    (folder / "shop.csv").write_text("\n".join(rows))

    def study(name, device, strategy="hybrid", precision="fp32", rate=0.005, **more):
        return alcie.Parameters(
            out=tmp_path_factory.mktemp("study"),
            data={"path": folder / "shop.csv", "split_by": "image"},
            models={"model": model(name)},
            strategies=[strategy],
            training={
                "epochs": 4,
                "batch_size": 2,
                "learning_rate": rate,
                "precision": precision,
                "keep_best": False,
            },
            decoding={"max_new_tokens": 4},
            memory={"capacity": 4},
            replay={"every": 2},
            embedder={"kind": "transformers", "clip": model("kernel")["tower"]},
            metrics=["rouge_l"],
            launcher={"workers": 1, "threads": 1},
            device=device,
            **more,
        )

    return study


def trained(parameters):
    (run,) = (alcie.run(parameters) / "runs").iterdir()
    assert (read_json(run / "manifest.json")["device"] == "cpu") == (parameters.device == "cpu")
    return run


def losses(run):
    return read_csv(run / "phases.csv")["validation_loss"].tolist()


@pytest.fixture(scope="module")
def on_cpu(study):
    return cache(lambda name, strategy: losses(trained(study(name, "cpu", strategy))))


@cases("name", TRAINED)
@torch.no_grad()
def test_logits_and_captions_are_the_cpu_s(model, pictures, name):
    found, texts = [], [" ".join(["red dress"] * (1 + number % 3)) for number in range(4)]
    for device in (Device(), choose_device(DEVICE)):
        captioner = build_captioner(model_settings("model", model(name)), 0, device).eval()
        captioner.extend_vocabulary(tokens := captioner.tokenize(texts))
        with without_tf32(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            inputs = image_inputs(pictures[:4], captioner, device)
            inputs = captioner.knowing(inputs, [{"colour": "red"}, {}, {"name": "a bag"}, {}])
            searches = ({}, {"no_repeat_ngram": 2}, {"beams": 3})
            captions = [captioner.generate(inputs, Decoding(max_new_tokens=6, **own)) for own in searches]
            found.append((captioner.predict(inputs, tokens).logits.cpu(), captions))
    torch.testing.assert_close(found[1][0], found[0][0], atol=1e-3, rtol=1e-3)
    assert found[1][1] == found[0][1]


@cases("name,precision", itertools.product([*TRAINED, "kernel"], TOLERANCE))
def test_each_kind_learns_as_on_the_cpu_and_captions_afterwards(study, on_cpu, pictures, name, precision):
    run = trained(study(name, DEVICE, precision=precision))
    assert losses(run) == pytest.approx(on_cpu(name, "hybrid"), rel=TOLERANCE[precision])
    assert all(value.isfinite().all() for value in read_tensors(run / "model.safetensors").values())
    assert len(alcie.load(run, {"device": DEVICE}).caption(pictures[:2])) == 2


@cases("method,precision", itertools.product(sorted(METHODS.keys() - {"replay"}), ("fp32", "fp16")))
def test_each_method_learns_as_on_the_cpu(study, on_cpu, method, precision):
    run = trained(study("cached", DEVICE, method, precision))
    assert losses(run) == pytest.approx(on_cpu("cached", method), rel=TOLERANCE[precision])


@cases("name", ["cached", "compact", "ofa"])
def test_a_killed_run_resumes(study, on_cpu, monkeypatch, name):
    parameters, poll, calls = study(name, DEVICE, checkpoint_seconds=0), Checkpoint.poll, itertools.count(1)

    def dying(checkpoint):
        if next(calls) == 18:
            raise Killed
        poll(checkpoint)

    monkeypatch.setattr(Checkpoint, "poll", dying)
    with pytest.raises(Killed):
        alcie.run(parameters)
    assert losses(trained(parameters)) == pytest.approx(on_cpu(name, "hybrid"), rel=TOLERANCE["fp32"])


def test_no_kind_is_left_out_and_a_device_that_did_not_learn_would_fail(model, study, on_cpu):
    assert {model(name)["kind"] for name in ("cached", "opt", "ofa", "kernel")} == KINDS.keys()
    still = losses(trained(study("cached", "cpu", rate=1e-9)))
    assert still != pytest.approx(on_cpu("cached", "hybrid"), rel=max(TOLERANCE.values()))
