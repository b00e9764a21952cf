"""What notebooks 01 to 07 say of simulated and published numbers. `simulated.write_study` says why they are right."""

import re
import shutil

import pytest
from bs4 import BeautifulSoup
from drawing import draw
from report.simulated import write_run, write_study

from alcie import load_results
from alcie.base.files import read_csv, read_json, write_csv, write_json
from alcie.results.experiment import control_table, matrices, score_matrix
from alcie.results.loading import FIGURES
from alcie.results.published import printed_cells
from alcie.results.tables import need, pick

FRESH = 0.615  # Over seeds 1 and 2.


def rows(exhibit):
    """A table's entries, in stars where they are bold."""
    return [
        [f"*{entry.text}*" if entry.b else entry.text for entry in row("td")]
        for row in BeautifulSoup(exhibit.html, "html.parser").select("tbody tr")
    ]


def edit(path, change):
    write_csv(path, change(read_csv(path)))


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    study = write_study(tmp_path_factory.mktemp("study"), metrics=("bleu4", "rouge_l"))
    return draw(study, "01") | draw(study, "02") | draw(study, "03", only="table|memory")


def test_the_data_s_tables(drawn):
    statistics = dict(rows(drawn["table_5_1"]))
    assert (statistics["Total images (experimental)"], statistics["Test images per domain"]) == ("96", "8")
    assert drawn["table_5_1"].note == "Rows left out (no image: 3)."
    assert rows(drawn["leakage"])[0] == ["Bags", "20", "4", "8", "16", "25%"]
    assert list(drawn["leakage"].data["test_captions_seen"]) == [0.25] * 3
    assert list(drawn["figure_5_1"].data["id"]) == ["0-0", "0-1", "1-0", "1-1", "2-0", "2-1"]


def test_near_copies_are_counted_only_where_the_study_counted_them(drawn, tmp_path):
    assert "near copies" not in drawn["leakage"].note
    path = write_study(tmp_path, []) / "data/summary.json"
    write_json(path, read_json(path) | {"near_copies_across_splits": 2})
    assert draw(tmp_path, "01", only="leakage")["leakage"].note.endswith("different splits: 2.")


def test_a_matrix_has_test_means_with_spread_retention_and_the_better_of_a_pair(drawn):
    table = rows(drawn["table_5_5"])
    assert drawn["table_5_5"].title == "BLEU-4: Compact BLIP-2 with random sampling"
    assert table[:2] == [
        ["Bags", "Random (DEL+)", "0.615±0.007", "0.415±0.007 (67%)", "0.415±0.007 (67%)"],
        ["Bags", "Random (DEL-)", "0.615±0.007", "*0.455±0.007 (74%)*", "*0.455±0.007 (74%)*"],
    ]
    assert table[-1] == ["Tops", "Random (DEL-)", "", "", "0.615±0.007"]
    assert drawn["table_5_4"].note == "Unavailable: the study has no scores for OFA."


def test_the_curves_draw_the_numbers_of_the_matrix(drawn):
    curves = drawn["curves_none"].data
    assert list(pick(curves, test_domain="bags")["score"]) == pytest.approx([FRESH, 0.255, 0.255])
    assert list(curves["score"]) == list(drawn["table_a_1"].data["score"])
    assert list(curves["floor"]) == [0.2] * 6


def test_controls_and_memory(drawn):
    scores = ["0.615±0.007", "0.255±0.007", "0.300", "0.307±0.004", "*0.700*", "0.200"]
    assert rows(drawn["controls_none"])[0] == ["Compact BLIP-2", "Bags", *scores, "yes"]
    assert rows(drawn["memory_random"])[-1] == [
        "Compact BLIP-2",
        "Tops",
        "5",
        "40",
        "10",
        "12",
        "4",
        "4",
        "4",
    ]
    assert rows(drawn["memory_none"])[-1][2:] == ["5", "40", "0", "0"]


def test_a_tie_with_the_shuffled_captions_is_not_above_them(tmp_path):
    def tie(table):
        table.loc[(table["control"] == "shuffled") & (table["test_domain"] == "bags"), "score"] = 0.61 - 1e-15
        return table

    edit(write_study(tmp_path, ["none"], seeds=[1]) / "runs/blip2-none-1/controls.csv", tie)
    table = control_table(load_results(tmp_path), "none", "rouge_l")
    assert list(table.shown["Above both"]) == ["no", "yes", "yes"]


