"""`run.evaluate` scores the weights as they stand, and a finished run holds no model."""

import gc
import weakref

import pandas as pd
import pytest
import torch
from tiny_checkpoints import write_blip2, write_dinov2
from tiny_ofa import write_ofa
from tiny_vlms import write_siglip, write_vlm
from torch.nn.modules.module import register_module_parameter_registration_hook

import alcie

pytestmark = pytest.mark.slow
KINDS = {
    "blip2": lambda folder: {"checkpoint": str(write_blip2(folder, "opt"))},
    "ofa": lambda folder: {"checkpoint": str(write_ofa(folder)), "image_size": 32},
    "hf": lambda folder: {"checkpoint": str(write_vlm(folder, "smolvlm")), "image_size": 16},
}


def study(kind, root, **more):
    tower = str(write_dinov2(root / "tower"))
    values = {
        "out": root / "out",
        "data": {"drawn_products": 6, "drawn_views": 1, "order": ["accessories", "shoes"]},
        "models": {kind: KINDS[kind](root / kind)},
        "strategies": ["none"],
        "training": {"epochs": 2, "batch_size": 2, "learning_rate": 0.05, "keep_best": False},
        "decoding": {"max_new_tokens": 4},
        "evaluation": {"validation": False},
        "embedder": {"kind": "small", "vision": tower, "text": tower, "image_size": [28, 28]},
        "metrics": ["rouge_l"],
        "launcher": {"workers": 1, "threads": 1},
    }
    return alcie.Parameters(**values | more)


@pytest.fixture(scope="module")
def parameters(tmp_path_factory):
    return study("blip2", tmp_path_factory.mktemp("steps"))


def code(candidates, references):
    return [sum(map(ord, text)) for text in candidates]


def as_it_stands(run, split="test"):
    written = run.generate(run.samples.inputs(run.dataset.rows("accessories", split)))
    return pd.Series(code([text for text, _ in written], None)).mean()


def step(run, batch):
    run.backward(run.loss(batch))
    run.step()


def test_a_learning_curve_on_one_domain_follows_the_weights(parameters):
    run, curve, expected = alcie.start(parameters), [], []
    for _ in range(3):
        for batch in run.batches("accessories"):
            step(run, batch)
        curve += run.evaluate([code])["code"].tolist()
        expected.append(as_it_stands(run))
    assert curve == pytest.approx(expected) and len(set(expected)) > 1
    assert run.captions["id"].is_unique
    assert run.evaluate([code], "validation")["code"].tolist() == [as_it_stands(run, "validation")]


def test_evaluating_between_batches_follows_the_weights_and_leaves_training_alone(parameters):
    plain, watched, curve, expected = alcie.start(parameters), alcie.start(parameters), [], []
    for batch in plain.batches("accessories"):
        expected.append(as_it_stands(plain))
        plain.captioner.train()
        step(plain, batch)
    for batch in watched.batches("accessories"):
        curve += watched.evaluate([code])["code"].tolist()
        step(watched, batch)
    assert curve == pytest.approx(expected) and len(set(expected)) > 1
    torch.testing.assert_close(watched.weights, plain.weights, rtol=0, atol=0)
    assert len(watched.log.ids) == len(plain.log.ids)


@pytest.mark.parametrize("kind", KINDS)
def test_no_weight_outlives_its_run_even_without_the_garbage_collector(kind, tmp_path):
    embedder = {"kind": "transformers", "clip": str(write_siglip(tmp_path / "siglip"))}
    parameters, made = study(kind, tmp_path, strategies=["diversity", "ewc"], embedder=embedder), []
    alcie.run(parameters, strategies=["ewc"])  # A library's first import keeps the frames that asked for it.
    gc.disable()
    try:
        with register_module_parameter_registration_hook(lambda *given: made.append(weakref.ref(given[2]))):
            alcie.run(parameters, redo=True)
        alive = [weight for own in made if (weight := own()) is not None and not weight.is_meta]
    finally:
        gc.enable()
    assert made and len(alive) == 0
