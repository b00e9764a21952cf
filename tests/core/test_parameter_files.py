import re
import sys
from pathlib import Path

import pytest

from alcie import AlcieError, Parameters, load_parameters, notebook_parameters
from alcie.config.loading import parse_assignments, sweep_studies, widen
from alcie.config.runs import run_settings
from alcie.config.settings import Settings

ROOT = Path(__file__).parents[2]
CLEAN = "models:\n  ofa: {}\nstrategies: [none, random]\nmemory:\n  capacity: 10\ntraining: {learning_rate: 0.00005}\n"
ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 11))


def read(tmp_path, content):
    path = tmp_path / "study.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_parameters(path)


@pytest.mark.parametrize("path", sorted((ROOT / "parameters").glob("*.yaml")), ids=lambda path: path.stem)
def test_a_profile_loads_by_name_and_by_path(path):
    assert load_parameters(path.stem) == load_parameters(path)
    assert load_parameters(path).out == Path("results") / path.stem


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "---\n# A comment\n\n" + CLEAN + "\n\n",
        CLEAN.replace("random", "Random"),
        CLEAN.replace("0.00005", "5e-5"),
        CLEAN.replace("10", "'10'"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    assert read(tmp_path, content) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN + "memory: {capacity: 5}\n", "line 7: 'memory' is set twice"),
        (CLEAN.replace("capacity", "capasity"), "'memory.capasity'; did you mean 'capacity'?"),
        (CLEAN.replace("  capacity", "\tcapacity"), "line 5"),
        (CLEAN.replace("10", "-1"), "memory.capacity"),
        (CLEAN.replace("none", "random"), "'random' is listed twice"),
        (CLEAN.replace("none", "nothing"), "unknown strategy 'nothing'"),
        (CLEAN.replace("{}", "{training: {epoch: 1}}"), "models.ofa.training.epoch"),
        (CLEAN + "metrics: [bleu5]", "unknown metric 'bleu5'"),
        (CLEAN + "sweeps: {a: {values: {b: {replay.evry: 1}}}}", "sweeps.a.values.b"),
        (CLEAN + "name: !!python/object/apply:os.getcwd []", "line 7"),
        (CLEAN.replace("none", "{label: ../up, selection: random}"), "label"),
        (CLEAN.replace("learning_rate: 0.00005", "betas: [0.9, 1.5]"), "training.betas"),
        ("", "must hold"),
        (CLEAN.replace("ofa: {}", "ofa:"), "`ofa: {}`"),
        pytest.param("#" * 1_000_001, "limit", id="huge"),
        pytest.param(f"name: {'[' * 500}{']' * 500}", "line 1: parameters may nest 20 deep", id="deep"),
        pytest.param(ALIASES, "20,000 values, aliases included", id="aliases"),
        ("name: &own [*own]", "cannot hold itself"),
        ("extends: study.yaml", "extends itself"),
        ("extends: catalog", "neither a parameter file nor a profile (catalogue)"),
        (CLEAN.replace("none", "{label: my idea, selection: random}"), "the label 'my idea' names a folder"),
        (CLEAN.replace("ofa: {}", "big: {}"), "Unknown kind of models.big"),
        (CLEAN.replace("ofa: {}", "big: {kind: ofa, widht: 8}"), "'models.big.widht'; did you mean 'width'?"),
        (CLEAN.replace("none", "{label: own, method: ewk}"), "unknown method 'ewk'"),
    ],
)
def test_a_mistake_is_named_in_one_line(tmp_path, content, words):
    with pytest.raises(AlcieError, match=re.escape(words)) as error:
        read(tmp_path, content)
    assert "\n" not in str(error.value)


def test_names_that_look_like_other_things_stay_text(tmp_path):
    more = "data: {domains: {no: [007, 010, no, 2024-01-01]}, lowercase: yes}\nseeds: [010]\ncache: off\n"
    parameters = read(tmp_path, CLEAN + more)
    assert parameters.data.domains == {"no": ["007", "010", "no", "2024-01-01"]}
    assert (parameters.data.lowercase, parameters.seeds, parameters.cache) == (True, [10], None)


def test_overrides_are_dotted_keys_with_yaml_values():
    overrides = parse_assignments(["seeds=[1, 2]", "memory.capacity=null", "models.ofa.training.epochs=7"])
    parameters = load_parameters("quick", overrides)
    assert (parameters.seeds, parameters.memory.capacity) == ([1, 2], None)
    assert {
        settings.model_name for settings in run_settings(parameters) if settings.training.epochs == 7
    } == {"ofa"}


def test_an_override_of_training_beats_the_models_own_unless_that_is_overridden_too():
    def epochs(source, overrides):
        return {
            settings.model_name: settings.training.epochs
            for settings in run_settings(load_parameters(source, overrides))
        }

    assert epochs("cpu", {"training.epochs": 1}) == {"blip2": 1, "ofa": 1}
    assert epochs(load_parameters("cpu"), {"training": {"epochs": 1}}) == {"blip2": 1, "ofa": 1}
    assert epochs("cpu", {"models.ofa.training.epochs": 2, "training.epochs": 1}) == {"blip2": 1, "ofa": 2}


def test_a_strategy_gets_truth_values_and_numbers_as_arguments(tmp_path):
    variant = "{label: own, selection: random, arguments: {a: no, b: 1e-1, c: 'no', d: '1e-1', e: On}}"
    arguments = read(tmp_path, CLEAN.replace("none", variant)).strategies[0].arguments
    assert arguments == {"a": False, "b": 0.1, "c": "no", "d": "1e-1", "e": True}


