"""A stranger's run folder runs none of its author's code, unless the user says so."""

# ruff: noqa: F811
import json
from pathlib import Path

import pytest
from stored_folders import attempt, edit_json, unpack, workplace  # noqa: F401

import alcie

RUN = Path("finished/runs/blip2-diversity-42")
PHOTOGRAPH = "photograph.png"
STRANGER = "import pathlib\npathlib.Path('ran').touch()\n\nclass Code:\n    pass\n"
HF = {"kind": "hf", "checkpoint": "checkpoint"}
COMMANDS = {
    "caption": ["caption", RUN, PHOTOGRAPH],
    "export": ["export", RUN, "--out", "new"],
    "learn": ["learn", RUN, "--data", "tops/shop.csv", "--domain", "tops", "--out", "new"],
    "dry run": ["learn", RUN, "--data", "tops/shop.csv", "--domain", "tops", "--dry-run"],
    "forget": ["forget", RUN, "--domain", "bottoms", "--out", "new"],
}
USES = {
    "kind": COMMANDS,
    "method": ["caption", "export", "learn", "dry run"],
    "selection": ["learn", "dry run"],
    "metric": ["learn", "dry run", "forget"],
    "reader": ["learn", "dry run"],
}


@pytest.fixture(autouse=True)
def folder(workplace):
    unpack(workplace, "inputs", "finished")
    Path(PHOTOGRAPH).write_bytes(next(Path("tops").glob("*.png")).read_bytes())
    Path("stranger.py").write_text(STRANGER)


def plant(what, name="stranger.py:Code", command=None):
    """Name the code in the run's manifest, where nothing else stops the command first."""

    def change(manifest):
        parameters = manifest["parameters"]
        if command == "export":
            parameters["model"] = dict(HF)
        if command == "forget":
            parameters["method"] = "experts"
        if what == "kind":
            parameters["model"]["kind"] = name
        elif what == "metric":
            manifest["scoring"]["metrics"].append(name)
        elif what == "reader":
            manifest["data"]["settings"]["reader"] = name
        else:
            parameters |= {what: name, "source" if what == "selection" else "method_source": "file-0"}

    edit_json(RUN / "manifest.json", change)


@pytest.mark.parametrize(("what", "command"), [(what, command) for what in USES for command in USES[what]])
def test_named_code_is_refused_with_its_file(attempt, what, command):
    plant(what, command=command)
    status, _, errors = attempt(*COMMANDS[command])
    assert not Path("ran").exists()
    assert status == 2 and not Path("new").exists()
    assert all(words in errors for words in (str(RUN / "manifest.json"), "stranger.py:Code", "--trust-code"))


@pytest.mark.parametrize("name", ["stranger:Code", "stranger.Code"])
def test_the_functions_refuse_it_too_however_it_is_named(name):
    plant("kind", name)
    for use in (
        lambda: alcie.load(RUN),
        lambda: alcie.caption(RUN, PHOTOGRAPH),
        lambda: alcie.learn(RUN, "tops/shop.csv", "tops", "new"),
    ):
        with pytest.raises(alcie.AlcieError) as error:
            use()
        assert not Path("ran").exists()
        assert name in str(error.value) and "trust_code=True" in str(error.value)


@pytest.mark.parametrize("command", COMMANDS)
def test_trusted_code_is_run(attempt, command):
    plant("kind", command=command)
    status, _, errors = attempt(*COMMANDS[command], "--trust-code")
    assert Path("ran").exists() and status == 2 and "must be a subclass of alcie.ModelSettings" in errors


@pytest.mark.parametrize("command", ["caption", "export", "dry run"])
def test_a_checkpoints_own_code_is_refused(attempt, command):
    Path("checkpoint").mkdir()
    Path("checkpoint/stranger.py").write_text(STRANGER)
    config = {"model_type": "stranger", "auto_map": {"AutoConfig": "stranger.Code"}}
    Path("checkpoint/config.json").write_text(json.dumps(config))
    model = HF | {"trust_remote_code": True}
    edit_json(RUN / "manifest.json", lambda manifest: manifest["parameters"].update(model=model))
    status, _, errors = attempt(*COMMANDS[command])
    assert not Path("ran").exists()
    assert status == 2 and "the checkpoint 'checkpoint'" in errors and "--trust-code" in errors


@pytest.mark.parametrize(
    "smuggled",
    [
        {"strategies": ["stranger.py:Code"]},
        {"models": {"other": {"kind": "stranger.py:Code"}}},
        {"data": {"path": "tops/shop.csv", "reader": "stranger.py:Code"}},
    ],
    ids=min,
)
def test_other_parameters_cannot_ride_along_with_the_metrics(attempt, smuggled):
    edit_json(RUN / "manifest.json", lambda manifest: manifest["scoring"].update(smuggled))
    status, _, errors = attempt(*COMMANDS["dry run"])
    assert not Path("ran").exists()
    assert status == 2 and f"scoring cannot hold '{min(smuggled)}'" in errors


def test_looking_at_a_study_or_adding_to_it_runs_nothing(attempt):
    for what in USES:
        plant(what)
    own = {"models": {"blip2": {"kind": "stranger.py:Code"}}, "metrics": ["stranger.py:Code"]}
    edit_json(Path("finished/study.json"), lambda study: study["parameters"].update(own))
    assert "6 finished" in attempt("status", "finished").printed
    assert len(alcie.load_results("finished").runs) == 6
    for more in ([], ["--dry-run"]):
        status, _, errors = attempt("run", "study.yaml", "--out", "finished", *more)
        assert not Path("ran").exists()
        assert status == 2 and f"{RUN} was made with" in errors
