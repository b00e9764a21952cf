"""Whole runs of every method."""

import copy

import pytest
import torch
from tiny_checkpoints import write_blip2
from tiny_ofa import write_ofa

import alcie
from alcie import AlcieError
from alcie.base.files import read_csv
from alcie.methods import METHODS, build_method
from alcie.models.weights import read_tensors, trained_weights
from alcie.training.checkpoints import Checkpoint

pytestmark = pytest.mark.slow

NAMES = [name for name in METHODS if name != "replay"]
OFF = {
    "ewc": ({"strength": 0}, "none"),
    "lwf": ({"strength": 0}, "none"),
    "agem": ({"strength": 0}, "none"),
    "merge": ({"strength": 0}, "none"),
    "experts": ({"start": "previous"}, "none"),
    "derpp": ({"strength": 0}, {"selection": "steady_replay", "replay": {"weight": 0.5}}),
    "mir": ({"candidates": 0}, {"selection": "steady_replay", "replay": {"weight": 1}}),
}


@pytest.fixture(scope="module")
def study(toy, tmp_path_factory):
    return alcie.run(toy("none", *NAMES, out=tmp_path_factory.mktemp("methods")))


@pytest.mark.parametrize("name", NAMES)
def test_a_method_acts_and_at_zero_is_plain_training_or_plain_replay(toy, teach, name):
    def weights(strategy):
        run = alcie.start(
            toy(strategy, training__learning_rate=1)
        )  # Only a well-learned domain opposes the next.
        for domain in run.domains[:2]:
            teach(run, domain)
        return torch.cat([weight.flatten() for weight in run.weights.values()])

    arguments, plain = OFF[name]
    assert torch.equal(weights({"method": name, "arguments": arguments}), expected := weights(plain))
    assert not torch.equal(
        weights({"method": name, "arguments": {"start": "fresh"}} if name == "experts" else name), expected
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_run_that_is_stopped_again_and_again_ends_the_same(toy, study, tmp_path, monkeypatch, name):
    stops = [(1, 0), (2, 1)]  # While captioning, and while learning.

    def stop(checkpoint):
        if (place := (checkpoint.state.phase, checkpoint.state.step)) in stops:
            stops.remove(place)
            checkpoint.save()
            raise AlcieError("stopped")

    monkeypatch.setattr(Checkpoint, "poll", stop)
    while stops:
        with pytest.raises(AlcieError, match="stopped"):
            alcie.run(toy(name, out=tmp_path))
    resumed, whole = (out / f"runs/toy-{name}-42" for out in (alcie.run(toy(name, out=tmp_path)), study))
    for path in [whole / "captions.csv", *whole.glob("*.safetensors")]:
        assert (resumed / path.name).read_bytes() == path.read_bytes(), path.name


def test_experts_caption_old_domains_as_they_did_where_no_memory_forgets(study):
    def changed(name):
        captions = read_csv(study / f"runs/toy-{name}-42/captions.csv")
        return (captions.groupby("id")["caption"].nunique() > 1).sum()

    assert changed("experts") == 0 < changed("none")
    routes = read_csv(study / "runs/toy-experts-42/routes.csv")
    assert routes["expert"].equals(routes["test_domain"]) and routes["images"].sum() == 6


@pytest.mark.parametrize("name", NAMES)
def test_a_method_combines_with_another_selection_and_with_pooled_replay(toy, teach, name):
    run = alcie.start(toy({"method": name, "selection": "uncertainty", "replay": {"mode": "pooled"}}))
    teach(run, "red")
    predict, seen = run.predict, []
    run.predict = lambda rows, pooled=(), **more: (
        seen.extend([*getattr(rows, "rows", rows), *pooled]) or predict(rows, pooled, **more)
    )
    teach(run, "green")
    assert run.state.used == ["entropy"] and set(seen) & set(run.dataset.rows("red", "train"))


KINDS = {
    "blip2": lambda folder: {"checkpoint": str(write_blip2(folder, "t5")), "vocabulary": "seen"},
    "ofa": lambda folder: {"checkpoint": str(write_ofa(folder)), "image_size": 32, "freeze_trunk": True},
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_method_works_on_each_kind_of_captioner(toy, teach, tmp_path, monkeypatch, kind):
    small = {"data__order": ["red", "green"], "data__train_per_domain": 2, "decoding__max_new_tokens": 2}
    small |= {
        "models": {kind: KINDS[kind](tmp_path / "model") | {"lose_letters": True}},
        "memory__capacity": 2,
    }
    small |= {"training": {"epochs": 2, "batch_size": 2, "warmup": 0, "keep_best": False}}
    parameters, ends = toy("none", *NAMES, evaluation__validation=False, **small), {}
    fresh = alcie.start(parameters).captioner
    monkeypatch.setattr("alcie.training.model.build_captioner", lambda *_: copy.deepcopy(fresh))
    for name in ["none", *NAMES]:
        run = teach(teach(alcie.start(parameters, strategy=name), "red"), "green")
        run.caption("green", run.domains)
        assert len(run.captions) == 2
        ends[name] = torch.cat([value.flatten().float() for value in trained_weights(run.captioner).values()])
        assert ends[name].isfinite().all()
    # The second expert starts from the first, and A-GEM acts only on a gradient that opposes the memory's.
    assert {name for name in NAMES if torch.equal(ends[name], ends["none"])} - {"agem"} == {"experts"}


@pytest.mark.parametrize("name", ["derpp", "merge"])
def test_a_finished_run_goes_on_from_what_its_method_kept(study, swatches, tmp_path, name):
    run = study / f"runs/toy-{name}-42"
    alcie.learn(
        run,
        swatches(tmp_path / "more", ["red", "yellow"], range(1, 12, 2)),
        out=tmp_path / "taught",
        trust_code=True,
    )
    before, after = (read_tensors(folder / "method.safetensors") for folder in (run, tmp_path / "taught"))
    same = [key for key in before.keys() & after.keys() if torch.equal(before[key], after[key])]
    assert 0 < len(same) < len(after)  # Old logits, or the starting weights, stay as they were.


def test_a_begun_run_learns_what_it_has_room_for_of_a_caption_and_no_end_token(toy, monkeypatch):
    fresh = alcie.start(toy("none"))
    monkeypatch.setattr(type(fresh.captioner), "positions", 4)
    run = type(fresh)(fresh.settings, fresh.dataset, fresh.device, build_method=build_method)
    rows = run.dataset.rows("green", "train")
    run.samples.check_captions(rows[:0])
    assert {bytes(ids) for ids in run.samples.tokens(rows, 0)} == {b"-gre"}
    with pytest.raises(AlcieError, match="longer than the 4 tokens"):
        run.samples.check_captions(rows)
