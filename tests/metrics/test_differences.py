import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from drawing import draw

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, write_csv, write_json
from alcie.config.loading import load_parameters
from alcie.metrics.power import detectable, seeds_needed
from alcie.metrics.statistics import paired_difference
from alcie.results.comparing import compare, waiting
from alcie.results.declarations import declaration_to_record
from alcie.results.loading import load_results
from alcie.results.pilot import outlook
from alcie.results.tables import Unavailable

DOMAINS = ["bags", "shoes"]
CELLS = [("test", "bags", "bags"), ("validation", "shoes", "bags"), *(("test", "shoes", d) for d in DOMAINS)]
COLUMNS = ["split", "after_domain", "test_domain", "id", "product"]
IMAGES = pd.DataFrame(
    [(*cell, f"{cell[2]}{n}", f"{cell[2]}{n // 2}") for cell in CELLS for n in range(40)], columns=COLUMNS
)
FINAL = (IMAGES["split"] == "test") & (IMAGES["after_domain"] == "shoes")
EFFECTS = {"random": 0, "none": -0.2, "diversity": 0.001, "balanced_replay": 0.1}
DECLARED = {"models": ["blip2"], "strategies": ["none", "diversity", "balanced_replay"], "seeds": [1, 2, 3]}


def add_run(out, strategy, seed, model="blip2", noise=0.002, metric="rouge_l", parameters=()):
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
    parameters = {"model": {"checkpoint": "simulated"}, **dict(parameters)}
    key = {"model": model, "strategy": strategy, "seed": seed, "parameters": parameters}
    write_json(folder / "manifest.json", {"format": 2, "finished": True, "description": "simulated", **key})


def study(out, strategies=EFFECTS, seeds=(1, 2, 3), declared=None, **run):
    parameters = {"confirmatory": declared} if declared else {}
    write_json(out / "study.json", {"format": 2, "name": "simulated", "parameters": parameters})
    data = {"name": "simulated numbers", "synthetic": True, "split_by": "product", "domains": DOMAINS}
    write_json(out / "data/summary.json", data)
    for strategy in strategies:
        for seed in seeds:
            add_run(out, strategy, seed, **run)
    return load_results(out)


def rows(results):
    return compare(results).query("exploratory").set_index(["model", "strategy"])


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
    said = draw(tmp_path, "08", only="differences_table")["differences_table"].text
    assert re.search(r"Balanced replay +0 of 3 +40 +\+0.100 .* better +possible", said)
    assert re.search(r"No memory +3 of 3 +40 +-0.200 .* worse +ruled out", said)


@pytest.mark.parametrize("of", ["just_learned", "BWT"])
def test_another_summary_is_compared_in_the_same_way(tmp_path, of):
    results = study(tmp_path)
    by_seed = results.summaries.pivot(index="seed", columns="strategy", values=of)
    expected = by_seed.sub(by_seed.pop("none"), axis=0).mean().to_dict()
    assert compare(results, "none", of=of).set_index("strategy")["difference"].to_dict() == pytest.approx(
        expected
    )


def test_an_interval_uses_shared_seeds_alone_and_no_other_strategy(tmp_path):
    study(tmp_path, ["random", "none"], model="ofa")
    add_run(tmp_path, "none", 7, model="ofa")
    add_run(tmp_path, "hybrid", 7, model="ofa")
    results = study(tmp_path)
    found = rows(results)
    assert found.loc["ofa"].index.tolist() == ["none"] and (found["seeds"] == 3).all()
    items = results.gather("items.csv").query(
        "model == 'ofa' and split == 'test' and after_domain == 'shoes'"
    )
    scores = items.pivot(index=COLUMNS[2:], columns=["strategy", "seed"], values="rouge_l")
    expected = paired_difference((scores["none"] - scores["random"]).dropna(axis=1))
    for model in ("ofa", "blip2"):
        interval = found.loc[(model, "none"), ["low", "high"]].tolist()
        assert interval == pytest.approx([expected.low, expected.high], abs=1e-9)


def test_one_seed_decides_nothing_and_says_why(tmp_path):
    found, drawn = rows(study(tmp_path, seeds=[1])), draw(tmp_path, "08", only="differences_")
    assert set(found["verdict"]) == {"undecided"} and found.loc[("blip2", "none"), "high"] < -0.19
    assert "over test products alone" in drawn["differences_figure"].note
    assert "Interval over products alone" in drawn["differences_table"].text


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
    with pytest.raises(Unavailable, match=reason):
        compare(study(tmp_path, seeds=[1], **arguments))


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
        compare(results)