def test_bold_follows_the_shared_seeds_and_retention_the_printed_means(tmp_path):
    # Random's mean is the higher only through seed 40, which the other lacks.
    write_study(tmp_path, ["random", "random_unbounded"], seeds=[1, 2])
    edit(write_run(tmp_path, "blip2", "random", 40) / "scores.csv", lambda table: table.assign(score=1.0))
    table = draw(tmp_path, "04", only="table_a_4")["table_a_4"]
    assert [row[-1] for row in rows(table)[:2]] == ["0.610±0.338 (82%)", "*0.455±0.007 (74%)*"]
    assert "seeds that a domain's rows share (1, 2)" in table.note
    own = pick(table.data, strategy="random", test_domain="bags")
    assert list(own["retention"]) == pytest.approx(list(own["score"] / own["score"].iloc[0]))


def test_own_labels_and_the_joint_reference_get_matrices_of_their_own(tmp_path):
    labels = ["joint", "007", "My.Rule", "my-rule"]
    results = load_results(write_study(tmp_path, labels, metrics=["my.py:Colour"]))
    found = [own for label in labels for own in matrices(results, label, results.leading)]
    assert len({name for name, *_ in found if re.fullmatch("[a-z0-9_]+", name)}) == 4
    assert [title for _, title, _ in found] == [f"my.py:Colour: {s}" for s in ["Joint training", *labels[1:]]]
    tables = [score_matrix(results, need(results.cells, **wanted)) for *_, wanted in found]
    assert [set(table.data["strategy"]) for table in tables] == [{label} for label in labels]
    assert list(tables[0].shown) == ["+ Tops"]


def test_a_table_that_no_longer_applies_is_removed_and_a_user_s_file_is_not(tmp_path):
    draw(write_study(tmp_path, ["none", "hybrid"], seeds=[1]), "02", tmp_path, only="table")
    (tmp_path / "figures/table_a_1.txt").write_text("my notes")
    assert (tmp_path / "figures/table_a_1.tex").exists()
    shutil.rmtree(tmp_path / "runs/blip2-none-1")
    assert {found.kind for found in draw(tmp_path, "02", tmp_path).values()} == {"unavailable"}
    assert [path.name for path in tmp_path.glob("figures/table_a_1.*")] == ["table_a_1.txt"]


@pytest.fixture(scope="module")
def published():
    found = {}
    for number in ("01", "02", "03", "05", "06", "07"):
        found |= draw(FIGURES / "published", number, only="table")
    return found


@pytest.mark.slow
def test_every_printed_score_stands_in_its_own_table_row_and_column(published):
    names = {"ofa": "OFA", "blip2": "BLIP-2", "random": "Random (DEL+)", "random_unbounded": "Random (DEL-)"}
    domains = [domain.title() for domain in load_results(FIGURES / "published").domains]
    printed, shown = {}, {}
    for cell in printed_cells().itertuples():
        name, rival = (
            "table_" + cell.table.lower().replace(".", "_"),
            names.get(cell.strategy, names[cell.model]),
        )
        printed[name, cell.test_domain.title(), rival, cell.after_domain.title()] = f"{cell.score:.3f}"
    for name in published.keys() - {"table_5_1"}:
        for domain, rival, *entries in rows(published[name]):
            columns = zip(domains, entries, strict=True)
            shown |= {(name, domain, rival, after): text.strip("*")[:5] for after, text in columns if text}
    assert len(printed) == 1008
    assert shown == printed


@pytest.mark.slow
def test_the_published_tables_have_the_thesis_s_retentions_and_bold(published):
    table = rows(published["table_5_2"])
    assert [row[:4] for row in table[:2]] == [
        ["Accessories", "OFA", "0.320", "0.021 (7%)"],
        ["Accessories", "BLIP-2", "*0.710*", "*0.071 (10%)*"],
    ]
    assert ("0.001 (0%)", "0.001 (0%)") in zip(*table[:2], strict=True)  # A tie has no winner.
    assert [name for name, found in published.items() if "may be a misprint" in found.note] == ["table_5_11"]
    values = [value for _, value in rows(published["table_5_1"])]
    assert values[:6] == ["72,000", "6", "12,000", "9,000", "2,000", "1,000"]
