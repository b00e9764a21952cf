"""Checkpoints load exactly, or are refused with the cause."""

import argparse
import json
import os
import shutil

import pytest
import torch
from safetensors.torch import save_file

from alcie.base.errors import AlcieError
from alcie.config.ofa import OfaSettings
from alcie.models.ofa.captioner import build


@pytest.fixture
def folder(ofa_folder, tmp_path):
    return shutil.copytree(ofa_folder, tmp_path / "ofa")


@pytest.fixture
def state(ofa_folder):
    return torch.load(ofa_folder / "pytorch_model.bin")


def load(folder, stored=None, **settings):
    if stored is not None:
        torch.save(stored, folder / "pytorch_model.bin")
    return build(OfaSettings(checkpoint=str(folder), **settings))


def assert_holds(captioner, state):
    for key, tensor in captioner.network.state_dict().items():
        assert torch.equal(tensor, state[key]), key


@pytest.mark.parametrize(
    ("key", "tensor", "problem"),
    [
        ("decoder.layers.1.cross_attn.c_attn", None, "missing"),
        ("encoder.embed_tokens.weight", None, "missing"),
        ("encoder.embed_images.bn1.running_var", None, "missing"),
        ("decoder.adapter.weight", torch.ones(1), "unexpected"),
        ("decoder.image_pos_ln.gain", torch.ones(1), "unexpected"),
        ("encoder.image_proj.bias", torch.ones(5), "wrong shape"),
    ],
)
def test_a_wrong_key_is_refused_by_name(folder, state, key, tensor, problem):
    changed = {name: value for name, value in (state | {key: tensor}).items() if value is not None}
    with pytest.raises(AlcieError, match=f"{problem}: {key}"):
        load(folder, changed)


def test_an_untied_projection_is_refused(folder, state):
    key = "decoder.output_projection.weight"
    with pytest.raises(AlcieError, match=f"{key} differs"):
        load(folder, state | {key: state[key] + 1})


def test_fairseq_names(folder, state):
    def rename(key):
        own = "attn_ln" if key.startswith("encoder") else "self_attn_ln"
        return (
            key.replace("self_attn_mid_layer_norm", own)
            .replace("cross_attn_mid_layer_norm", "cross_attn_ln")
            .replace("cross_attn_layer_norm", "encoder_attn_layer_norm")
            .replace("cross_attn.", "encoder_attn.")
            .replace("ffn_layer_norm", "ffn_layernorm")
        )

    model = {rename(key): tensor for key, tensor in state.items()}
    model |= {"encoder.version": torch.ones(1), "decoder.version": torch.ones(1)}
    assert_holds(load(folder, {"model": model, "args": argparse.Namespace(arch="ofa_tiny")}), state)


def test_half_precision_safetensors_load_as_float32(folder, state):
    halved = {key: value.half() if value.is_floating_point() else value for key, value in state.items()}
    (folder / "pytorch_model.bin").unlink()
    save_file(halved, folder / "model.safetensors")
    captioner = load(folder)
    assert_holds(captioner, halved)
    assert {weight.dtype for weight in captioner.parameters()} == {torch.float32}


def test_code_in_a_pickle_is_not_run(folder, state, tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(AlcieError, match="holds code"):
        load(folder, state | {"extra": Code()})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("model_type", "bart"),
        ("scale_embedding", True),
        ("normformer", False),
        ("activation_function", "relu"),
        ("encoder_drop_path_rate", 0.1),
        ("resnet_type", "vit"),
        ("d_model", 30),
    ],
)
def test_an_unsupported_config_is_refused(folder, field, value):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {field: value}))
    with pytest.raises(AlcieError, match=f"not supported: {field}"):
        load(folder)


@pytest.mark.parametrize("file", ["config.json", "vocab.json", "merges.txt", "pytorch_model.bin"])
@pytest.mark.parametrize("absent", [True, False])
def test_an_absent_or_damaged_file_is_named(folder, file, absent):
    (folder / file).unlink()
    if not absent:
        (folder / file).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    with pytest.raises(AlcieError, match=file) as refusal:
        load(folder)
    assert "\n" not in str(refusal.value)


def test_too_large_an_image_is_refused(ofa_folder):
    with pytest.raises(AlcieError, match="image_size is 128.*at most 112"):
        load(ofa_folder, image_size=128)
