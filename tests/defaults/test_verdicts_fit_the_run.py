"""A verdict claims no more than its evidence shows, and its advice fits the run. All numbers are simulated."""

import pytest
from bs4 import BeautifulSoup
from commands import succeed
from drawing import draw, only_notebooks
from report.simulated import write_study

from alcie.base.files import read_csv, read_json, write_csv, write_json
from alcie.cli.studies import verdict

STEADY = {"replay": {"mode": "periodic", "every": 1}}
NO_MEMORY = {"selection": "none", "memory": None, "replay": None}


def edit(folder, file, change):
    for path in folder.glob(f"runs/*/{file}"):
        write_csv(path, change(read_csv(path)))


def study(folder, strategies, retrieval=0.7, settings=None, **shape):
    """Each domain is learned to 0.6, and the earlier ones fall. The constant caption scores 0.3."""
    write_study(folder, strategies, **{"seeds": [0]} | shape)
    edit(folder, "controls.csv", lambda rows: rows.replace({"score": {0.7: retrieval}}))
    for path in folder.glob("runs/*/manifest.json"):
        manifest = read_json(path)
        write_json(path, manifest | {"parameters": manifest["parameters"] | (settings or {})})
    return folder


@pytest.fixture
def said(capsys):
    """The last lines of `alcie run`, `learn` and `reproduce`."""

    def printed(folder):
        verdict(folder)
        return capsys.readouterr().out

    return printed


@pytest.mark.parametrize(("products", "wobble"), [(2, 0), (2, 0.001), (4, 0)])
def test_few_products_with_like_gains_do_not_beat_every_control(tmp_path, said, products, wobble):
    study(tmp_path, ["random"], retrieval=0.5, domains=["bags"])
    edit(tmp_path, "items.csv", lambda rows: rows.head(2 * products))
    ours = read_csv(tmp_path / "runs/blip2-random-0/items.csv").drop(columns="after_domain")
    theirs = ours.assign(control="nearest_neighbour", rouge_l=ours["rouge_l"] - 0.1 - wobble * ours.index)
    write_csv(tmp_path / "runs/blip2-random-0/control_items.csv", theirs)
    text = said(tmp_path)
    assert "beats every control" not in text.lower()
    assert "may be chance" in text


def test_a_slight_lead_over_a_control_with_no_scores_by_image_may_be_chance(tmp_path, said):
    text = said(study(tmp_path, ["random"], retrieval=1.4 / 3 - 0.001))
    assert "beats every control" not in text.lower()
    assert "may be chance" in text


@pytest.mark.parametrize(
    ("strategy", "settings", "offered", "withheld"),
    [
        ("derpp", STEADY, "memory.capacity", "steady_replay"),
        ("my_name_for_it", STEADY, "memory.capacity", "steady_replay"),
        ("random_unbounded", {"memory": {"capacity": None}}, "steady_replay", "memory.capacity"),
        ("experts", NO_MEMORY | {"method": "experts"}, "steady_replay", "memory.capacity"),
    ],
)
def test_a_run_that_forgot_is_offered_only_what_it_lacks(
    tmp_path, said, strategy, settings, offered, withheld
):
    advice = said(study(tmp_path, [strategy], 0.55, settings)).partition("and then forgot.")[2]
    assert offered in advice and withheld not in advice


def test_a_study_that_has_tried_steady_replay_is_not_told_to(tmp_path, said):
    advice = said(study(tmp_path, ["random_unbounded", "steady_replay"], 0.55)).partition("and then forgot.")[
        2
    ]
    assert advice and "steady_replay" not in advice


def test_a_pretrained_captioner_is_not_told_to_try_one(tmp_path, said):
    model = {"model": {"kind": "hf", "checkpoint": "HuggingFaceTB/SmolVLM-256M-Instruct"}}
    text = said(study(tmp_path, ["random"], settings=model, models=["smolvlm"]))
    assert "more images a domain" in text and "pretrained" not in text


@pytest.mark.slow
def test_a_study_without_any_memory_has_a_report(tmp_path):
    study(tmp_path, ["experts"], settings=NO_MEMORY | {"method": "experts"})
    edit(tmp_path, "buffer.csv", lambda rows: rows.head(0))
    edit(tmp_path, "phases.csv", lambda rows: rows.assign(buffer_size=0, buffer_bytes=0, replayed=0))
    settings = draw(tmp_path)["table_4_1"].data.set_index("Hyperparameter").iloc[:, 0]
    assert (settings["Memory capacity"], settings["Replay frequency"]) == ("no memory", "never")


@pytest.fixture(scope="module")
def declared_without_a_floor(tmp_path_factory):
    folder = study(tmp_path_factory.mktemp("declared"), ["none", "random"], seeds=[1, 2])
    edit(folder, "controls.csv", lambda rows: rows.query("control != 'wrong_domain'"))
    declared = {"confirmatory": {"models": ["blip2"], "strategies": ["none"], "seeds": [1, 2]}}
    write_json(folder / "study.json", read_json(folder / "study.json") | {"parameters": declared})
    succeed("report", folder, *only_notebooks(folder, "08"))
    return folder / "figures"


@pytest.mark.slow
def test_a_raw_retention_is_called_raw(declared_without_a_floor):
    text = (declared_without_a_floor / "findings.md").read_text("utf-8")
    assert "keeps" not in text
    assert "raw retention of 67%" in text


@pytest.mark.slow
def test_the_declared_answer_is_short_and_stands_once(declared_without_a_floor):
    answer = (declared_without_a_floor / "answer_text.md").read_text("utf-8").split("\n\n")[1]
    page = BeautifulSoup(declared_without_a_floor.with_name("report.html").read_text("utf-8"), "html.parser")
    assert " ".join(page.get_text().split()).count(answer) == 1
    assert max(len(sentence.split()) for sentence in answer.split(". ")) <= 15
