"""The tutorial, executed away from the checkout, as a copy from an installed wheel would be."""

import json
import re

import nbformat
import pandas as pd
import papermill
import pytest
from tiny_vlms import write_siglip

from alcie.base.bundled import bundled

pytestmark = pytest.mark.slow

TUTORIAL = bundled("notebooks") / "tutorial.ipynb"


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]


def shown(notebook, tag):
    (cell,) = tagged(notebook, tag)
    return "".join(output.get("text") or output["data"]["text/plain"] for output in cell.outputs)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("tutorial")


@pytest.fixture(scope="module")
def executed(out):
    # A file of a profile's name stands before that profile. This one has a tiny random tower.
    tower = str(write_siglip(out / "tower"))
    own = {"models": {"kernel": {"tower": tower}}, "embedder": {"kind": "transformers", "clip": tower}}
    (out / "instant").write_text(json.dumps({"extends": str(bundled("parameters") / "instant.yaml"), **own}))
    return papermill.execute_notebook(TUTORIAL, None, {"out": "."}, cwd=out, progress_bar=False)


def test_a_strategy_is_defined_and_run_in_under_20_lines():
    code = "\n".join(cell.source for cell in tagged(nbformat.read(TUTORIAL, 4), "strategy"))
    assert "def by_loss" in code and "alcie.run" in code
    assert len(code.splitlines()) < 20


def test_the_stored_notebook_names_no_absolute_path():
    cells = nbformat.read(TUTORIAL, 4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    texts = [output.get("text") or output["data"]["text/plain"] for output in outputs]
    assert texts and not re.findall(
        r"(?<![\w.])/\w+/\S+", "\n".join([*texts, *(cell.source for cell in cells)])
    )


def test_the_two_variants_keep_opposite_ends_of_the_same_losses(executed, out):
    hard, easy = (
        pd.read_csv(out / f"strategy/runs/ofa-{label}-42/buffer.csv") for label in ("hardest", "easiest")
    )
    assert hard.groupby(["after_domain", "domain"]).size().tolist() == [12, 6, 6, 4, 4, 4]
    hard, easy = (
        table.query("after_domain == 'accessories'").set_index("id")["score"] for table in (hard, easy)
    )
    both = hard.index.intersection(easy.index)
    assert len(both) >= 8  # Each keeps 12 of 16.
    assert hard[both].tolist() == (-easy[both]).tolist()
    assert hard.mean() > -easy.mean() > 0


def test_the_comparison_shows_the_measured_differences(executed, out):
    scores = pd.read_csv(out / "strategy/scores.csv")
    last = scores[scores["after_domain"] == scores["after_domain"].iloc[-1]]
    last = last.query("split == 'test' and metric == 'rouge_l'")
    means = last.groupby("strategy")["score"].mean()
    for label in ("hardest", "easiest"):
        rows = [line for line in shown(executed, "comparison").splitlines() if label in line.lower()]
        assert f"{means[label] - means['random']:+z.3f}" in " ".join(rows)


def test_the_buffer_is_shown_making_room_for_each_domain(executed):
    rows = [line.split() for line in shown(executed, "buffer").splitlines()[-3:]]
    assert rows == [["accessories", "12", "0", "0"], ["bottoms", "6", "6", "0"], ["shoes", "4", "4", "4"]]


def test_the_edited_strategy_is_refused(executed):
    assert "was made with strategies.hardest.source" in shown(executed, "edit")


def test_the_catalogue_is_learned_whole_and_labelled_synthetic(executed, out):
    written, used = pd.read_csv(out / "shop/products.csv"), pd.read_csv(out / "own/data/catalogue.csv")
    assert len(written) == 124 and sorted(used["id"]) == sorted(written["article"])
    assert used.groupby("product")["split"].nunique().max() == 1
    assert "products (synthetic)" in tagged(executed, "splits")[0].outputs[0]["data"]["text/html"]
    scores = pd.read_csv(out / "own/scores.csv").query("split == 'test' and metric == 'rouge_l'")
    floors = pd.read_csv(out / "own/runs/kernel-keep_all-42/controls.csv")
    floor = floors.query("control == 'wrong_domain' and metric == 'rouge_l'")["score"].max()
    assert scores.query("after_domain == 'tops'")["score"].mean() > floor + 0.1


def test_a_stream_is_learned_in_a_short_loop_and_scored_on_the_way(executed):
    assert len(tagged(executed, "stream")[0].source.splitlines()) < 15
    header, *rows = shown(executed, "stream").splitlines()
    assert header.split() == ["batch", "4", "batch", "8", "batch", "12"]
    assert [row.split()[0] for row in rows] == ["accessories", "bottoms", "shoes"]
    first, _, last = ([*map(float, row.split()[1:])] for row in rows)
    assert first[0] > last[0] + 0.2 and last[-1] > last[0] + 0.2  # Each is learned as the stream reaches it.


def test_a_method_and_a_metric_of_the_readers_own(executed, out):
    (cell,) = tagged(executed, "method")
    assert len(cell.source.splitlines()) < 20
    scores = pd.read_csv(out / "strategy/scores.csv").query("metric == 'word_recall'")
    assert set(scores["strategy"]) == {"random", "hardest", "easiest", "Anchor"} and scores["score"].max() > 0


def test_corrections_and_a_second_season_are_learned(executed, out):
    assert "unlike any domain" in tagged(executed, "review")[0].outputs[-1]["data"]["text/html"]
    first, corrected, autumn = (
        pd.read_csv(out / name / "held.csv")
        for name in ("own/runs/kernel-keep_all-42", "corrected", "autumn")
    )
    assert len(corrected) == len(first) + 2
    assert list(autumn["domain"][len(corrected) :]) == ["shoes"] * 6
