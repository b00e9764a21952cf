"""Every kind of model and every method on a GPU against the CPU, on tiny checkpoints that need no download.

    ALCIE_CHECK=cuda pytest tests/test_gpu.py

Without the variable, a machine that has no GPU takes a few of the cases on the CPU twice, which keeps this file
working. ALCIE_CHECK=cpu takes them all so.
"""

import itertools
import os
from functools import cache, lru_cache

import numpy as np
import pytest
import torch
from PIL import Image
from tiny_checkpoints import edit_json, edit_tensors, write_blip2, write_dinov2, write_t5
from tiny_ofa import write_ofa
from tiny_vlms import ARCHITECTURES, write_siglip, write_vlm

import alcie
from alcie.base.files import read_csv, read_json
from alcie.config.kinds import KINDS, model_settings
from alcie.config.models import Decoding
from alcie.methods import METHODS
from alcie.models.devices import Device, choose_device, without_tf32
from alcie.models.encoding import image_inputs
from alcie.training.checkpoints import Checkpoint
from alcie.training.model import build_captioner
from alcie.training.optimiser import Optimiser

pytestmark = pytest.mark.slow
ASKED = os.environ.get("ALCIE_CHECK") or ("cuda" if torch.cuda.is_available() else None)
DEVICE = ASKED or "cpu"
TRAINED = ["cached", "opt", "t5", "compact", "ofa", *ARCHITECTURES]
TOLERANCE = {"fp32": 0.1, "fp16": 0.1, "bf16": 0.3}
"""Of a gradient or a loss, against float32 on the CPU. On a GPU fp32 is TF32, which has the digits of fp16."""


def cases(names, every):
    return pytest.mark.parametrize(names, list(every) if ASKED else list(every)[:1], ids=str)


def calmed(folder):
    """T5 does not scale its attention, so with random weights the least rounding would send training elsewhere."""

    def soften(tensors):
        for name in filter(lambda name: name.endswith(".q.weight"), tensors):
            tensors[name] /= 10

    edit_tensors(folder / "model.safetensors", soften)
    return folder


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
            parts = {"vision": str(write_dinov2(folder)), "language": str(calmed(write_t5(root / "flan")))}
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
        if (language := name.removeprefix("blip2_")) in ("opt", "t5"):
            still = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
            calmed(write_blip2(folder, language))
            edit_json(folder / "config.json", lambda own: own["qformer_config"].update(still))
            return {"kind": "blip2" if name == language else "hf", "checkpoint": str(folder)}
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

    def study(name, device, strategy="random", precision="fp32", **more):
        return alcie.Parameters(
            out=tmp_path_factory.mktemp("study"),
            data={"path": folder / "shop.csv", "split_by": "image"},
            models={"model": model(name)},
            strategies=[strategy],
            training={
                "epochs": 3,
                "batch_size": 2,
                "learning_rate": 0.002,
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


def followed(parameters, guide=None):
    """A run's folder, and each step's gradient and the weights after it.

    Training amplifies rounding, so a run with a `guide` takes that run's weights after each step of its own.
    """
    steps, step = [], Optimiser.step

    def stepping(optimiser, number, before):
        weights = optimiser._weights
        gradients = [] if weights else [torch.ones(1)]  # A fitted captioner has only its losses to compare.

        def looking():
            before()
            gradients.extend(own.grad.flatten().cpu().clone() for own in weights if own.grad is not None)

        done = step(optimiser, number, looking)
        assert all(own.isfinite().all() for own in weights)
        for own, theirs in zip(weights, guide[len(steps)][1] if guide else (), strict=bool(guide)):
            own.data.copy_(theirs)
        steps.append((torch.cat(gradients), [own.detach().clone() for own in weights if not guide]))
        return done

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Optimiser, "step", stepping)
        return trained(parameters), steps


@pytest.fixture(scope="module")
def compare(study):
    """Train on the device in step with the CPU. Returns the run's folder."""
    on_cpu = lru_cache(1)(lambda name, strategy: followed(study(name, "cpu", strategy)))

    def compare(name, strategy, precision, against=None):
        theirs, guide = on_cpu(name, against or strategy)
        ours, steps = followed(study(name, DEVICE, strategy, precision), guide)
        errors = torch.stack([(a - b).norm() / b.norm() for (a, _), (b, _) in zip(steps, guide, strict=True)])
        finite = errors[errors.isfinite()]  # fp16 overflows until it has found its loss scale.
        assert len(finite) >= len(errors) / (3 if precision == "fp16" else 1)
        # Where two samples nearly tie, rounding may choose the other one for a step.
        assert finite.quantile(0.75) < TOLERANCE[precision], f"The gradients differ: {errors}"
        assert losses(ours) == pytest.approx(losses(theirs), rel=TOLERANCE[precision])
        return ours

    return compare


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
def test_each_kind_learns_as_on_the_cpu_and_captions_afterwards(compare, pictures, name, precision):
    run = compare(name, "random", precision)
    assert len(alcie.load(run, {"device": DEVICE}).caption(pictures[:2])) == 2


@cases(
    "method,precision", itertools.product([*sorted(METHODS.keys() - {"replay"}), "hybrid"], ("fp32", "fp16"))
)
def test_each_method_learns_as_on_the_cpu(compare, method, precision):
    compare("cached", method, precision)


def test_a_run_that_is_killed_and_resumed_ends_as_on_the_cpu(study, monkeypatch):
    parameters, poll, calls = (
        study("cached", DEVICE, checkpoint_seconds=0),
        Checkpoint.poll,
        itertools.count(1),
    )
    expected = losses(trained(study("cached", "cpu")))

    def dying(checkpoint):
        if next(calls) == 12:
            raise Killed
        poll(checkpoint)

    monkeypatch.setattr(Checkpoint, "poll", dying)
    with pytest.raises(Killed):
        alcie.run(parameters)
    assert losses(trained(parameters)) == pytest.approx(expected, rel=TOLERANCE["fp32"])


def test_no_kind_is_left_out_and_a_device_that_lost_the_replay_would_fail(model, compare):
    assert {model(name)["kind"] for name in ("cached", "opt", "ofa", "kernel")} == KINDS.keys()
    with pytest.raises(AssertionError, match="The gradients differ"):
        compare("cached", "none", "bf16", against="random")
