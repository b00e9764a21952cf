"""The kind `hf` through whole runs: strategies, resuming, `learn`, `caption`, general ability and export."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from unittest.mock import Mock

import drawing
import pandas as pd
import pytest
import torch
import yaml
from tiny_checkpoints import write_t5
from tiny_vlms import ARCHITECTURES, write_siglip

import alcie
from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, read_json
from alcie.catalogue.exporting import export
from alcie.config.models import Decoding
from alcie.data.drawn import draw, drawn_rows
from alcie.models import kinds
from alcie.models.hf import facts
from alcie.models.hf.export import save
from alcie.models.losses import token_losses
from alcie.training.checkpoints import Checkpoint
from alcie.training.general import draw_scene

pytestmark = pytest.mark.slow
GENERAL = {"count": 2, "max_tokens": 4}


@pytest.fixture(scope="module")
def study(checkpoint, tmp_path_factory):
    """Parameters, by their folder and overrides: one cached model and one that is not, both of one kind."""
    root = tmp_path_factory.mktemp("hf")
    small = {"kind": "hf", "prompt": "a", "general": GENERAL}
    values = {
        "data": {"drawn_products": 8, "drawn_views": 1, "order": ["accessories", "shoes"]},
        "models": {
            "smol": small | {"checkpoint": checkpoint("smolvlm"), "image_size": 16},
            "qwen": small | {"checkpoint": checkpoint("qwen")},
        },
        "strategies": ["none", "hybrid"],
        "training": {"epochs": 2, "batch_size": 3, "learning_rate": 0.01},
        "decoding": {"cut_loops": True, "max_new_tokens": 10},
        "evaluation": {"untrained": True},
        "replay": {"every": 3},
        "embedder": {"kind": "transformers", "clip": str(write_siglip(root / "siglip"))},
        "metrics": ["rouge_l", "cider"],
        "launcher": {"workers": 1, "threads": 1},
    }
    (root / "study.yaml").write_text(yaml.safe_dump(values))
    return lambda out, **changes: alcie.load_parameters(root / "study.yaml", {"out": root / out} | changes)


@pytest.fixture(scope="module")
def out(study):
    alcie.run(parameters := study("whole"))
    return parameters.out


@pytest.fixture(scope="module")
def files(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number, photo in enumerate(photos):
        photo.save(folder / f"{number}.png")
    return sorted(map(str, folder.iterdir()))


def catalogue(folder, caption):
    """Ten drawn tops, with `caption` and their number."""
    folder.mkdir()
    rows = drawn_rows(10, 1).query("category == 'tops'")
    for number, image in enumerate(rows["image"]):
        draw(image.removeprefix("drawn:")).save(folder / f"{number}.png")
    table = [(f"{number}.png", f"{caption} {'a ' * number}bag", "tops") for number in range(10)]
    pd.DataFrame(table, columns=["image", "caption", "category"]).to_csv(folder / "tops.csv", index=False)
    return folder / "tops.csv"


@pytest.mark.parametrize("model", ["smol", "qwen"])
def test_a_run_that_is_stopped_ends_as_one_that_is_not(study, out, model, monkeypatch):
    parameters, poll = study(f"stopped-{model}", checkpoint_seconds=0), Checkpoint.poll

    def stop(checkpoint):
        poll(checkpoint)
        if (checkpoint.state.phase, checkpoint.state.step) == (1, 1):
            raise RuntimeError("stopped")

    with monkeypatch.context() as patch, pytest.raises(AlcieError, match="stopped"):
        patch.setattr(Checkpoint, "poll", stop)
        alcie.run(parameters, models=[model], strategies=["hybrid"])
    alcie.run(parameters, models=[model], strategies=["hybrid"])
    ours, whole = (folder / "runs" / f"{model}-hybrid-42" for folder in (parameters.out, out))
    assert read_csv(whole / "phases.csv")["replayed"].iloc[-1] > 0
    for name in ("model.safetensors", "captions.csv", "general.csv", "general.json"):
        assert (ours / name).read_bytes() == (whole / name).read_bytes()


@torch.no_grad()
def test_general_ability_is_the_loss_on_the_untrained_models_words(study, out):
    folder, settings = out / "runs/smol-none-42", study("whole").models.chosen()["smol"]
    fresh = kinds.build(settings.model_copy(update={"prompt": settings.general.prompt})).eval()
    features = fresh.encode(fresh.preprocess([draw_scene(0), draw_scene(1)]))
    said = fresh.generate(features, Decoding(max_new_tokens=4))
    assert [each["text"] for each in read_json(folder / "general.json")["descriptions"]] == [
        one.text for one in said
    ]
    tokens = [
        ids[: len(ids) - one.truncated]
        for ids, one in zip(fresh.tokenize([s.text for s in said]), said, strict=True)
    ]
    losses = read_csv(folder / "general.csv").set_index("after_domain")["loss"]
    assert losses.index.tolist() == ["(untrained)", "accessories", "shoes"] and losses.is_unique
    assert losses.iloc[0] == pytest.approx(
        token_losses(fresh.predict(features, tokens)).mean().item(), abs=1e-4
    )


def test_a_folder_of_images_is_checked_first_and_may_be_gone_later(study, tmp_path, photos, caplog):
    images = tmp_path / "others"
    parameters = study("own", **{"models.qwen": None, "models.smol.general.images": str(images)})
    with pytest.raises(AlcieError, match="not a folder with images"):
        alcie.run(parameters, strategies=["none"])
    images.mkdir()
    photos[0].save(images / "ONE.PNG")
    alcie.run(parameters, strategies=["none"])
    run, tops = parameters.out / "runs/smol-none-42", catalogue(tmp_path / "tops", "a")
    assert [each["image"] for each in read_json(run / "general.json")["descriptions"]] == ["ONE.PNG"]
    alcie.learn(run, tops, "tops", tmp_path / "with")
    (images / "ONE.PNG").unlink()
    alcie.learn(run, tops, "tops", tmp_path / "without")
    assert [len(read_csv(tmp_path / name / "general.csv")) for name in ("with", "without")] == [4, 3]
    assert "so it is not measured" in caplog.text


def test_the_report_shows_the_untrained_model_retrieval_and_general_ability(out):
    results = alcie.load_results(out)
    drawn = drawing.draw(out, "13")
    assert [each.kind for each in drawn.values()] == ["table", "table", "figure"]
    means, gains = (
        drawn[name].data.set_index(["model", "strategy", "metric"])
        for name in ("pretrained_scores", "pretrained_retrieval")
    )
    scores = results.scores.query("split == 'test' and model == 'smol' and metric == 'rouge_l'")
    untrained = scores.loc[scores["after_domain"] == "(untrained)", "score"].mean()
    assert means.loc[("smol", "none", "rouge_l"), "Untrained"] == pytest.approx(untrained, abs=1e-4)
    nearest = gains.loc[gains["control"] == "nearest_neighbour", "difference"]
    assert ((means["Just learned"] - means["Nearest neighbour"] - nearest).abs() < 1e-4).all()


def test_every_method_teaches_it_and_experts_are_exported_one_by_one(study, tmp_path):
    methods = ["ewc", "lwf", "derpp", "agem", "mir", "merge", "experts"]
    quick = {
        "models.qwen": None,
        "models.smol.general": None,
        "training.epochs": 1,
        "evaluation.untrained": False,
    }
    runs = alcie.run(study("methods", strategies=methods, metrics=["rouge_l"], **quick)) / "runs"
    weights = {name: (runs / f"smol-{name}-42/model.safetensors").read_bytes() for name in methods}
    assert len(set(weights.values())) >= len(methods) - 1  # A-GEM may find no gradient to project.
    out = export(runs / "smol-experts-42", tmp_path)
    adapters = list(out.glob("experts/*/adapter_model.safetensors"))
    assert len(adapters) == len(read_json(out / "router.json")["domains"]) > 1


def test_facts_reach_training_and_the_export_of_experts(study, tmp_path, monkeypatch, capsys):
    table = read_csv(path := catalogue(tmp_path / "tops", "a"))
    table["Brand"] = ["red", "", "a blue bag", "white", "black"] * 2
    table.to_csv(path, index=False)
    quick = {"models.qwen": None, "models.smol.general": None, "strategies": ["experts"]}
    runs = [
        alcie.run(study(name, **quick, data={"path": path, "columns": columns})) / "runs/smol-experts-42"
        for name, columns in (("facts", {"facts": ["Brand"]}), ("no-facts", {}))
    ]
    assert len({(run / "model.safetensors").read_bytes() for run in runs}) == 2
    [row] = (
        read_csv(runs[0] / "captions.csv").query("split == 'test' and after_domain == 'tops'").itertuples()
    )
    image, folder = tmp_path / "tops" / row.id, export(runs[0], tmp_path / "export")
    brand = table.set_index("image").at[row.id, "Brand"]
    monkeypatch.setitem(sys.modules, "facts", facts)
    monkeypatch.setattr(facts, "encode", told := Mock(wraps=facts.encode))
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "argv", ["caption.py", str(image), f"brand={brand}", str(image), "brand=shoes"])
    runpy.run_path(str(folder / "caption.py"), run_name="__main__")
    assert capsys.readouterr().out.split("\n")[0] == f"{image}\t{' '.join(row.caption.split())}"
    assert [call.args[1] for call in told.call_args_list] == [[{"Brand": brand}], [{"Brand": "shoes"}]]
    assert (folder / "facts.py").is_file()


def test_garbled_captions_are_refused_unless_allowed_or_already_begun(study, tmp_path, caplog):
    blip2 = {
        "language": str(write_t5(tmp_path / "t5")),
        "vision": study("x").embedder.clip,
        "image_size": [16, 16],
    }
    changes = {"models": {"blip2": blip2}, "data": {"path": catalogue(tmp_path / "tops", "红色")}}
    parameters = study("letters", **changes, strategies=["none"])
    with pytest.raises(AlcieError, match=r"captions: 红 色\. .*models.blip2.lose_letters=true"):
        alcie.run(parameters)
    alcie.run(study("letters", **changes, strategies=["none"], **{"models.blip2.lose_letters": True}))
    assert "loses characters in 8 of 8 training captions: 红 色" in caplog.text
    # As the same run was stored before there was such a check.
    manifest = parameters.out / "runs/blip2-none-42/manifest.json"
    stored = read_json(manifest)
    del stored["parameters"]["model"]["lose_letters"]
    manifest.write_text(json.dumps(stored))
    alcie.run(study("letters", **changes, strategies=["none"], seeds=[42, 1]))
    assert (parameters.out / "runs/blip2-none-1/scores.csv").is_file()
    with pytest.raises(AlcieError, match="captions: ñ"):
        alcie.learn(
            manifest.parent,
            catalogue(tmp_path / "hats", "niña"),
            "hats",
            tmp_path / "new",
            {"data.split_by": "image"},
        )
    with pytest.raises(AlcieError, match="kind 'blip2'.*alcie caption"):
        export(manifest.parent, tmp_path / "export")


WITHOUT_ALCIE = """
import runpy, sys
sys.modules["alcie"] = None
folders, sys.argv[1:] = sys.argv[1].split(","), sys.argv[2:]
for folder in folders:
    sys.path.insert(0, folder)
    runpy.run_path(folder + "/caption.py", run_name="__main__")
