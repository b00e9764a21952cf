"""Sweeps over a study's own labels, with declared comparisons; and what makes a study of many runs cheap."""

import pytest
import torch
from small_shop import table

import alcie
from alcie.base.files import read_csv
from alcie.config.loading import sweep_studies
from alcie.config.runs import run_settings
from alcie.results.comparing import compare
from alcie.results.verdict import verdict_text

NEAREST = {"label": "nearest", "selection": "diversity", "arguments": {"pick": "nearest"}}
VALUES = {"few": {"memory.capacity": 3}, "more": {"memory.capacity": 6}}


def test_a_sweep_takes_the_studys_own_strategy_by_its_label(drawn):
    sweeps = {"size": {"strategies": ["Nearest", "none"], "values": VALUES}}
    parameters = drawn("x", strategies=["random", NEAREST], sweeps=sweeps)
    found = [(own.name, own.arguments) for own in run_settings(sweep_studies(parameters)[0])]
    assert found == [("kernel-nearest-42", {"pick": "nearest"}), ("kernel-none-42", {})]
    with pytest.raises(
        alcie.AlcieError, match="sweeps.size.strategies: unknown strategy 'Nearest'.*: random$"
    ):
        alcie.load_parameters(parameters, {"strategies": ["random"]})


@pytest.mark.parametrize(
    ("line", "left"),
    [("{order: null, split: null}", ["replay_rate", "capacity"]), ("null", []), ("{}", [])],
)
def test_an_inherited_sweep_can_be_switched_off(tmp_path, line, left):
    (file := tmp_path / "mine.yaml").write_text(f"extends: evidence\nsweeps: {line}\n")
    assert list(alcie.load_parameters(file).sweeps) == left


def test_the_values_of_a_sweep_share_its_alpha_and_get_verdicts(drawn):
    declared = {"models": ["kernel"], "strategies": ["none"], "seeds": [42]}
    sweeps = {"size": {"values": VALUES, "confirmatory": declared}}
    more = {"orders": 2, "evaluation__every_phase": False, "data__order": ["shoes", "tops"]}
    alcie.run_sweeps(parameters := drawn("swept", strategies=["random", "none"], sweeps=sweeps, **more))
    for value in VALUES:
        results = alcie.load_results(parameters.out / "sweeps/size" / value)
        assert results.study["parameters"]["confirmatory"]["alpha"] == 0.025
        assert compare(results)[["orders", "exploratory"]].to_numpy().tolist() == [[2, False]]


def test_captioning_only_at_the_end_and_keeping_no_image_change_no_final_caption(drawn, tmp_path):
    data = {"path": table(tmp_path / "shop.csv", tmp_path / "photos", ["bag", "hat"])}
    data["image_root"] = tmp_path / "photos"
    plain = alcie.run(drawn("plain", data=data))
    cheap = alcie.run(drawn("cheap", data=data, keep_images=False, evaluation__every_phase=False))
    whole, last = (read_csv(study / "runs/kernel-random-42/captions.csv") for study in (plain, cheap))
    assert last.equals(whole.query("after_domain == 'hat'").reset_index(drop=True)) and len(last) < len(whole)
    assert list(plain.rglob("held/*")) and not list(cheap.rglob("held/*"))
    assert "fell short" not in verdict_text(cheap) and "forgot" not in verdict_text(cheap)
    reviews = [alcie.load(study).review(tmp_path / "photos/0.jpg") for study in (plain, cheap)]
    assert reviews[0].equals(reviews[1])


def test_a_fitted_captioner_predicts_each_sample_once_a_phase_and_as_it_would_afresh(drawn, monkeypatch):
    run, asked = alcie.start(drawn("x", training__epochs=3)), []
    predict = run.captioner.predict
    monkeypatch.setattr(
        run.captioner, "predict", lambda *given: asked.append(len(given[1])) or predict(*given)
    )
    rows = run.dataset.rows("shoes", "train")[:3]
    for domain in ("shoes", "tops"):
        asked.clear()
        for batch in run.batches(domain):
            both = [*batch.rows, *rows]
            plain = predict(run.samples.inputs(both), run.samples.tokens(both, batch.epoch))
            torch.testing.assert_close(run.predict(batch, rows), plain)
    assert sum(asked) == 12 + 3 + 2  # The domain's, the pooled and the validation samples.
