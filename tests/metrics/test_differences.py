import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, write_csv, write_json
from alcie.config.loading import load_parameters
from alcie.metrics.power import detectable, seeds_needed
from alcie.metrics.statistics import paired_difference
from alcie.report import (
    answer_figure,
    answer_note,
    confirmatory_table,
    difference_figure,
    difference_table,
    load_results,
)
from alcie.report.answer import answer
from alcie.report.differences import verdicts
from alcie.report.pilot import outlook
from alcie.results.declarations import declaration_to_record

DOMAINS = ["bags", "shoes"]
CELLS = [("test", "bags", "bags"), ("validation", "shoes", "bags"), *(("test", "shoes", d) for d in DOMAINS)]
COLUMNS = ["split", "after_domain", "test_domain", "id", "product"]
IMAGES = pd.DataFrame(
    [(*cell, f"{cell[2]}{n}", f"{cell[2]}{n // 2}") for cell in CELLS for n in range(40)], columns=COLUMNS
)
FINAL = (IMAGES["split"] == "test") & (IMAGES["after_domain"] == "shoes")
EFFECTS = {"random": 0, "none": -0.2, "diversity": 0.001, "balanced_replay": 0.1}
DECLARED = {"models": ["blip2"], "strategies": ["none", "diversity", "balanced_replay"], "seeds": [1, 2, 3]}


def add_run(out, strategy, seed, model="blip2", noise=0.002, metric="rouge_l", **manifest):
    """Seeds and images differ far more than strategies do, so only paired differences find the effects."""
    folder, own = out / f"runs/{model}-{strategy}-{seed}", np.random.default_rng([seed, len(strategy)])
    scores = np.random.default_rng(seed).uniform(0.2, 0.5, len(IMAGES)) + seed / 20
    scores += np.where(FINAL, EFFECTS.get(strategy, 0), len(strategy) / 100) + own.normal(
        0, noise, len(IMAGES)
    )
    items = IMAGES.assign(**{metric: scores})
    cells = items.groupby(COLUMNS[:3])[metric].mean().reset_index(name="score")
    write_csv(folder / "items.csv", items)
    write_csv(folder / "scores.csv", cells.assign(metric=metric))
    write_json(folder / "scoring.json", {"metrics": {metric: "simulated"}})
    key = {"model": model, "strategy": strategy, "seed": seed, "parameters": {}, **manifest}
    write_json(folder / "manifest.json", {"format": 1, "finished": True, "description": "simulated", **key})


def study(out, strategies=EFFECTS, seeds=(1, 2, 3), declared=None, **run):
    parameters = {"confirmatory": declared} if declared else {}
    write_json(out / "study.json", {"format": 1, "name": "simulated", "parameters": parameters})
    data = {"name": "simulated numbers", "synthetic": True, "split_by": "product", "domains": DOMAINS}
    write_json(out / "data/summary.json", data)
    for strategy in strategies:
        for seed in seeds:
            add_run(out, strategy, seed, **run)
    return load_results(out)


def rows(results):
    difference_table(results)
    return read_csv(results.out / "figures/differences_table.csv").set_index(["model", "strategy"])


def test_planted_effects_are_found_and_equal_the_differences_in_acc(tmp_path):
    add_run(tmp_path, "hybrid", 1, noise=0.2)
    add_run(tmp_path, "hybrid", 2, noise=0.2)
    results = study(tmp_path)
    found = rows(results).loc["blip2"]
    expected = {
        "none": "worse",
        "diversity": "equivalent",
        "hybrid": "undecided",
        "balanced_replay": "better",
    }
    assert found["verdict"].to_dict() == expected
    assert (found["products"] == 40).all() and found["exploratory"].all()
    acc = results.summaries.pivot(index="seed", columns="strategy", values="ACC")
    assert found["difference"].to_dict() == pytest.approx(
        {s: (acc[s] - acc["random"]).mean() for s in expected}
    )
    (line,) = verdicts(results)
    assert "Better: Balanced replay +0.100 (" in line and "Worse: No memory -0.200 (" in line


def test_an_interval_uses_shared_seeds_alone_and_no_other_strategy(tmp_path):
    study(tmp_path, ["random", "none"], model="ofa")
    add_run(tmp_path, "none", 7, model="ofa")
    add_run(tmp_path, "hybrid", 7, model="ofa")
    results = study(tmp_path)
    found = rows(results)
    assert found.loc["ofa"].index.tolist() == ["none"] and (found["seeds"] == 3).all()
    assert "7" not in found["source"].iloc[0]
    items = results.gather("items.csv").query(
        "model == 'ofa' and split == 'test' and after_domain == 'shoes'"
    )
    scores = items.pivot(index=COLUMNS[2:], columns=["strategy", "seed"], values="rouge_l")
    expected = paired_difference((scores["none"] - scores["random"]).dropna(axis=1))
    for model in ("ofa", "blip2"):
        interval = found.loc[(model, "none"), ["low", "high"]].tolist()
        assert interval == pytest.approx([expected.low, expected.high], abs=1e-9)