"""


@torch.no_grad()
def test_exports_write_the_same_captions_where_alcie_cannot_be_imported(out, build, files, photos, tmp_path):
    run, expected = out / "runs/smol-hybrid-42", {}
    expected[export(run, tmp_path / "run")] = alcie.caption(run, files)
    cases = [(name, {}) for name in ARCHITECTURES] + [
        ("smolvlm", {"lora": None, "image_size": 8, "prompt": 'a "bag" \\ {{ 1 }}'}),
        ("qwen", {"processor": {"size": {"shortest_edge": 64, "longest_edge": 64}}}),
    ]
    for number, (name, settings) in enumerate(cases):
        captioner, decoding = build(name, **settings), Decoding(max_new_tokens=5, beams=1 + number % 2)
        save(captioner, decoding, folder := tmp_path / str(number))
        inputs = captioner.preprocess(photos)
        made = captioner.generate(captioner.encode(inputs) if captioner.feature_key else inputs, decoding)
        expected[folder] = [" ".join(text.split()) for text, _ in made]
    command = [sys.executable, "-c", WITHOUT_ALCIE, ",".join(map(str, expected)), *files]
    environment = os.environ | {"PYTHONPATH": "", "PYTHONUTF8": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr[-3000:]
    written = [line.partition("\t")[2] for line in done.stdout.split("\n")[:-1]]
    assert written == [caption for captions in expected.values() for caption in captions]
    assert all(any(captions) for captions in expected.values())


def test_a_study_is_exported_only_if_it_has_one_run(out, tmp_path):
    with pytest.raises(AlcieError, match="Name a run.s folder, such as"):
        export(out, tmp_path / "many")
    others = shutil.ignore_patterns("smol-*", "qwen-hybrid-*")
    alone = export(shutil.copytree(out, tmp_path / "study", ignore=others), tmp_path / "alone")
    named = export(out / "runs/qwen-none-42", tmp_path / "named")
    assert len({(folder / "adapter_model.safetensors").read_bytes() for folder in (alone, named)}) == 1


def test_the_card_has_the_scores_and_an_edited_one_is_left_alone(out, tmp_path):
    run = out / "runs/qwen-none-42"
    card = (export(run, tmp_path) / "README.md").read_text("utf-8")
    last = read_csv(run / "scores.csv").query(
        "split == 'test' and after_domain == 'shoes' and metric == 'rouge_l'"
    )
    assert f"{last['score'].mean():.3f} |" in card.partition("(mean)")[2].partition("\n")[0]
    assert "(synthetic)" in card and yaml.safe_load(card.split("---")[1])["library_name"] == "peft"
    (tmp_path / "README.md").write_text(card := card + "My own note.", encoding="utf-8")
    with pytest.raises(AlcieError, match="not as ALCIE wrote it"):
        export(run, tmp_path)
    assert (tmp_path / "README.md").read_text("utf-8") == card
