import runpy
from pathlib import Path

import pandas as pd
import pytest
from drawing import draw
from report.simulated import write_study

from alcie import load_results
from alcie.base.errors import AlcieError
from alcie.base.files import write_csv
from alcie.metrics.traits import caption_traits
from alcie.results.damage import record_data

CAPTIONS = ["Red bag"] * 5 + ["blue bag"] * 5 + ["zany quilted crêpe clutch, red"]


def catalogue(domains, captions=CAPTIONS):
    rows = [(f"{domain}{n}", text, domain, "train") for domain in domains for n, text in enumerate(captions)]
    rows.append(("held", "zany zany", domains[0], "test"))
    return pd.DataFrame(rows, columns=["id", "caption", "domain", "split"])


def test_traits_are_judged_among_a_domains_training_captions():
    traits = caption_traits(catalogue(["bags"])).drop(columns=["id", "domain"])
    assert traits.to_numpy().tolist() == [[0, 2, 0]] * 10 + [[0.8, 5, 1]]


def test_several_references_are_averaged_and_a_caption_may_have_no_word():
    traits = caption_traits(catalogue(["bags"], ["red bag\nred odd new bag", "red bag", "?"]))
    assert traits[["rare_words", "words"]].to_numpy().tolist() == [[0.25, 3], [0, 2], [0, 0]]


@pytest.fixture
def folder(tmp_path):
    """Uncertainty keeps each earlier domain's odd caption and a plain one, and random two plain ones."""
    write_study(source := tmp_path / "source", ["random", "uncertainty"])
    results = load_results(source)
    *earlier, last = results.domains
    write_csv(source / "data/catalogue.csv", catalogue(results.domains))
    record_data(source / "data")
    for run in results.runs:
        chosen = (0, 10) if run.key["strategy"] == "uncertainty" else (0, 5)
        rows = [(last, f"{domain}{n}", domain, 0) for domain in earlier for n in chosen]
        rows += [
            (last, f"{last}10", last, 0),
            (earlier[0], f"{earlier[0]}10", earlier[0], 0),
        ]  # These do not count.
        write_csv(
            run.folder / "buffer.csv", pd.DataFrame(rows, columns=["after_domain", "id", "domain", "score"])
        )
    return source


@pytest.mark.slow
def test_what_is_kept_is_redrawn_from_a_copy_without_captions(folder, tmp_path):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/copy_scores.py"))
    script["copy_scores"](folder, copy := tmp_path / "copy")
    assert "caption" not in load_results(copy).traits and not load_results(copy).files.has(
        "data/catalogue.csv"
    )
    for place, name in ((folder, "stored_table"), (copy, "stored_figure")):
        found = draw(place, "15", only=name)[name].data.set_index("strategy")
        assert found.loc["random", ["rare_words", "words", "outlier"]].tolist() == [0, 2, 0]
        assert found.loc["uncertainty", ["rare_words", "words", "outlier"]].tolist() == pytest.approx(
            [0.4, 3.5, 0.5]
        )
        assert found["outlier_of_all"].tolist() == pytest.approx([1 / 11] * 2)


def test_missing_traits_are_unavailable_and_damaged_ones_refused(folder):
    (folder / "data/catalogue.csv").unlink()
    assert (
        "neither the captions nor their traits"
        in draw(folder, "15", only="stored_table")["stored_table"].note
    )
    (folder / "data/traits.csv").write_text("id,domain,words\n")
    with pytest.raises(AlcieError, match="damaged"):
        draw(folder, "15", only="stored_table")
