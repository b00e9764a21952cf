"""Active learning: a run reads only the captions that it buys."""

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from tiny_checkpoints import write_blip2

import alcie
from alcie.base.files import read_csv, read_json
from alcie.config.labelling import Labelling
from alcie.config.runs import Choice
from alcie.data.drawn import draw, drawn_rows
from alcie.memory import acquisitions
from alcie.runner.estimate import work_left
from alcie.runner.planning import plan_runs
from alcie.training.run import Run

LABELLING = {"budget": 5, "rounds": 2, "acquisition": "uncertainty"}
SPLITS = ["train"] * 10 + ["validation"] * 2 + ["test"] * 3


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A table whose splits are given, since a split by product also looks at the captions."""
    folder = tmp_path_factory.mktemp("shop")
    rows = drawn_rows(products=15, views=1).query("category in ['shoes', 'tops']").assign(split=SPLITS * 2)
    for row in rows.itertuples():
        draw(row.image.removeprefix("drawn:")).save(folder / f"{row.id}.png")
    return rows.assign(image=[str(folder / f"{name}.png") for name in rows["id"]])


def run_on(drawn, table, folder, **more):
    folder.mkdir()
    table.to_csv(folder / "shop.csv", index=False)
    data = {"path": folder / "shop.csv", "split_by": "given"}
    parameters = drawn("x", out=folder / "out", data=data, labelling=LABELLING, **more)
    return next(alcie.run(parameters).glob("runs/*"))


@pytest.mark.parametrize("kind", ["kernel", "blip2"])
def test_changing_every_unbought_caption_changes_nothing(drawn, shop, tmp_path, kind):
    """`hybrid` reads entropies and text embeddings, and this BLIP-2 has only the vocabulary that it has seen."""
    more = {"strategies": ["hybrid"]}
    if kind == "blip2":
        own = {"checkpoint": str(write_blip2(tmp_path / kind)), "vocabulary": "seen", "lose_letters": True}
        more["models"] = {kind: own}
    first = run_on(drawn, shop, tmp_path / "first", **more)
    bought = read_csv(first / "bought.csv")
    assert bought.groupby(["domain", "round"]).size().tolist() == [3, 2, 3, 2] and bought["id"].is_unique

    unread = ~shop["id"].isin(bought["id"]) & (shop["split"] != "test")
    changed = shop.assign(caption=shop["caption"].mask(unread, "SECRET zebra " * 20 + shop["id"]))
    second = run_on(drawn, changed, tmp_path / "second", **more)
    for name in ("bought.csv", "captions.csv", "buffer.csv", "phases.csv", "scores.csv", "batch.json"):
        assert (first / name).read_bytes() == (second / name).read_bytes(), name
    np.testing.assert_equal(*(load_file(run / "model.safetensors") for run in (first, second)))
    assert len({read_json(run / "manifest.json")["max_new_tokens"] for run in (first, second)}) == 1

    # The controls choose their settings on the validation captions, but copy only what was bought.
    held = read_csv(second / "held.csv", text=("neighbour",))
    assert set(held.query("split == 'train'")["id"]) == set(bought["id"]) >= set(held["neighbour"]) - {""}
    assert set(held[held["caption"].str.contains("SECRET")]["split"]) == {"validation"}
    controls = [read_csv(run / "control_items.csv") for run in (first, second)]
    pd.testing.assert_frame_equal(
        *(own.query("split == 'test' and control == 'nearest_neighbour'") for own in controls)
    )


def test_a_loop_of_ones_own_cannot_reach_an_unbought_caption(drawn):
    run = alcie.start(drawn("x", trained=True, labelling=LABELLING))
    trained = {row for batch in run.batches("shoes") for row in batch.rows}
    table = run.dataset.table
    assert trained == set(run.dataset.rows("shoes", "train")) and len(trained) == 5
    assert set(table["caption"][table["split"] == "unlabelled"]) == {""}
    for split in ("unlabelled", "validation"):
        with pytest.raises(alcie.AlcieError, match="only the training captions that it has bought"):
            run.loss(run.dataset.rows("shoes", split))


@pytest.fixture(scope="module")
def whole(drawn):
    parameters = drawn("bought", trained=True, labelling=LABELLING, strategies=["random", "joint", "experts"])
    planned = work_left(plan_runs(parameters, Choice(strategies=["joint"])).jobs, redo=False)
    return alcie.run(parameters) / "runs", planned


def test_joint_training_and_a_method_buy_too_and_the_dry_run_counts_the_rounds(whole):
    runs, (planned,) = whole
    for strategy in ("joint", "experts"):
        assert read_csv(runs / f"toy-{strategy}-42/bought.csv")["domain"].value_counts().tolist() == [5] * 3
    assert read_csv(runs / "toy-joint-42/phases.csv")["samples"].sum() == planned.trained == 2 * (9 + 15)


@pytest.mark.parametrize("step", [2, 3], ids=["between rounds", "within a round"])
def test_a_stopped_run_resumes_to_the_same_purchases_and_weights(drawn, whole, monkeypatch, step):
    take = Run.step

    def stop(run, before):
        if (run.state.phase, run.state.step) == (1, step):
            raise alcie.AlcieError("stopped")
        take(run, before)

    parameters = drawn(f"stopped{step}", trained=True, labelling=LABELLING, checkpoint_seconds=0)
    with monkeypatch.context() as patch, pytest.raises(alcie.AlcieError, match="stopped"):
        patch.setattr(Run, "step", stop)
        alcie.run(parameters)
    runs = alcie.run(parameters) / "runs"
    for name in ("bought.csv", "buffer.csv", "phases.csv", "model.safetensors"):
        assert (runs / "toy-random-42" / name).read_bytes() == (
            whole[0] / "toy-random-42" / name
        ).read_bytes()


def test_another_budget_is_refused_in_the_same_folder(drawn, whole):
    for labelling in (LABELLING | {"budget": 6}, None):
        with pytest.raises(alcie.AlcieError, match="was made with labelling"):
            alcie.run(drawn("bought", trained=True, labelling=labelling, strategies=["none"]))


def test_an_acquisition_of_ones_own_gets_its_arguments(drawn):
    def from_the_end(pool, k, sign):
        return pool.top(sign * pool.ids, k)

    run = alcie.start(
        drawn("x", labelling={"budget": 3, "acquisition": from_the_end, "arguments": {"sign": -1}})
    )
    assert {row for batch in run.batches("accessories") for row in batch.rows} == {0, 1, 2}


@pytest.mark.parametrize(
    "acquire",
    [
        lambda pool, k: pool.ids,
        lambda pool, k: np.arange(k),
        lambda pool, k: [pool.ids[0]] * k,
        lambda pool, k: pool.captions,
    ],
    ids=["too many", "positions", "one twice", "captions"],
)
def test_a_faulty_acquisition_is_refused_before_anything_is_written(drawn, acquire):
    with pytest.raises(alcie.AlcieError, match="The acquisition of 'random'.*trial pool"):
        alcie.run(parameters := drawn("faulty", labelling={"budget": 3, "acquisition": acquire}))
    assert not parameters.out.exists()


def test_a_budget_is_spent_in_equal_rounds_and_never_exceeds_the_domain():
    assert Labelling(budget=10).bought(99) == [3, 5, 8, 10]
    assert Labelling(budget=10).bought(4) == [1, 2, 3, 4]
    assert Labelling(budget=2).bought(99) == [1, 2]


def test_what_each_acquisition_chooses():
    """Angles in degrees: a group that has a caption, a large and a small one that have none, and an outlier."""
    angles = np.radians([0, 1, 2, 3, 4, 5, 59, 60, 61, 62, 58, 119, 120, 121, 185])
    points, ids = np.c_[np.cos(angles), np.sin(angles)], np.arange(1, 15)

    def chosen(name, k):
        pool = acquisitions.Pool(
            ids, np.array([0]), [], np.random.default_rng(0), points.__getitem__, np.negative
        )
        return acquisitions.ask(name, acquisitions.BUILT_IN[name], {}, pool, k)

    assert chosen("typical", 3) == [7, 12, 14]
    assert chosen("diversity", 2) == [11, 14]
    assert chosen("uncertainty", 2) == [1, 2]
