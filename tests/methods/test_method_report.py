"""The comparison of methods, on simulated scores."""

import pandas as pd
import pytest
from drawing import draw
from report.simulated import DOMAINS, write_study
from report.test_costs import name_machine

import alcie
from alcie.base.files import read_csv, read_json, write_csv, write_json
from alcie.config.loading import sweep_studies
from alcie.config.runs import run_settings
from alcie.methods import METHODS, check_method


def compared(study):
    return draw(study, "14", only="methods_table$")["methods_table"].data


def write_methods(out, strategies, validation=0.5, test=None, setting="a", **more):
    write_study(out, strategies, **more)
    for run in out.glob("runs/*-experts-*"):
        manifest, scores = read_json(run / "manifest.json"), read_csv(run / "scores.csv")
        manifest["parameters"] |= {"method": "experts", "arguments": {"start": setting}}
        write_json(run / "manifest.json", manifest)
        for split, score in {"validation": validation, "test": test}.items():
            if score:
                scores.loc[scores["split"] == split, "score"] = score
        write_csv(run / "scores.csv", scores)
        write_csv(run / "kept.csv", pd.DataFrame({"logits": [1e6], "weights": [3e6]}))
        sent = [("test", domain, domain, 8) for domain in DOMAINS[1:]] + [("validation", "bags", "tops", 4)]
        sent += [("test", "bags", "bags", 2), ("test", "bags", "shoes", 6)]
        write_csv(
            run / "routes.csv", pd.DataFrame(sent, columns=["split", "test_domain", "expert", "images"])
        )
    return out


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    out = tmp_path_factory.mktemp("tuned")
    write_methods(out, ("none", "experts"), sweeps={"experts": {"values": dict.fromkeys("abc", {})}})
    for value, validation, test in (("a", 0.4, 0.9), ("b", 0.6, 0.3), ("c", 0.5, 0.7)):
        name_machine(write_methods(out / "sweeps/experts" / value, ("experts",), validation, test, value))
    return name_machine(out)


def test_a_setting_is_chosen_on_validation_images_though_another_tests_better(tuned):
    none, experts = compared(tuned).to_dict("records")
    assert (experts["setting"], experts["tries"], experts["ACC"]) == ("b", 3, pytest.approx(0.3))
    assert [experts[key] for key in ("images", "logits", "weights", "relative")] == [0.06, 1, 3, 1.25]
    assert (none["tries"], none["megabytes"]) == (1, 0)


def test_captioning_time_is_for_one_caption_so_joint_training_gains_nothing_by_writing_fewer(tmp_path):
    means = compared(name_machine(write_methods(tmp_path, ("none", "experts", "joint"))))
    times = means.set_index("strategy").loc[["none", "joint"]]
    # Each took 100 s. A domain has 12 held-out images, and is captioned 1 + 2 + 3 times in all, or once.
    assert times["captioning"].tolist() == pytest.approx([100_000 / 72, 100_000 / 36])
    assert times["relative_captioning"].tolist() == [1, 2]


def test_captioning_time_is_left_out_where_the_images_were_not_counted(tmp_path):
    summary = write_methods(tmp_path, ("none", "experts")) / "data/summary.json"
    write_json(summary, {key: value for key, value in read_json(summary).items() if key != "per_domain"})
    means = compared(tmp_path)
    assert means["captioning"].isna().all() and means["training_time"].notna().all()


@pytest.mark.parametrize(("own", "seeds"), [("a", 1), ("b", 3)])
def test_the_studys_further_seeds_count_only_if_it_has_the_chosen_setting(own, seeds, tmp_path):
    sweeps = {"experts": {"values": dict.fromkeys("ab", {})}}
    write_methods(tmp_path, ("experts",), setting=own, seeds=(1, 2, 3), sweeps=sweeps)
    for value, validation in (("a", 0.4), ("b", 0.6)):
        write_methods(
            tmp_path / "sweeps/experts" / value, ("experts",), validation, setting=value, seeds=(1,)
        )
    (experts,) = compared(tmp_path).to_dict("records")
    assert (experts["setting"], experts["tries"], experts["seeds"]) == ("b", 2, seeds)


@pytest.mark.slow
def test_the_table_the_figure_and_the_routers_confusions_are_drawn(tuned):
    drawn = draw(tuned, "14")
    assert [found.kind for found in drawn.values()] == ["table", "table", "figure", "table"]
    assert "*0.375±0.007*" in drawn["methods_table"].text and "1.25" in drawn["methods_costs"].text
    routed = drawn["methods_router"]
    assert routed.text.splitlines()[2].split()[-4:] == ["Bags", "25%", "75%", "0%"]
    assert "75.0%" in routed.note


def test_a_study_of_replay_alone_says_that_there_is_nothing_to_compare(tmp_path):
    drawn = draw(write_study(tmp_path, ("none", "random"), seeds=(1,)), "14")
    assert "other than replay" in drawn["methods_table"].note
    assert "has a router" in drawn["methods_router"].note


def test_the_profile_gives_every_method_three_tries_of_which_one_is_the_studys_own():
    parameters = alcie.load_parameters("methods")
    defaults, tries = {run.strategy: run.parameters() for run in run_settings(parameters)}, {}
    for study in sweep_studies(parameters):
        (run,) = run_settings(study)
        check_method(run)
        assert run.strategy == study.out.parent.name
        tries.setdefault(run.strategy, []).append(run.parameters())
    assert tries.keys() == METHODS.keys() - {"replay"}
    for name, own in tries.items():
        assert len(set(map(str, own))) == 3 and defaults[name] in own
