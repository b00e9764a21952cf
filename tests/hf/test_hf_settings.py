import shutil

import pytest
import torch
from PIL import Image
from tiny_checkpoints import edit_json, edit_tensors, write_t5
from tiny_vlms import ARCHITECTURES

from alcie.base.errors import AlcieError
from alcie.config.hf import HfSettings
from alcie.config.kinds import model_settings
from alcie.config.models import Decoding
from alcie.models import kinds
from alcie.models.devices import Device
from alcie.models.encoding import open_inputs
from alcie.models.hf.captioner import tower_of
from alcie.models.hf.export import save
from alcie.models.losses import token_losses
from alcie.models.weights import trained_weights

pytestmark = pytest.mark.slow


def loss(captioner, photos):
    with torch.no_grad():
        inputs = captioner.preprocess(photos[:2])
        inputs = inputs if captioner.feature_key is None else captioner.encode(inputs)
    return token_losses(captioner.predict(inputs, captioner.tokenize(["a red dress", "shoes"]))).mean()


def test_lora_trains_its_targets_alone_and_never_the_tower(build):
    default = trained_weights(build("smolvlm"))
    assert all("lora_" in name and "vision_model" not in name and "lm_head" not in name for name in default)
    assert len(default) == 2 * (1 + 2 * 7)  # The connector, and seven layers in each of two blocks.
    chosen = trained_weights(build("smolvlm", lora={"rank": 3, "targets": ["q_proj"]}))
    assert len(chosen) == 4 and all("text_model" in name and 3 in each.shape for name, each in chosen.items())


@pytest.mark.parametrize("freeze", [False, True])
def test_without_lora_every_weight_gets_a_gradient(build, photos, freeze):
    captioner = build("smolvlm", lora=None, image_size=16, freeze_tower=freeze).train()
    loss(captioner, photos).backward()
    untouched = {weight for weight in captioner.parameters() if weight.grad is None}
    assert untouched == (set(tower_of(captioner.model).parameters()) if freeze else set())
    assert (captioner.feature_key is not None) == freeze


@pytest.mark.parametrize("name", ["llava", "qwen", "blip2_t5"])
def test_frozen_weights_in_bf16_give_nearly_the_same_loss(build, photos, name):
    full, half = build(name), build(name, frozen_precision="bf16")
    assert next(tower_of(half.model).parameters()).dtype == torch.bfloat16
    (lower := loss(half.train(), photos)).backward()
    assert {weight.grad.dtype for weight in half.parameters() if weight.requires_grad} == {torch.float32}
    assert lower.item() == pytest.approx(loss(full, photos).item(), rel=0.05)


def test_whatever_changes_the_features_changes_their_key(build):
    changes = [{}, {"image_size": 8}, {"frozen_precision": "bf16"}, {"processor": {"image_mean": [0, 0, 0]}}]
    keys = [build("smolvlm", **{"image_size": 16} | change).feature_key for change in changes]
    assert len(set(keys)) == len(changes)
    assert build("smolvlm", image_size=16, prompt="Name it.", lora={"rank": 2}).feature_key == keys[0]


def test_the_processors_settings_reach_qwen(build, photos):
    small = build("qwen", processor={"size": {"shortest_edge": 64, "longest_edge": 64}})
    assert small.preprocess(photos[2:3])["image_grid_thw"].tolist() == [[1, 2, 2]]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("smolvlm", {"image_size": 12}, "multiple of 8, up to 16"),
        ("llava", {"image_size": 16}, "image_size is for SmolVLM"),
        ("llava", {"processor": {"sise": 3}}, "has no 'sise'. It has .*size"),
        ("llava", {"lora": {"targets": ["query"]}}, "'query'. There are .*q_proj"),
        ("llava", {"prompt": "<image> Say"}, "must not hold <image>"),
    ],
)
def test_settings_that_cannot_work_are_refused(build, name, settings, message):
    with pytest.raises(AlcieError, match=message):
        build(name, **settings)


def test_full_training_in_bf16_is_refused():
    with pytest.raises(AlcieError, match="needs lora"):
        model_settings("mine", {"kind": "hf", "lora": None, "frozen_precision": "bf16"})


def test_a_foreign_or_incomplete_checkpoint_is_refused(checkpoint, tmp_path):
    with pytest.raises(AlcieError, match="cannot caption"):
        kinds.build(HfSettings(checkpoint=str(write_t5(tmp_path / "t5"))))
    folder = shutil.copytree(checkpoint("smolvlm"), tmp_path / "cut")
    edit_tensors(folder / "model.safetensors", lambda tensors: tensors.pop("lm_head.weight"))
    with pytest.raises(AlcieError, match="missing: lm_head.weight"):
        kinds.build(HfSettings(checkpoint=str(folder)))


def test_an_exported_adapter_and_florence_are_refused_by_name(build, checkpoint, tmp_path):
    save(build("smolvlm"), Decoding(max_new_tokens=1), tmp_path)
    with pytest.raises(AlcieError, match="is a LoRA adapter.*alcie learn"):
        kinds.build(HfSettings(checkpoint=str(tmp_path)))
    folder = shutil.copytree(checkpoint("llava"), tmp_path / "florence")
    edit_json(folder / "config.json", lambda config: config.update(model_type="florence2"))
    with pytest.raises(AlcieError, match="is a Florence-2"):
        kinds.build(HfSettings(checkpoint=str(folder)))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_image_of_any_shape_is_captioned(build, name):
    captioner = build(name)
    images = [Image.new("RGB", size, "red") for size in ((900, 4), (1, 3000), (1, 1))]
    inputs = open_inputs(images, captioner, Device())
    assert len(captioner.generate(inputs, Decoding(max_new_tokens=1))) == 3


def test_an_older_blip2_never_ignores_the_image(checkpoint, tmp_path, photos):
    folder = shutil.copytree(checkpoint("blip2_opt"), tmp_path / "old")
    edit_json(folder / "processor_config.json", lambda config: config.pop("num_query_tokens"))
    captioner = kinds.build(HfSettings(checkpoint=str(folder)))
    assert loss(captioner, photos) != loss(captioner, photos[2:])
    edit_json(folder / "config.json", lambda config: config.pop("image_token_index"))
    with pytest.raises(AlcieError, match="no image token"):
        kinds.build(HfSettings(checkpoint=str(folder)))


OWN_CODE = """
from pathlib import Path
from transformers import LlavaConfig, LlavaForConditionalGeneration
Path({mark!r}).touch()
class OwnConfig(LlavaConfig):
    model_type = "own"
class Own(LlavaForConditionalGeneration):
    config_class = OwnConfig
"""


def test_a_checkpoints_code_runs_only_when_asked_for(checkpoint, tmp_path, photos, monkeypatch):
    from transformers import AutoModelForImageTextToText, dynamic_module_utils

    monkeypatch.setattr(dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, mark = shutil.copytree(checkpoint("llava"), tmp_path / "own"), tmp_path / "ran"
    AutoModelForImageTextToText.from_pretrained(folder).save_pretrained(folder, save_original_format=False)
    (folder / "own.py").write_text(OWN_CODE.format(mark=str(mark)))
    names = {"AutoConfig": "own.OwnConfig", "AutoModelForImageTextToText": "own.Own"}
    edit_json(folder / "config.json", lambda config: config.update(model_type="own", auto_map=names))
    with pytest.raises(AlcieError, match="trust_remote_code: true"):
        kinds.build(HfSettings(checkpoint=str(folder)))
    assert not mark.exists()
    assert loss(kinds.build(HfSettings(checkpoint=str(folder), trust_remote_code=True)), photos).isfinite()
    assert mark.exists()
