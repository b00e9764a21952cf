"""Every shortcut at once, against a loop that takes none."""

import pytest
from cells import run_cells
from plain_loop import PlainRun

import alcie
from alcie.base.files import read_csv
from alcie.config.runs import run_settings
from alcie.data import load_dataset
from alcie.models.devices import Device

pytestmark = pytest.mark.slow

OFA = {"ofa": {"image_size": 32, "width": 32, "heads": 2, "merges": 1000}}
T5 = {"vocabulary": "seen", "encoder_layers": 1, "decoder_layers": 1}
BLIP2 = {"blip2": {"image_size": [28, 28], "width": 32, "layers": 1, "dropout": 0, **T5}}
SHORT = {"data__order": ["accessories", "bottoms"], "training__accumulation": 1, "training__epochs": 2}


@pytest.mark.parametrize(
    ("models", "strategy"), [(OFA, "random"), (OFA, "uncertainty"), (OFA, "diversity"), (BLIP2, "hybrid")]
)
def test_the_library_equals_the_plain_loop(small, tmp_path, models, strategy):
    parameters = small(tmp_path, models=models, strategies=[strategy], training__learning_rate=0.002, **SHORT)
    (settings,), dataset = run_settings(parameters), load_dataset(parameters.data)
    folder, ids = alcie.run(parameters) / "runs" / settings.name, dataset.table["id"]
    plain = PlainRun(settings, dataset, Device())()

    buffer = read_csv(folder / "buffer.csv")
    stored = [(after, ids[row], score) for after, held in plain.buffers.items() for row, _, score in held]
    assert buffer[["after_domain", "id"]].values.tolist() == [[after, name] for after, name, _ in stored]
    assert buffer["score"].tolist() == pytest.approx([score for *_, score in stored], abs=1e-3)
    losses = read_csv(folder / "phases.csv")["validation_loss"].tolist()
    assert losses == pytest.approx(list(plain.validation_losses.values()), abs=1e-4)
    captions = read_csv(folder / "captions.csv").set_index(["after_domain", "id"])["caption"].to_dict()
    assert captions == {(after, ids[row]): text for (after, row), text in plain.captions.items()}


def test_the_speed_notebook_runs(small, tmp_path):
    parameters = small(tmp_path, models=OFA, strategies=["random", "uncertainty"], **SHORT)
    sizes = {"race_sizes": {}, "selection_sizes": {"ofa": {"training.epochs": 3}}}
    names = run_cells(
        "speed.ipynb", profile=parameters, upkeep_sizes={"domain": 90, "capacity": 100}, **sizes
    )
    race = names["races"]["ofa"]
    assert (race.same_captions, race.score_difference) == (
        pytest.approx(1, abs=0.05),
        pytest.approx(0, abs=1e-5),
    )
    assert list(race.parts.index) == list(names["parts"]["ofa"].index) == ["random", "uncertainty"]
    assert (names["parts"]["ofa"]["entropy"] > 0).tolist() == [False, True]
