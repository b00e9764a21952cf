import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from alcie.base.files import read_csv, write_csv, write_json
from alcie.errors import AlcieError
from alcie.metrics.statistics import paired_difference
from alcie.report import difference_figure, difference_table, load_results
from alcie.report.differences import verdicts

DOMAINS = ["bags", "shoes"]
CELLS = [("test", "bags", "bags"), ("validation", "shoes", "bags"), *(("test", "shoes", d) for d in DOMAINS)]
COLUMNS = ["split", "after_domain", "test_domain", "id", "product"]
IMAGES = pd.DataFrame(
    [(*cell, f"{cell[2]}{n}", f"{cell[2]}{n // 2}") for cell in CELLS for n in range(40)], columns=COLUMNS
)
FINAL = (IMAGES["split"] == "test") & (IMAGES["after_domain"] == "shoes")
EFFECTS = {"random": 0, "none": -0.2, "diversity": 0.001, "balanced_replay": 0.1}


def add_run(out, strategy, seed, model="blip2", noise=0.002, metric="rouge_l"):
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
    key = {"model": model, "strategy": strategy, "seed": seed}
    write_json(folder / "manifest.json", {"format": 1, "finished": True, "description": "simulated", **key})


def study(out, strategies=EFFECTS, seeds=(1, 2, 3), **run):
    write_json(out / "study.json", {"format": 1, "name": "simulated", "parameters": {}})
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
    assert (found["products"] == 40).all() and (found["comparisons"] == 4).all()
    acc = results.summaries.pivot(index="seed", columns="strategy", values="ACC")
    assert found["difference"].to_dict() == pytest.approx(
        {s: (acc[s] - acc["random"]).mean() for s in expected}
    )
    (line,) = verdicts(results)
    assert "Better: Balanced replay +0.100 (" in line and "Worse: No memory -0.200 (" in line


def test_intervals_are_corrected_within_a_model_and_use_shared_seeds_alone(tmp_path):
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
    for model, comparisons in (("ofa", 1), ("blip2", 3)):
        expected = paired_difference((scores["none"] - scores["random"]).dropna(axis=1), comparisons)
        interval = found.loc[(model, "none"), ["low", "high"]].tolist()
        assert interval == pytest.approx([expected.low, expected.high], abs=1e-9)


def test_one_seed_decides_nothing_and_says_why(tmp_path):
    results = study(tmp_path, seeds=[1])
    found, figure = rows(results), difference_figure(results)
    assert set(found["verdict"]) == {"undecided"} and found.loc[("blip2", "none"), "high"] < -0.19
    assert figure.kind == "figure" and (tmp_path / "figures/differences_figure.png").is_file()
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


def test_a_process_without_torch_gives_the_same_verdicts(tmp_path):
    results = study(tmp_path, ["random", "hybrid"])
    code = (
        "import sys; from alcie.report import differences, load_results; "
        "print(*differences.verdicts(load_results(sys.argv[1])), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert output == f"{' '.join(verdicts(results))} False\n"