@pytest.mark.slow
def test_a_process_without_torch_gives_the_same_verdicts(tmp_path):
    results = study(tmp_path, ["random", "hybrid"])
    code = (
        "import sys, alcie; from alcie.results.comparing import compare; "
        "print(compare(alcie.load_results(sys.argv[1])).to_json(), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert output == f"{compare(results).to_json()} False\n"


def test_one_seed_has_no_interval_beside_those_of_several(tmp_path):
    add_run(tmp_path, "hybrid", 1)
    results = study(tmp_path)
    found = rows(results).loc["blip2"]
    assert found["low"].isna().to_dict() == {label: label == "hybrid" for label in found.index}
    assert not found.loc["hybrid", "gain_ruled_out"]


def test_a_variant_is_also_compared_with_its_plain_selection(tmp_path):
    for seed in (1, 2):
        add_run(
            tmp_path, "nearest", seed, parameters={"selection": "diversity", "arguments": {"pick": "nearest"}}
        )
    found = rows(study(tmp_path)).query("strategy == 'nearest'").set_index("baseline")["difference"]
    assert found.to_dict() == pytest.approx({"random": 0, "diversity": -0.001}, abs=5e-4)


def declared_rows(folder):
    return compare(load_results(folder)).query("not exploratory").set_index("strategy")


def test_declared_verdicts_find_what_was_planted_and_no_other_run_moves_them(tmp_path):
    study(tmp_path, declared=DECLARED)
    before, drawn = declared_rows(tmp_path), draw(tmp_path, "08", only="answer|differences_")
    assert before["verdict"].tolist() == ["worse", "undecided", "better"]
    assert before["gain_ruled_out"].tolist() == [True, True, False]
    assert drawn["answer_text"].note == (
        "With BLIP-2, Balanced replay proved better than Random (DEL+). Worse: No memory. Undecided: Diversity."
    )
    assert re.search(
        r"No memory +3 of 3 +-0.200 .* worse +<0.001 +ruled out", drawn["differences_confirmatory"].text
    )
    assert drawn["answer"].kind == "figure" and drawn["differences_table"].kind == "unavailable"

    for strategy, seed in [("hybrid", 1), ("hybrid", 2), ("herding", 3), ("random", 4), ("diversity", 4)]:
        add_run(tmp_path, strategy, seed, noise=0.3)
    add_run(tmp_path, "random", 1, model="ofa")
    pd.testing.assert_frame_equal(declared_rows(tmp_path), before)
    assert rows(load_results(tmp_path)).loc["blip2"].index.tolist() == ["hybrid", "herding"]


def test_the_declared_baseline_metric_and_margin_are_used(tmp_path):
    own = {"baseline": "none", "strategies": ["random"], "metric": "cider", "margin": 0.5}
    study(tmp_path, ["none", "random"], declared=DECLARED | own, metric="cider")
    found = declared_rows(tmp_path).loc["random"]
    assert (round(found["difference"], 2), found["verdict"], found["gain_ruled_out"]) == (0.2, "better", True)


def test_there_is_no_verdict_until_every_declared_run_is_scored(tmp_path):
    study(tmp_path, seeds=[1, 2, 4, 5], declared=DECLARED)
    shutil.rmtree(tmp_path / "runs/blip2-none-1")
    missing = "2 of the 3 declared seeds are missing or unfinished (1 and 3)"
    drawn = draw(tmp_path, "08", only="answer|differences_")
    assert drawn.pop("answer_text").note == f"There is no verdict yet: {missing}."
    assert len(drawn) == 4
    for exhibit in drawn.values():
        assert exhibit.kind == "unavailable" and missing in exhibit.note


def test_a_declared_run_without_its_images_scores_gives_no_verdict(tmp_path):
    results = study(tmp_path, declared=DECLARED)
    (tmp_path / "runs/blip2-none-2/items.csv").unlink()
    with pytest.raises(AlcieError, match="blip2-none-2 .* lacks its items.csv"):
        compare(results)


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
        assert waiting(results).startswith("2 of the 2 declared seeds")
        assert "pilot" not in results.study["parameters"]
