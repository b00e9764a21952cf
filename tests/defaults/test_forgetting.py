"""`alcie forget` removes what can be removed, and says what stays."""

import os
import shutil

import pandas as pd
import pytest
from safetensors.torch import load_file, save_file
from small_shop import AUTHOR, command, contents, train
from transformers import AutoTokenizer

import alcie

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("forgetting"), ["quiz", "bag", "hat"], "experts")


@pytest.fixture(scope="module")
def forgotten(run):
    status, printed = command("forget", run, "--domain", "quiz", "--out", out := run.parents[2] / "left")
    assert status == 0
    return out, printed


def vocabularies(run):
    tensors = load_file(run / "method.safetensors") | load_file(run / "model.safetensors")
    return [set(value.nonzero()[:, 0].tolist()) for key, value in tensors.items() if key.endswith(".seen")]


def test_no_expert_keeps_a_token_that_only_the_domain_had(run, forgotten):
    tokenizer, rows = AutoTokenizer.from_pretrained(run.parents[2] / "blip2"), pd.read_csv(run / "held.csv")
    rows = rows[rows["split"] != "test"]
    own, others = (
        {token for text in part["caption"] for token in tokenizer.encode(text, add_special_tokens=False)}
        for part in (rows[rows["domain"] == "quiz"], rows[rows["domain"] != "quiz"])
    )
    assert own - others and all(own - others <= seen for seen in vocabularies(run))
    left = vocabularies(forgotten[0])
    assert len(left) == 3 and not any((own - others) & seen for seen in left) and others <= set().union(*left)


def test_no_file_names_it_or_holds_a_caption_that_its_expert_could_have_written(forgotten):
    files = contents(forgotten[0])
    assert not [name for name, content in files.items() if b"quiz" in content or AUTHOR.encode() in content]
    assert set(pd.read_csv(forgotten[0] / "captions.csv")["after_domain"]) == {"hat"}
    assert alcie.load_results(forgotten[0]).summaries["ACC"].notna().all()


def test_it_names_the_experts_that_started_from_the_domain(run, forgotten, tmp_path):
    assert "'bag', 'hat' started from its weights" in forgotten[1] and f"{run} still holds" in forgotten[1]
    assert "No other expert" in command("forget", run, "--domain", "hat", "--out", tmp_path / "a")[1]

    unrecorded = shutil.copytree(run, tmp_path / "run")
    tensors = load_file(file := unrecorded / "method.safetensors")
    kept = {key: value for key, value in tensors.items() if "origins" not in key}
    save_file(kept, file, {"padding": " " * 1000})  # A shorter file would count as cut short.
    printed = command("forget", unrecorded, "--domain", "bag", "--out", tmp_path / "b")[1]
    assert "of 'hat' may have started" in printed


def test_a_killed_command_leaves_no_hidden_copy_and_can_be_repeated(run, forgotten, tmp_path, monkeypatch):
    living, killed, replace = tmp_path / "living", tmp_path / "killed", os.replace

    def interrupted(source, target):
        if str(target).endswith("held.csv") and not killed.exists():
            shutil.copytree(living, killed)  # What a kill at this moment would leave.
        return replace(source, target)

    monkeypatch.setattr(os, "replace", interrupted)
    for folder in (living, killed, killed):
        assert command("forget", run, "--domain", "quiz", "--out", folder / "out")[0] == 0
    assert contents(killed).keys() == contents(living).keys()
    assert (killed / "out/captions.csv").read_bytes() == (forgotten[0] / "captions.csv").read_bytes()


def test_a_correction_to_an_expert_sticks_and_costs_its_category_nothing(run, tmp_path):
    held = pd.read_csv(run / "held.csv").query("split == 'train' and domain == 'bag'")[:2]
    rows = pd.DataFrame({"image": held["id"], "caption": ["one odd thing", "another"], "category": "bag"})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    status, printed = command("learn", run, "--data", tmp_path / "rows.csv", "--out", out := tmp_path / "out")
    assert status == 0 and "keeps the old model" in printed
    assert (out / "method.safetensors").read_bytes() == (run / "method.safetensors").read_bytes()
    assert alcie.caption(out, [run.parents[2] / "photos" / name for name in rows["image"]]) == list(
        rows["caption"]
    )


def test_trained_weights_are_said_to_hold_a_product_that_is_gone_from_all_else(tmp_path):
    run = train(tmp_path, strategy="derpp")
    stored = pd.read_csv(run / "buffer.csv")["id"].iloc[-1]
    row = pd.read_csv(run / "held.csv").set_index("id").loc[stored]
    status, printed = command("forget", run, "--product", stored, "--out", out := tmp_path / "out")
    assert status == 0 and "The trained weights still hold" in printed
    assert (run / row["image"]).is_file() and not (out / row["image"]).exists()
    assert not [name for name, content in contents(out).items() if row["caption"].encode() in content]
    before, after = (load_file(folder / "method.safetensors") for folder in (run, out))
    assert len(before) - len(after) == 2 and after.keys() < before.keys()  # Its logits and their tokens.
