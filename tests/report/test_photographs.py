"""The exhibits that show images: which ones they take, and what they say of them."""

import shutil

import pandas as pd
import pytest
from drawing import draw
from PIL import Image
from report.simulated import write_study
from report.test_experiments import edit, rows

from alcie import load_results
from alcie.base.files import write_csv
from alcie.results.loading import FIGURES
from alcie.results.photographs import batch_picks, held_test_images, picture, run_with
from alcie.results.tables import Unavailable


def test_examples_are_the_run_s_own_captions_of_that_phase(tmp_path):
    drawn = draw(write_study(tmp_path, models=["ofa"]), "09", tmp_path, only="table")
    captions = ["a red thing random 2", "a red thing random_unbounded 2", "a red thing"]
    assert rows(drawn["table_5_14"])[0] == ["", "Shoes → Tops", *captions]
    with Image.open(tmp_path / "figures/table_5_14-0-0.png") as image:
        assert image.getpixel((5, 5)) == pytest.approx((40, 90, 160), abs=3)  # The first image of shoes.
    story = (
        "After bags: a red thing none 0 / After shoes: a red thing none 1 / After tops: a red thing none 2"
    )
    assert f"No memory {story}" in " ".join(drawn["table_5_16"].text.split())


def test_the_leading_run_shows_each_change_the_extremes_and_every_reference(tmp_path):
    run = write_study(tmp_path, ["none", "random"], seeds=[0]) / "runs/blip2-random-0"
    edit(run / "captions.csv", lambda table: table.replace("a red thing random 2", "a red thing random 1"))
    edit(run / "captions.csv", lambda table: table.assign(reference="one\ntwo"))
    extremes = {"1-1": 0.9, "2-0": 0.1}
    edit(run / "items.csv", lambda table: table.assign(rouge_l=table["id"].map(extremes).fillna(0.5)))
    drawn = draw(tmp_path, "09", only="captions")
    page = drawn["captions_over_time"].html
    assert "Bags:<br>one<br>two" in page
    assert (
        "After bags: a red thing random 0<br>After shoes, and still after tops: a red thing random 1" in page
    )
    cases = drawn["captions_best_and_worst"].data.groupby("case")["id"].first()
    assert cases.to_dict() == {"Best": "1-1", "Worst": "2-0"}


def test_each_of_a_user_s_models_gets_its_examples(tmp_path):
    drawn = draw(
        write_study(tmp_path, ["random"], ["small", "blip2"], [1]), "09", only="interference|table_5_15"
    )
    assert {name: set(found.data["model"]) for name, found in drawn.items()} == {
        "table_5_15": {"blip2"},
        "interference_small": {"small"},
    }


def test_no_stored_path_or_link_leads_out_of_the_study(tmp_path):
    study, outside = write_study(tmp_path / "study", ["none"], seeds=[1]), tmp_path / "private.jpg"
    shutil.move(study / "data/samples/0-0.jpg", outside)
    (study / "data/samples/0-0.jpg").symlink_to(outside)
    edit(study / "data/samples.csv", lambda table: table.replace("samples/0-1.jpg", "../../private.jpg"))
    images = [str(outside), "held/../../../../private.jpg", "../../data/samples/1-0.jpg"]
    held = {"id": [*"abc"], "image": images, "caption": "", "domain": "bags", "product": "p", "split": "test"}
    write_csv(study / "runs/blip2-none-1/held.csv", pd.DataFrame(held))
    results = load_results(study)
    assert list(held_test_images(results)["id"]) == ["1-0", "1-1", "2-0", "2-1", "c"]
    for file in (str(outside), "../private.jpg", "data/samples/0-0.jpg"):
        with pytest.raises(Unavailable, match="lacks the image"):
            picture(results, file)


def test_a_damaged_image_is_named(tmp_path):
    (write_study(tmp_path, []) / "data/samples/0-0.jpg").write_text("no image")
    note = draw(tmp_path, "01", only="figure")["figure_5_1"].note
    assert note == "Unavailable: the image data/samples/0-0.jpg is damaged."


def test_uncertainty_is_shown_picking_the_higher_entropies_and_holding_its_buffer():
    drawn = draw(FIGURES / "quick", "05", only="picks|samples")
    batch, half = drawn["picks_uncertainty"].data, len(drawn["picks_uncertainty"].data) // 2
    assert half and list(batch["picked"]) == [True] * half + [False] * half
    assert batch["entropy"].is_monotonic_decreasing
    results = load_results(FIGURES / "quick")
    buffer = run_with(results, "uncertainty", "buffer.csv").table("buffer.csv")
    last = buffer[buffer["after_domain"] == results.domains[-1]].round(2).groupby("domain")["score"]
    shown = drawn["samples_uncertainty"].data.groupby("domain")["score"]
    assert (dict(shown.first()), dict(shown.last())) == (dict(last.max()), dict(last.min()))


def test_a_user_s_selection_is_given_the_captions_of_the_recorded_batch():
    def longest(batch, k):
        lengths = [len(caption) for caption in batch.captions]
        return batch.top(lengths, k), lengths

    results = load_results(FIGURES / "quick")
    batch = batch_picks(results, run_with(results, "random", "batch.json"), longest)
    assert batch["score"].nunique() > 1 and list(batch["score"]) == list(batch["caption"].str.len())
