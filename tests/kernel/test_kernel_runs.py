"""The kind `kernel` through the study's own loop, with a tiny random tower."""

import pandas as pd
import pytest
from small_shop import photographs, table
from tiny_vlms import write_siglip

import alcie
from alcie.base.files import read_csv
from alcie.training.run import Run

pytestmark = pytest.mark.slow
KINDS = ["bag", "hat", "top"]


@pytest.fixture(scope="module")
def instant(tmp_path_factory):
    root = tmp_path_factory.mktemp("kernel")
    tower = str(write_siglip(root / "tower"))
    own = {
        "data.path": table(root / "shop.csv", root / "photos", KINDS),
        "data.image_root": root / "photos",
        "models.kernel.tower": tower,
        "embedder.clip": tower,
        "launcher.threads": 1,
    }
    return lambda name, **more: alcie.load_parameters("instant", own | {"out": root / name} | more)


@pytest.fixture(scope="module")
def finished(instant):
    return alcie.run(instant("finished"))


def last_captions(study, strategy):
    results = alcie.load_results(study)
    rows = results.gather("captions.csv").query(
        "strategy == @strategy and after_domain == @results.domains[-1]"
    )
    return dict(zip(rows["id"], rows["caption"], strict=True))


def test_with_every_row_kept_any_order_gives_the_captions_of_joint_training(instant, finished):
    keep_all = instant("other").strategies[0]
    other = alcie.run(instant("other", strategies=[keep_all, "joint"], **{"data.order": KINDS[::-1]}))
    expected = last_captions(other, "joint")
    assert len(expected) >= 3 and all(expected.values())
    assert last_captions(other, "keep_all") == last_captions(finished, "keep_all") == expected


def test_it_holds_the_buffer_and_the_last_domain_and_selects_by_leaving_out(instant):
    strategies = ["none", "uncertainty", "hybrid"]
    study = alcie.run(instant("bounded", strategies=strategies, **{"memory.capacity": 6}))
    assert {text.split()[1] for text in last_captions(study, "none").values()} == {"top"}
    stored = read_csv(study / "runs/kernel-uncertainty-42/buffer.csv")
    assert set(stored["domain"]) == set(KINDS) and stored["score"].nunique() > 3
    run = alcie.start(instant("steps"))
    batch = next(run.batches("bag"))
    # Each caption has a number that no other has, so only its own row could predict it.
    chances = run.predict(batch).logits.softmax(-1)[:, 0].reshape(len(batch), 4)
    assert chances[:, 0].min() > 0.8 and chances[:, 2].max() < 0.1


def test_a_stopped_run_resumes_to_the_same_captions(instant, finished, monkeypatch):
    remember = Run.remember

    def stop_in_the_last_phase(run):
        if run.state.phase == 2:
            raise alcie.AlcieError("stopped")
        remember(run)

    parameters = instant("stopped", checkpoint_seconds=0)
    with monkeypatch.context() as patch, pytest.raises(alcie.AlcieError, match="stopped"):
        patch.setattr(Run, "remember", stop_in_the_last_phase)
        alcie.run(parameters)
    assert last_captions(alcie.run(parameters), "keep_all") == last_captions(finished, "keep_all")


def test_a_method_that_needs_gradients_is_refused_before_anything_is_written(instant):
    with pytest.raises(alcie.AlcieError, match="'ewc' needs gradients, but models.kernel is fitted"):
        alcie.run(parameters := instant("refused", strategies=["ewc"]))
    assert not parameters.out.exists()


def test_a_finished_run_captions_shows_its_evidence_and_learns(finished, tmp_path):
    rows = read_csv(finished / "data/catalogue.csv").set_index("id")
    expected = last_captions(finished, "keep_all")
    review = alcie.load(finished).review(rows.loc[list(expected), "image"].tolist())
    assert review["caption"].tolist() == list(expected.values())
    assert {*rows.loc["; ".join(review["drew_on"]).split("; "), "split"]} == {"train"}
    assert review["confidence"].between(0.05, 1).all()

    images = photographs(tmp_path, range(100, 108))
    pd.DataFrame({"image": images, "caption": [f"Neu: Größe {n}" for n in range(8)]}).to_csv(
        tmp_path / "new.csv", index=False
    )
    alcie.learn(finished, tmp_path / "new.csv", "shoe", tmp_path / "grown")
    written = alcie.caption(tmp_path / "grown", [*(tmp_path / name for name in images), *rows["image"]])
    assert sum(text.startswith("Neu: Größe ") for text in written[:8]) >= 5
    assert {text.split()[1] for text in written[8:]} >= set(KINDS)