@pytest.mark.slow
def test_one_seed_decides_nothing_and_says_why(tmp_path):
    results = study(tmp_path, seeds=[1])
    found, figure = rows(results), difference_figure(results)
    assert set(found["verdict"]) == {"undecided"} and found.loc[("blip2", "none"), "high"] < -0.19
    assert figure.kind == "figure" and (tmp_path / "figures/differences_figure.png").is_file()
    assert answer(results).endswith("of 1 pair of runs, but one seed decides nothing.")
    for text in (" ".join(verdicts(results)), figure.note, difference_table(results).note):
        assert "two trained models differ, but not that their strategies do" in text


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"strategies": ["none", "hybrid"]}, "no scores for Random"),
        ({"strategies": ["random"]}, "no other strategy"),
        ({"metric": "cider"}, "no scores for ROUGE-L"),
        ({"strategies": []}, "items.csv"),
    ],
)
def test_what_cannot_be_compared_is_unavailable(tmp_path, arguments, reason):
    exhibit = difference_table(study(tmp_path, seeds=[1], **arguments))
    assert exhibit.kind == "unavailable" and reason in exhibit.note


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda items: items[:-1], "blip2-none-1 .* lacks test images"),
        (lambda items: items[:40], "blip2-none-1 .* lacks test images"),
        (lambda items: items.drop(columns="rouge_l"), "blip2-none-1 .* lacks test images"),
        (lambda items: pd.concat([items, items[-1:]]), "an image twice"),
        (lambda items: items.assign(rouge_l="0,5"), "not a number"),
    ],
)
def test_damaged_item_scores_are_refused(tmp_path, damage, message):
    results, file = study(tmp_path, ["random", "none"], [1, 2]), tmp_path / "runs/blip2-none-1/items.csv"
    write_csv(file, damage(read_csv(file)))
    with pytest.raises(AlcieError, match=message):
        difference_table(results)


@pytest.mark.slow
def test_a_process_without_torch_gives_the_same_verdicts(tmp_path):
    results = study(tmp_path, ["random", "hybrid"])
    code = (
        "import sys; from alcie.report import differences, load_results; "
        "print(*differences.verdicts(load_results(sys.argv[1])), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert output == f"{' '.join(verdicts(results))} False\n"


def test_one_seed_has_no_interval_beside_those_of_several(tmp_path):
    add_run(tmp_path, "hybrid", 1)
    results = study(tmp_path)
    found = rows(results).loc["blip2"]
    assert found["low"].isna().to_dict() == {label: label == "hybrid" for label in found.index}
    assert not found.loc["hybrid", "gain_ruled_out"] and "no interval here" in difference_table(results).note


def test_a_variant_is_also_compared_with_its_plain_selection(tmp_path):
    for seed in (1, 2):
        add_run(
            tmp_path, "nearest", seed, parameters={"selection": "diversity", "arguments": {"pick": "nearest"}}
        )
    found = rows(study(tmp_path)).query("strategy == 'nearest'").set_index("baseline")["difference"]
    assert found.to_dict() == pytest.approx({"random": 0, "diversity": -0.001}, abs=5e-4)


def test_the_exploratory_answer_counts_pairs_of_the_thesiss_selections(tmp_path):
    assert answer(study(tmp_path)) == (
        "Exploratory: by mean ROUGE-L at the end, Diversity ended below Random (DEL+) in 0 of 3 pairs of runs, "
        "and uncorrected intervals show none to be better; a gain of 0.01 is ruled out for all."
    )


def declared_rows(folder):
    confirmatory_table(load_results(folder))
    return read_csv(folder / "figures/differences_confirmatory.csv").set_index("strategy")


@pytest.mark.slow
def test_declared_verdicts_find_what_was_planted_and_no_other_run_moves_them(tmp_path):
    results = study(tmp_path, declared=DECLARED)
    before, sentence = declared_rows(tmp_path), answer(results)
    assert before["verdict"].tolist() == ["worse", "undecided", "better"]
    assert before["gain_ruled_out"].tolist() == [True, True, False]
    assert sentence.endswith(
        "show Balanced replay to be better, and No memory to be worse; "
        "a gain of 0.01 is ruled out for No memory and Diversity."
    )
    assert (
        answer_figure(results).note.startswith(sentence) and difference_table(results).kind == "unavailable"
    )

    for strategy, seed in [("hybrid", 1), ("hybrid", 2), ("herding", 3), ("random", 4), ("diversity", 4)]:
        add_run(tmp_path, strategy, seed, noise=0.3)
    add_run(tmp_path, "random", 1, model="ofa")
    pd.testing.assert_frame_equal(declared_rows(tmp_path), before)
    assert answer(load_results(tmp_path)) == sentence
    assert rows(load_results(tmp_path)).loc["blip2"].index.tolist() == ["hybrid", "herding"]


def test_the_declared_baseline_metric_and_margin_are_used(tmp_path):
    own = {"baseline": "none", "strategies": ["random"], "metric": "cider", "margin": 0.5}
    study(tmp_path, ["none", "random"], declared=DECLARED | own, metric="cider")
    found = declared_rows(tmp_path).loc["random"]
    assert (round(found["difference"], 2), found["verdict"], found["gain_ruled_out"]) == (0.2, "better", True)


def test_there_is_no_verdict_until_every_declared_run_is_scored(tmp_path):
    study(tmp_path, seeds=[1, 2, 4, 5], declared=DECLARED)
    shutil.rmtree(tmp_path / "runs/blip2-none-1")
    results, missing = load_results(tmp_path), "2 of the 3 declared seeds are missing or unfinished (1 and 3)"
    assert answer_note(results).note == f"There is no verdict yet: {missing}."
    for exhibit in (confirmatory_table(results), answer_figure(results)):
        assert exhibit.kind == "unavailable" and missing in exhibit.note


def planned(**overrides):
    return load_parameters("confirm", overrides)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"seeds": [1001]}, "names '1002', which seeds lacks"),
        ({"confirmatory.strategies": ["hybird"]}, "names 'hybird', which strategies lacks"),
        ({"confirmatory.models": ["ofa"]}, "names 'ofa', which models lacks"),
        ({"metrics": ["cider"]}, "names 'rouge_l', which metrics lacks"),
        ({"confirmatory.strategies": ["random"]}, "'random' is listed twice"),
        ({"confirmatory.seeds": [1001]}, "at least 2"),
    ],
)
def test_a_declaration_that_cannot_be_met_is_refused(overrides, message):
    with pytest.raises(AlcieError, match=message):
        planned(**overrides)