def test_a_sweep_does_not_bring_back_a_model_that_is_left_out(small):
    (study,) = sweep_studies(small("out", sweeps={"width": {"values": {"wide": {"models.blip2.width": 64}}}}))
    assert list(study.models.chosen()) == ["ofa"]


def test_a_variant_overrides_the_study_for_itself_alone(small):
    variant = {
        "label": "often",
        "selection": "random",
        "replay": {"every": 2},
        "arguments": {"probability": 1},
    }
    plain, often, unbounded = run_settings(small("out", strategies=["random", variant, "random_unbounded"]))
    assert (plain.replay.every, often.replay.every) == (8, 2)
    assert (often.name, often.arguments) == ("ofa-often-42", {"probability": 1})
    assert (often.memory.capacity, unbounded.memory.capacity) == (8, None)


def test_options_add_a_strategy_or_seed_that_is_not_listed(small):
    parameters, choice = widen(small("out"), None, ["Herding"], [7])
    assert [settings.name for settings in run_settings(parameters) if choice.holds(settings)] == [
        "ofa-herding-7"
    ]


def test_a_sweep_is_a_study_for_each_value(small):
    sweep = {"strategies": ["random"], "values": {"few": {"memory.capacity": 2}}}
    (study,) = sweep_studies(small("out", sweeps={"size": sweep}))
    assert (study.out, study.memory.capacity, len(study.strategies)) == (Path("out/sweeps/size/few"), 2, 1)


def test_a_notebook_refuses_a_parameter_that_papermill_would_only_warn_about():
    namespace = {"profile": "quick", "out": "here", "In": ["# Parameters\nsedes = [1]\n"]}
    with pytest.raises(AlcieError, match="sedes"):
        notebook_parameters(namespace)
    assert notebook_parameters(namespace | {"In": ["# Parameters\nseeds = [1]\n"]}).seeds == [1]


def test_a_notebook_with_a_study_or_with_nothing_trains_nothing():
    cell, empty = ["# Parameters\nseeds = [1]\n"], {"profile": None, "out": None, "study": None}
    assert notebook_parameters(empty) is None
    assert notebook_parameters(empty | {"profile": "tiny", "study": "figures/cpu", "In": cell}) is None
    assert notebook_parameters(empty | {"In": cell}) == load_parameters("quick", {"seeds": [1]})
    assert notebook_parameters(empty | {"profile": "tiny"}) == load_parameters("tiny")


def test_a_users_kind_is_imported_by_loading_and_not_by_validating(tmp_path):
    (file := tmp_path / "widening.py").write_text(
        "import alcie\nclass Kind(alcie.ModelSettings):\n    width: int = 8\n    max_tokens: int = 9\n"
        "    def build(self): ...\n"
    )
    plain = Parameters(models={"own": {"kind": f"{file}:Kind"}})
    assert "widening" not in sys.modules
    own = load_parameters(plain, {"models.own.lose_letters": True}).models.own
    assert (own.width, own.max_tokens, own.lose_letters) == (8, 9, True)
    with pytest.raises(AlcieError, match="'models.own.widht'; did you mean 'width'"):
        load_parameters(plain, {"models.own.widht": 4})


def test_a_group_from_papermill_changes_only_the_keys_that_it_names():
    cell = "# Parameters\ndata = {'path': 'X'}\ntraining = {'epochs': 1}\n"
    given = notebook_parameters({"profile": "cpu", "out": "here", "In": [cell]})
    assert given == load_parameters("cpu", {"data.path": "X", "training.epochs": 1})
    assert given.data.train_per_domain == 280


def test_a_file_that_extends_a_profile_equals_it_with_those_keys_set(tmp_path):
    own = read(
        tmp_path, "extends: cpu\ndata: {path: X}\nmodels: {ofa: null, blip2: {}}\ntraining: {epochs: 2}"
    )
    same = {
        "data.path": "X",
        "models.ofa": None,
        "training.epochs": 2,
        "name": "study",
        "out": "results/study",
    }
    assert own == load_parameters("cpu", same)
    assert {(run.model.width, run.training.epochs) for run in run_settings(own)} == {(384, 2)}


def test_a_domain_map_replaces_the_one_that_it_extends(tmp_path):
    (tmp_path / "base.yaml").write_text(CLEAN + "data: {domains: {hats: [hat]}}")
    own = read(tmp_path, "extends: base.yaml\ndata: {domains: {st. moritz: [ski]}}")
    assert own.data.domains == {"st. moritz": ["ski"]}


def test_the_manual_names_every_parameter():
    def names(kind):
        ours = [inner for inner in kind.__subclasses__() if inner.__module__.startswith("alcie.")]
        return [*kind.model_fields, *(name for inner in ours for name in names(inner))]

    manual = " ".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in names(Settings) if not re.search(rf"[`.]{name}`|\b{name}: ", manual)] == []


def test_the_evidence_profile_extends_the_study_of_cpu():
    cpu, evidence = (
        {settings.name: settings for settings in run_settings(load_parameters(name))}
        for name in ("cpu", "evidence")
    )
    shared = cpu.keys() & evidence.keys()
    assert len(shared) == 18 and all(cpu[name] == evidence[name] for name in shared)
    assert load_parameters("cpu").data == load_parameters("evidence").data
