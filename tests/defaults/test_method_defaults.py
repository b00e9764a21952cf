"""Merging takes the largest change of the weights that the model applies, and EWC has the strength that was chosen."""

import copy
import runpy

import pytest
import torch
from PIL import Image
from tiny_checkpoints import write_dinov2
from tiny_ofa import write_ofa
from tiny_vlms import write_vlm
from typer.testing import CliRunner

import alcie
from alcie.cli import app

pytestmark = pytest.mark.slow


def study(root, model, *strategies):
    tower = str(write_dinov2(root / "tower"))
    return alcie.Parameters(
        out=root / "out",
        data={"drawn_products": 6, "drawn_views": 1, "order": ["accessories", "shoes"]},
        models={"own": model},
        strategies=strategies,
        training={"epochs": 1, "batch_size": 4, "learning_rate": 0.05, "warmup": 0},
        decoding={"max_new_tokens": 4},
        evaluation={"validation": False},
        embedder={"kind": "small", "vision": tower, "text": tower, "image_size": [28, 28]},
        metrics=["rouge_l"],
        launcher={"workers": 1, "threads": 1},
    )


def teach(run, domain):
    run.method.before_domain(run, domain)
    for batch in run.batches(domain):
        run.backward(run.loss(batch))
        run.step()
    run.method.after_domain(run, domain, run.log)
    return run


@torch.no_grad()
def changes(run):
    """What the adapters add to their layers' weights, as peft computes it."""
    layers = [layer for layer in run.captioner.modules() if hasattr(layer, "lora_A")]
    return torch.cat([layer.get_delta_weight("default").flatten() for layer in layers])


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    root = tmp_path_factory.mktemp("adapted")
    model = {"kind": "hf", "checkpoint": str(write_vlm(root / "vlm", "smolvlm")), "image_size": 16}
    return study(root, model | {"lora": {"rank": 2}}, "none", "merge")


def test_merging_adapters_takes_the_largest_change_of_their_product(adapted):
    plain, merged = (alcie.start(adapted, strategy=name) for name in ("none", "merge"))
    first, second = (changes(teach(plain, domain)) for domain in plain.domains)
    for domain in merged.domains:
        teach(merged, domain)
    assert 0 < (first.abs() > second.abs()).float().mean() < 1
    torch.testing.assert_close(changes(merged), 0.5 * first.where(first.abs() > second.abs(), second))


def test_a_merged_run_captions_and_is_exported_with_the_same_weights(adapted, tmp_path):
    run = alcie.run(adapted, strategies=["merge"]) / "runs/own-merge-42"
    assert CliRunner().invoke(app, ["export", str(run), "--out", str(tmp_path / "export")]).exit_code == 0
    script, merged = (
        runpy.run_path(str(tmp_path / "export/caption.py")),
        alcie.start(adapted, strategy="merge"),
    )
    for domain in merged.domains:
        teach(merged, domain)
    expected, merged.captioner = changes(merged), script["model"]
    torch.testing.assert_close(changes(merged), expected)
    Image.new("RGB", (20, 20), "red").save(photo := tmp_path / "red.png")
    assert alcie.caption(run, [photo]) == [script["caption"](photo)]


def test_a_merged_model_has_its_own_batchnorm_statistics_and_tuning_goes_on_from_the_tuned(tmp_path):
    model = {"kind": "ofa", "checkpoint": str(write_ofa(tmp_path / "ofa")), "image_size": 32}
    parameters = study(tmp_path, model | {"freeze_trunk": False}, "none", "merge")
    plain, merged = (
        teach(alcie.start(parameters, strategy=name), "accessories") for name in ("none", "merge")
    )
    trunk, pixels = merged.captioner.network.encoder.embed_images, []
    with trunk.register_forward_pre_hook(lambda _, given: pixels.append(given[0])):
        merged.validation_loss(merged.dataset.rows("accessories", "train"))
    torch.optim.swa_utils.update_bn(pixels, expected := copy.deepcopy(trunk))
    torch.testing.assert_close(trunk.state_dict(), expected.state_dict(), atol=1e-4, rtol=1e-3)
    merged.method.before_domain(merged, "shoes")
    torch.testing.assert_close(merged.captioner.state_dict(), plain.captioner.state_dict(), atol=0, rtol=0)


def test_ewc_has_the_strength_that_validation_chose(adapted):
    (chosen,) = (
        one for one in alcie.load_parameters("methods", {"data.path": "."}).strategies if one.label == "ewc"
    )
    run = alcie.start(alcie.load_parameters(adapted, {"strategies": ["ewc"]}))
    assert run.method.strength == chosen.arguments["strength"]
