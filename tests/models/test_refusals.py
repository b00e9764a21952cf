"""A model that is absent, damaged, mismatched or holds code ends in one line, never in a substitute."""

import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file
from tiny_checkpoints import edit_json, edit_tensors

from alcie.base.errors import AlcieError
from alcie.config.blip2 import Blip2Settings
from alcie.config.models import Embedder
from alcie.config.ofa import OfaSettings
from alcie.models import clip, hub
from alcie.models.blip2.loading import build
from alcie.models.devices import choose_device
from alcie.models.ofa import captioner as ofa
from alcie.models.towers import small_tower

LOADERS = {
    "opt": lambda name: build(Blip2Settings(checkpoint=name)),
    "t5": lambda name: build(Blip2Settings(checkpoint=name)),
    "dinov2": lambda name: small_tower(name, (28, 28)),
    "clip": lambda name: clip.load_clip(Embedder(clip=name)),
}
KEYS = {
    "opt": "language_model.model.decoder.layers.1.fc1.weight",
    "t5": "language_projection.weight",
    "dinov2": "layernorm.weight",
    "clip": "visual.proj",
}


def refusal(kind, folder):
    with pytest.raises(AlcieError) as caught:
        LOADERS[kind](str(folder))
    assert "\n" not in str(caught.value) and str(folder) in str(caught.value)
    return str(caught.value)


@pytest.fixture(params=LOADERS)
def copy(request, tiny, tmp_path):
    """A kind of model, and the weights in a copy of its folder."""
    folder = shutil.copytree(tiny[request.param], tmp_path / "model")
    return request.param, next(folder.glob("*.safetensors"))


def as_pickle(path, **more):
    tensors = {key: value.clone() for key, value in load_file(path).items()}
    torch.save(tensors | more, path.with_name(path.name.replace("model.safetensors", "pytorch_model.bin")))
    path.unlink()


def test_a_missing_key_is_named(copy):
    kind, path = copy
    edit_tensors(path, lambda tensors: tensors.pop(KEYS[kind]))
    assert KEYS[kind] in refusal(kind, path.parent)


def test_a_foreign_key_is_named(copy):
    kind, path = copy
    edit_tensors(path, lambda tensors: tensors.update({"adapter.weight": torch.ones(2)}))
    assert "adapter.weight" in refusal(kind, path.parent)


def test_a_misshapen_key_is_named(copy):
    kind, path = copy
    edit_tensors(path, lambda tensors: tensors.update({KEYS[kind]: tensors[KEYS[kind]][:3].clone()}))
    assert KEYS[kind] in refusal(kind, path.parent)


@pytest.mark.parametrize("absent", [False, True])
def test_weights_that_are_cut_short_or_absent(copy, absent):
    kind, path = copy
    path.unlink() if absent else path.write_bytes(path.read_bytes()[:-100])
    assert "cannot be loaded" in refusal(kind, path.parent)


def test_a_pickle_of_tensors_loads_and_is_part_of_the_revision(copy, tmp_path):
    kind, path = copy
    other = shutil.copytree(path.parent, tmp_path / "other") / path.name
    stored = load_file(path)[KEYS[kind]].clone()
    as_pickle(path)
    as_pickle(other, **{KEYS[kind]: stored + 1})
    assert any(torch.equal(weight, stored) for weight in LOADERS[kind](str(path.parent)).parameters())
    assert hub.revision(str(path.parent)) != hub.revision(str(other.parent))


def test_code_in_a_pickle_is_never_run(copy, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    kind, path = copy
    as_pickle(path, extra=Touch())
    assert "never run" in refusal(kind, path.parent)
    assert not (tmp_path / "ran").exists()


def test_code_beside_a_model_is_never_run(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    folder = shutil.copytree(tiny["dinov2"], tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    custom = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    edit_json(folder / "config.json", lambda config: config.update(custom))
    assert "custom code" in refusal("dinov2", folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", ["opt", "t5"])
@pytest.mark.parametrize(("lost", "problem"), [("tokenizer*", "tokenizer"), ("*processor*", "processor")])
def test_a_checkpoint_without_its_processor(tiny, tmp_path, kind, lost, problem):
    folder = shutil.copytree(tiny[kind], tmp_path / "model", ignore=shutil.ignore_patterns(lost))
    assert problem in refusal(kind, folder).replace(str(folder), "")


def test_another_kind_of_model(tiny):
    assert "'dinov2', not BLIP-2" in refusal("opt", tiny["dinov2"])


@pytest.mark.parametrize(
    ("load", "name"),
    [
        (LOADERS["opt"], "Salesforce/blip2-opt-2.7b"),
        (LOADERS["clip"], Embedder().clip),
        (lambda name: ofa.build(OfaSettings(checkpoint=name)), "OFA-Sys/ofa-large-caption"),
        (LOADERS["dinov2"], "./no/such/folder"),
    ],
)
def test_a_model_that_cannot_be_downloaded(load, name, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(
        AlcieError, match=f"^The model '{name}' is not a folder and could not be downloaded: .+$"
    ):
        load(name)


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin", "open_clip_pytorch_model.bin"])
def test_a_download_takes_one_form_of_the_weights_and_is_completed_at_its_own_revision(
    file, tmp_path, monkeypatch
):
    folder, online = tmp_path / "snapshots" / "abc123", []

    def download(_, allow_patterns, local_files_only=False, revision=None, **__):
        if not local_files_only:
            online.append(revision)
            folder.mkdir(parents=True, exist_ok=True)
            for name in ("config.json", file, "pytorch_model.bin" if "safe" in file else file):
                if any(map(Path(name).match, allow_patterns)):
                    (folder / name).touch()
        if not folder.is_dir():
            raise FileNotFoundError("not in the cache")
        return str(folder)

    monkeypatch.setattr(hub, "snapshot_download", download)
    assert hub.locate.__wrapped__("made/up") == folder
    assert {path.name for path in folder.iterdir()} == {"config.json", file}
    online.clear()
    (folder / "config.json").unlink()  # As a download that was cut off leaves it.
    assert hub.locate.__wrapped__("made/up") == folder and set(online) == {"abc123"}
    assert {path.name for path in folder.iterdir()} == {"config.json", file}


def test_cuda_without_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").name == "cpu"
    with pytest.raises(AlcieError, match="no GPU"):
        choose_device("cuda")


def test_an_openclip_folder_cannot_ask_for_its_own_code(tiny, tmp_path):
    folder = shutil.copytree(tiny["clip"], tmp_path / "clip")
    asking = {"tokenizer_kwargs": {"trust_remote_code": True}}
    edit_json(folder / "open_clip_config.json", lambda config: config["model_cfg"]["text_cfg"].update(asking))
    with pytest.raises(AlcieError, match="asks to run its own code"):
        clip.load_clip(Embedder(clip=str(folder)))