def test_a_declaration_cannot_be_made_or_changed_after_its_runs(tmp_path):
    declared, wider = planned().confirmatory, planned(**{"confirmatory.margin": 0.05}).confirmatory
    recorded = declaration_to_record(tmp_path, declared)
    study(tmp_path, ["random"], [42], recorded["confirmatory"])
    assert declaration_to_record(tmp_path, wider)["confirmatory"]["margin"] == 0.05
    add_run(tmp_path, "random", 1001)
    assert declaration_to_record(tmp_path, declared) == declaration_to_record(tmp_path, None) == recorded
    with pytest.raises(AlcieError, match="too late to change confirmatory.margin"):
        declaration_to_record(tmp_path, wider)
    study(tmp_path, [])
    with pytest.raises(AlcieError, match="too late to declare"):
        declaration_to_record(tmp_path, declared)


def test_a_pilots_spread_gives_the_power_of_the_declared_seeds(tmp_path):
    results = study(tmp_path, ["random", "none"], noise=0.05)
    items = results.gather("items.csv").query("split == 'test' and after_domain == 'shoes'")
    scores = items.pivot(index=COLUMNS[2:], columns=["strategy", "seed"], values="rouge_l")
    spread = paired_difference(scores["none"] - scores["random"]).spread
    lines = {line.split()[0]: line.split()[1:] for line in outlook(planned(pilot=tmp_path))}
    *basis, smallest, _, needed = lines["blip2-none"]
    assert (basis, smallest) == (["3", "seeds"], f"{detectable(spread, 9, 0.05 / 16):.3f}")
    assert int(needed) == seeds_needed(spread, 0.01, 0.05 / 8)
    assert lines["blip2-hybrid"] == ["other", "strategies", *lines["blip2-none"][2:]]


def test_without_a_usable_pilot_the_power_is_unknown(tmp_path):
    study(tmp_path, seeds=[1])
    for pilot in (None, tmp_path, tmp_path / "absent"):
        (line,) = outlook(planned(pilot=pilot))
        assert line.startswith("Power: unknown") and "--set pilot=FOLDER" in line
    assert outlook(load_parameters("tiny")) == []


@pytest.mark.slow
def test_a_study_records_its_declaration_and_keeps_it_from_its_sweeps(tmp_path):
    from alcie.config.loading import sweep_studies
    from alcie.config.runs import Choice
    from alcie.runner.estimate import preview
    from alcie.runner.planning import open_study, plan_runs

    study(pilot := tmp_path / "pilot", model="ofa")
    declared = {"models": ["ofa"], "strategies": ["none"], "seeds": [1, 2]}
    own = {"strategies": ["none", "random"], "seeds": [1, 2], "metrics": ["rouge_l"], "out": tmp_path / "out"}
    parameters = load_parameters("tiny", own | {"confirmatory": declared, "pilot": pilot})
    assert [sweep.confirmatory for sweep in sweep_studies(parameters)] == [None, None]
    assert "Power of 2 seeds against random" in preview(parameters, Choice(seeds=[]), redo=False)
    for given in (parameters, load_parameters("tiny", own)):
        open_study(plan_runs(given, Choice(seeds=[])))
        results = load_results(parameters.out)
        assert answer(results).startswith("There is no verdict yet: 2 of the 2 declared seeds")
        assert "pilot" not in results.study["parameters"]
