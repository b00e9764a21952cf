"""A second season, and a whole updated table."""

import shutil
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from PIL import Image

import alcie
from alcie.base.files import read_csv, read_json
from alcie.catalogue.additions import split_new
from alcie.catalogue.weighing import losses
from alcie.data import SPLITS, Data
from alcie.training.checkpoints import Checkpoint

slow = pytest.mark.slow


def articles(folder, kind, numbers):
    """Rows as a retailer has them: no paths, and two colours of each product."""
    (folder / "images").mkdir(exist_ok=True)
    for number in numbers:
        pixels = np.random.default_rng(number).integers(256, size=(4, 4, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((32, 32)).save(folder / "images" / f"{number}.png")
    rows = [(number, number // 2, kind, f"a {kind} in style {number // 2}") for number in numbers]
    return pd.DataFrame(rows, columns=["article", "style", "group", "words"])


@pytest.fixture(scope="module")
def shop(study, tmp_path_factory):
    """A run of two domains, and what it becomes on the next season's whole table."""
    root = tmp_path_factory.mktemp("retailer")
    first = pd.concat([articles(root, "bag", range(16)), articles(root, "shoes", range(100, 116))])
    first.to_csv(root / "first.csv", index=False)
    columns = {"image": "images/{article}.png", "caption": "words", "category": "group", "product": "style"}
    values = study.values | {
        "out": root / "study",
        "cache": root / "cache",
        "data": {"path": root / "first.csv", "columns": columns},
        "models": {"blip2": study.values["models"]["blip2"]},
        "memory": {"capacity": 12},
    }
    run = alcie.run(alcie.Parameters(**values)) / "runs" / "blip2-diversity-42"
    old = read_csv(run / "held.csv")
    tested, trained = (int(old.query("split == @split")["product"].iloc[0]) for split in ("test", "train"))
    first.loc[first["style"].isin([tested, trained]), "words"] += ", reworded"
    parts = [
        first,
        articles(root, "Shoes", range(200, 224)),
        articles(root, "bag", [900]).assign(style=tested),
        articles(root, "hat", range(300, 312)),
        articles(root, "belt", [400]),
    ]
    pd.concat(parts).to_csv(root / "whole.csv", index=False)
    scores = alcie.learn(root / "study", root / "whole.csv", out=root / "grown")
    return SimpleNamespace(root=root, run=run, old=old, out=root / "grown", scores=scores, values=values)


@slow
def test_only_what_is_new_is_learned_and_nothing_changes_its_split(shop):
    held = read_csv(shop.out / "held.csv")
    old, new = held[: len(shop.old)], held[len(shop.old) :]
    kept = ["id", "domain", "product", "split", "digest", "neighbour"]
    assert_frame_equal(old[kept], shop.old[kept])
    assert list(old["split"][old["caption"] != shop.old["caption"]]) == ["train"] * 2
    assert new["domain"].value_counts().to_dict() == {"shoes": 24, "hat": 12, "bag": 1}
    assert set(new.query("domain == 'shoes'")["split"]) == set(SPLITS)
    assert list(new.query("domain == 'bag'")["split"]) == ["test"]
    assert held.groupby("product")["split"].nunique().max() == 1 and held["id"].is_unique

    phases = read_csv(shop.out / "phases.csv").set_index("after_domain")
    assert list(phases.index) == ["bag", "shoes", "(update 1)", "hat"]
    learned = len(new.query("domain == 'shoes' and split == 'train'")) + 2
    assert phases["samples"]["(update 1)"] == 2 * learned
    assert phases["replayed"]["(update 1)"] == 2 * phases["replay_events"]["(update 1)"] > 0
    stored = read_csv(shop.out / "buffer.csv").query("after_domain == '(update 1)'")
    assert len(stored) == 12 and list(stored["domain"]) == list(held.set_index("id")["domain"][stored["id"]])


@slow
def test_before_and_after_are_scored_on_the_same_images(shop):
    captions = read_csv(shop.out / "captions.csv").groupby("after_domain")["id"].agg(set)
    assert captions["shoes"] == captions["hat"] and shop.scores.notna().all(axis=None)
    assert list(shop.scores.query("metric == 'rouge_l'")["domain"]) == ["bag", "shoes", "hat"]


@slow
def test_a_second_season_with_other_epochs_and_memory(shop, command, refused, tmp_path):
    assert "nothing" in command("learn", shop.out, "--data", shop.root / "whole.csv", "--out", tmp_path)[2]
    season = articles(tmp_path, "bag", range(500, 504)).drop(columns="group")
    season.to_csv(tmp_path / "season.csv", index=False)
    out = tmp_path / "out"
    arguments = ["learn", shop.out, "--data", tmp_path / "season.csv", "--domain", "Bag", "--out", out]
    arguments += ["--set", "training.epochs=3", "--set", "memory.capacity=6"]
    status, plan, _ = command(*arguments, "--dry-run")
    assert status == 0 and "bag: 4 new image(s) (4 train)" in plan and not out.exists()

    status, _, progress = command(*arguments)
    assert status == 0 and "(update 2), epoch 1 of 3, loss" in progress and "beside the controls" in progress
    last = read_csv(out / "phases.csv").iloc[-1]
    assert (last["after_domain"], last["samples"], last["buffer_size"]) == ("(update 2)", 12, 6)
    assert set(read_csv(out / "buffer.csv").tail(6)["domain"]) == {"bag", "shoes", "hat"}
    estimate, unit = plan.partition("Disk: about ")[2].split()[0].rstrip("B"), {"k": 1e3, "M": 1e6}
    used = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    assert 0.5 < float(estimate[:-1]) * unit[estimate[-1]] / used < 2

    assert "out  finished" in command("status", out)[1]
    results, scores = alcie.load_results(out), read_csv(out / "scores.csv")
    final = scores.query("split == 'test' and metric == 'rouge_l' and after_domain == '(update 2)'")["score"]
    assert results.summaries.set_index("metric")["ACC"]["rouge_l"] == pytest.approx(final.mean())


@slow
def test_an_update_cut_short_resumes_to_the_same_bytes(shop, tmp_path, monkeypatch):
    def stop(checkpoint):
        if (checkpoint.state.phase, checkpoint.state.step) == (2, 3):
            checkpoint.save()
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "poll", stop)
        alcie.learn(shop.run, shop.root / "whole.csv", out=tmp_path)
    alcie.learn(shop.run, shop.root / "whole.csv", out=tmp_path)
    for name in ("model.safetensors", "captions.csv", "buffer.csv", "phases.csv"):
        assert (tmp_path / name).read_bytes() == (shop.out / name).read_bytes()


@slow
def test_a_study_with_another_decoding_only_captions_anew(shop, tmp_path, monkeypatch):
    out = shutil.copytree(shop.root / "study", tmp_path / "study")
    run, values = out / "runs" / shop.run.name, shop.values | {"out": out}
    monkeypatch.setattr("alcie.training.loop.train", None)
    short = values | {"decoding": {"max_new_tokens": 1}}
    with pytest.raises(alcie.AlcieError, match="all their strategies and seeds"):
        alcie.run(alcie.Parameters(**short | {"seeds": [1]}))
    alcie.run(alcie.Parameters(**short))
    captions = read_csv(run / "captions.csv")
    assert set(captions["after_domain"]) == set(read_csv(out / "scores.csv")["after_domain"]) == {"shoes"}
    assert list(captions["caption"]) == alcie.caption(run, [shop.root / name for name in captions["id"]])
    assert (
        captions["caption"].str.count(" ").max() == 0
        and read_json(run / "manifest.json")["max_new_tokens"] == 1
    )

    alcie.run(alcie.Parameters(**values))
    for name in ("model.safetensors", "captions.csv", "scores.csv", "phases.csv", "manifest.json"):
        assert (run / name).read_bytes() == (shop.run / name).read_bytes()


def test_a_domain_that_falls_to_its_floor_is_named():
    rows = [("shoes", 0.26, 0.03), ("bags", 0.26, 0.2), ("never learned", 0.01, 0.0), ("new", 0.26, 0.0)]
    scores = pd.DataFrame(rows, columns=["domain", "before", "after"]).assign(metric="cider")
    floors = {"split": "test", "metric": "cider", "control": "wrong_domain", "score": 0.02}
    controls = pd.DataFrame({"test_domain": scores["domain"], **floors})
    assert losses(scores, controls, ["shoes", "bags", "never learned"]) == [
        "'shoes' has fallen to its floor (cider 0.26 to 0.03, floor 0.02)"
    ]


@settings(max_examples=25, phases=[Phase.generate])
@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.integers(0, 40), st.sampled_from("ab")), min_size=1, max_size=60
    )
)
def test_no_product_or_caption_ever_lies_in_two_splits(ties):
    def table(rows, prefix):
        names = [f"{prefix}{at}" for at in range(len(rows))]
        frame = pd.DataFrame(rows, columns=["product", "caption", "domain"]).astype(str)
        return frame.assign(
            id=names, image=names, digest=names, sketch="", facts="", category="", bytes=1, split=""
        )

    old = table([(at, at, "a") for at in range(6)], "old").assign(split=SPLITS * 2)
    new = split_new(table(ties, "new"), old, Data(), learn_all=False)
    for column in ("product", "caption"):
        assert pd.concat([old, new]).groupby(column)["split"].nunique().max() == 1
    if min(min(tie[:2]) for tie in ties) >= 6:
        assert (new["domain"] == "a").sum() == sum(domain == "a" for *_, domain in ties)


@slow
def test_a_small_update_learns_gently_and_a_new_domain_at_the_full_rate(shop, tmp_path, monkeypatch):
    rates, step = [], torch.optim.AdamW.step

    def noting(optimiser):
        rates.append((optimiser, optimiser.param_groups[0]["lr"]))
        return step(optimiser)

    monkeypatch.setattr(torch.optim.AdamW, "step", noting)
    more = pd.concat(
        [articles(shop.root, "bag", range(500, 504)), articles(shop.root, "cap", range(600, 612))]
    )
    more.to_csv(shop.root / "few.csv", index=False)
    alcie.learn(shop.run, shop.root / "few.csv", out=tmp_path / "out")
    peaks = [max(rate for _, rate in own) for _, own in groupby(rates, lambda one: one[0])]
    assert len(shop.old.query("domain == 'bag' and split == 'train'")) == 12
    assert peaks == pytest.approx([0.001, 0.002])  # 4 bags of 16
