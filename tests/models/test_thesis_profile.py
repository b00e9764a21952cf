"""parameters/thesis.yaml: that it is Table 4.1, and that it runs."""

import json
import re
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import alcie
from alcie.base.files import read_csv
from alcie.config.loading import parse_assignments
from alcie.config.runs import run_settings
from alcie.models.devices import Device
from alcie.models.weights import read_tensors, trained_weights
from alcie.training.model import build_captioner

pytestmark = pytest.mark.slow

TABLE_4_1 = {
    "training.learning_rate": (5e-5, 5e-5),
    "training.batch_size": (32, 64),
    "training.betas": ([0.9, 0.98], [0.9, 0.98]),
    "training.weight_decay": (0.1, 0.0),
    "training.schedule": ("cosine_with_restarts", "constant"),
    "training.warmup": (500, 500),
    "training.epochs": (20, 20),
    "model.max_tokens": (128, 512),
    "training.accumulation": (2, 1),
    "training.precision": ("fp16", "fp16"),
    "memory.capacity": (10_000, 10_000),
    "replay.every": (200, 200),
}


def test_every_row_of_table_4_1():
    planned = run_settings(alcie.load_parameters("thesis"))
    runs = [
        settings.parameters() for settings in planned if (settings.strategy, settings.seed) == ("hybrid", 42)
    ]
    found = {row: tuple(run[row.split(".")[0]][row.split(".")[1]] for run in runs) for row in TABLE_4_1}
    assert found == TABLE_4_1 and len(planned) == 2 * 6 * 3


def test_the_manuals_overrides_parse_and_change_something():
    manual = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
    assignments = re.findall(r"`([\w.]+=[^`]+)`", manual.partition("| The code | Values |")[2])
    thesis = alcie.load_parameters("thesis")
    assert len(assignments) > 5
    for assignment in assignments:
        assert alcie.load_parameters("thesis", parse_assignments(shlex.split(assignment))) != thesis


@pytest.fixture(scope="module")
def facad(tmp_path_factory):
    """Made-up products in the layout of FACAD's metadata."""
    folder, items = tmp_path_factory.mktemp("facad"), []
    for category in ("bag", "jeans", "dress", "coat", "boot", "tee"):
        for colour in ("red", "blue", "green", "black", "white", "pink"):
            (images := folder / str(len(items)) / colour).mkdir(parents=True)
            pixels = np.random.default_rng(len(items)).integers(256, size=(3, 3, 3), dtype=np.uint8)
            Image.fromarray(pixels).resize((24, 32)).save(images / "0.jpeg")
            item = {"id": len(items), "category": category, "description": f"a {colour} {category}"}
            items.append(item | {"images": [{"color": colour, "0": "link"}]})
    (folder / "meta_all_129927.json").write_text(json.dumps(items))
    return folder


@pytest.mark.parametrize(("model", "kind"), [("blip2", "opt"), ("ofa", "ofa")])
def test_it_runs_with_tiny_checkpoints_sizes_and_data(tiny, facad, tmp_path, monkeypatch, model, kind):
    # From its usual start, the loss scale would take more steps to settle than this run has.
    monkeypatch.setattr(torch.amp, "GradScaler", partial(torch.amp.GradScaler, init_scale=4))
    checkpoints = {
        "models": {model: dict(alcie.load_parameters("thesis").models.chosen()[model])},
        f"models.{model}.checkpoint": str(tiny[kind]),
        "embedder.clip": str(tiny["clip"]),
        "bertscore.model": "distilbert/distilbert-base-uncased",
    }
    sizes = {
        f"models.{model}.training.batch_size": 2,
        "training.epochs": 1,
        "decoding.max_new_tokens": 6,
        "replay.every": 4,
    } | ({"models.ofa.image_size": 32} if model == "ofa" else {})
    data = {"data.path": facad, "data.order": ["accessories", "bottoms"], "out": tmp_path}
    parameters = alcie.load_parameters("thesis", checkpoints | sizes | data)
    run = alcie.run(parameters, strategies=["hybrid"], seeds=[42]) / "runs" / f"{model}-hybrid-42"

    phases = read_csv(run / "phases.csv")
    assert list(phases["samples"]) == [4, 4] and list(phases["replayed"]) == [0, 1]
    assert list(phases["steps"]) == [1 if model == "blip2" else 2] * 2
    scores = read_csv(tmp_path / "scores.csv").query("split == 'test'")
    assert scores.groupby("metric")["score"].size().to_dict() == dict.fromkeys(parameters.metrics, 3)

    fresh = trained_weights(build_captioner(parameters.models.chosen()[model], 42, Device()))
    trained = read_tensors(run / "model.safetensors")
    assert all(value.isfinite().all() for value in trained.values())
    first = "bridge.projection.weight" if model == "blip2" else "network.encoder.embed_images.conv1.weight"
    assert trained[first].dtype == torch.float32 and not torch.equal(trained[first], fresh[first])
