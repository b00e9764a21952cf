"""A program written against the release keeps working. Today's surface may be larger."""

import ast
import importlib
import inspect
import json
import pkgutil

import pytest
import typer

import alcie
from alcie.cli import app


def lost(old, new, key=""):
    """The dotted keys of `old` that `new` lacks, or holds with another value."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{key}: {old!r} is now {new!r}"]
    return [line for name in old for line in lost(old[name], new.get(name, "(gone)"), f"{key}.{name}")]


def takes_the_same_calls(function, written):
    """Whether each argument has its old name, place and default, and no new one is required."""
    old, now = ast.parse(f"def f{written}: ...").body[0].args, inspect.signature(function)
    places, keywords = [one.arg for one in old.args], [one.arg for one in old.kwonlyargs]
    defaults = dict(zip(places[len(places) - len(old.defaults) :], old.defaults, strict=True))
    defaults |= {name: value for name, value in zip(keywords, old.kw_defaults, strict=True) if value}
    try:
        now.bind(**{name: None for name in places + keywords if name not in defaults})
        now.bind(**dict.fromkeys(places + keywords))
        bound = now.bind(*places, **dict.fromkeys(keywords)).arguments
    except TypeError:
        return False
    return all(bound.get(name) == name for name in places) and all(
        now.parameters[name].default == ast.literal_eval(value) for name, value in defaults.items()
    )


@pytest.mark.slow
def test_every_name_is_there_and_takes_its_arguments(surface):
    for name, written in surface["functions"].items():
        thing = pkgutil.resolve_name(name)
        assert takes_the_same_calls(thing, written) if written else inspect.isclass(thing), name
    for module in ("alcie", "alcie.report"):
        listed = {name.partition(":")[2] for name in surface["functions"] if name.startswith(f"{module}:")}
        assert {name for name in listed if "." not in name} <= set(importlib.import_module(module).__all__)


@pytest.mark.slow
def test_the_calls_in_the_notebooks_and_docs_work(stored):
    from alcie.benchmark.upkeep import upkeep_seconds
    from alcie.data import describe, load_dataset
    from alcie.data.drawn import draw, drawn_rows
    from alcie.metrics.plain import score_plainly
    from alcie.ratings.simulation import save_simulated, simulated_ratings

    parameters = alcie.notebook_parameters({"profile": "study.yaml", "out": stored / "finished"})
    assert (parameters.out, parameters.published) == (stored / "finished", False)
    assert list(parameters.models.chosen()) == ["blip2", "ofa"]
    assert "accessories" in describe(load_dataset(parameters.data))
    row = drawn_rows(products=3, views=2).query("category in ['shoes', 'tops']").iloc[0]
    assert draw(row.image.removeprefix("drawn:")).size == (168, 224) and row.id and row.caption
    corpus, items = score_plainly(["rouge_l"], parameters.bertscore, ["a red bag"], ["a blue bag"])
    assert corpus["rouge_l"] == items["rouge_l"][0] == pytest.approx(2 / 3)
    assert upkeep_seconds("random", 1) > 0
    ratings = simulated_ratings(participants=2, effects={"random": 0, "mine": 0.3}, forgetting=0.2)
    assert save_simulated(stored, ratings) == stored / "user_study" / "ratings.csv"


@pytest.mark.slow
def test_a_selection_sees_all_that_it_saw(stored):
    seen = []

    def reads_everything(batch: alcie.Batch, k, offset):
        arrays = [batch.ids, batch.losses, batch.lengths, batch.draws, batch.entropies, batch.embeddings]
        seen.append({len(array) for array in arrays})
        scores = batch.rng.random(len(batch.ids)) + offset
        return batch.top(scores, k), scores

    strategy = {"label": "all", "selection": reads_everything, "arguments": {"offset": 1}}
    parameters = alcie.load_parameters("study.yaml", {"out": stored / "new", "strategies": [strategy]})
    assert alcie.run(parameters, models=["ofa"], strategies=["all"], seeds=[42], redo=False) == stored / "new"
    assert seen and all(sizes == {4} for sizes in seen)


def test_every_command_takes_its_arguments_and_flags(surface):
    for line, usage in surface["commands"].items():
        command = typer.main.get_command(app)
        for word in line.split():
            command = command.commands[word]
        options = {flag: one for one in command.params for flag in one.opts if flag.startswith("-")}
        words = ["1"] * len(usage["arguments"])
        for flag, takes in usage["flags"].items():
            assert takes != "many" or options[flag].multiple, (line, flag)
            words += [flag] if takes == "flag" else [flag, "1"]
        assert not command.make_context(line, words).args, line  # This parses them, and runs nothing.
        required = {one.opts[0] for one in options.values() if one.required}
        assert required <= set(usage["required"]), line


def test_every_parameter_keeps_its_key_and_its_default(surface):
    old = surface["defaults"]
    least = {"models": {"blip2": {}, "ofa": {}}, "sweeps": {"one": {"values": {"same": {}}}}}
    for given in (least, old | {"cache": None}):
        assert not lost(old, alcie.Parameters(**given).model_dump(mode="json"))


def test_every_strategy_is_known_by_its_name(surface):
    parameters = alcie.load_parameters("tiny", {"strategies": surface["strategies"]})
    assert [strategy.label for strategy in parameters.strategies] == surface["strategies"]


def test_a_copy_of_each_released_profile_means_what_it_meant(inputs):
    files = sorted((inputs / "profiles").glob("*.yaml"))
    assert len(files) == 8
    for file in files:
        old = json.loads(file.with_suffix(".json").read_text())
        assert not lost(old, alcie.load_parameters(file).model_dump(mode="json")), file.name
        assert alcie.load_parameters(file.stem).name == old["name"]
