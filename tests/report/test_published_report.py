"""The thesis's printed numbers, through the drawing code."""

import re
from pathlib import Path

import pandas as pd
import pytest
from report.simulated import write_study
from report.thesis_numbers import FIGURES, SCORE_TABLES, TABLES

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv
from alcie.report import write_published
from alcie.report.build import exhibit_cells
from alcie.report.exhibits import saved
from alcie.results.published import printed_cells

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
# ACC and AF of BERTScore-F1, worked out from the thesis's tables apart from this code: BLIP-2's, then OFA's.
RECOMPUTED = {
    "none": (0.8632, 0.0772, 0.8507, 0.0604),
    "random": (0.8833, 0.0532, 0.8698, 0.0366),
    "random_unbounded": (0.8838, 0.0530, 0.8712, 0.0344),
    "uncertainty": (0.8830, 0.0544, 0.8662, 0.0404),
    "diversity": (0.8835, 0.0544, 0.8827, 0.0268),
    "hybrid": (0.8812, 0.0566, 0.8653, 0.0414),
}
NOT_PRINTED = {"figure_4_2", "figure_5_1", "table_5_14", "table_5_15", "table_5_16"}


@pytest.fixture(scope="module")
def drawn(published_study):
    return {exhibit.name: exhibit for exhibit in saved(published_study)}


@pytest.fixture
def data(published_study):
    return lambda name: read_csv(published_study / "figures" / f"{name}.csv")


def test_what_the_thesis_does_not_print_is_unavailable_and_the_rest_is_drawn(drawn, published_study):
    assert {name for name in TABLES + FIGURES if drawn[name].kind == "unavailable"} == NOT_PRINTED
    assert not [name for name in NOT_PRINTED if list(published_study.glob(f"figures/{name}.*"))]


def test_everything_says_that_it_is_published(drawn):
    sources = [exhibit.source for exhibit in drawn.values() if exhibit.kind != "unavailable"]
    assert len(sources) > 40
    assert {exhibit.origin for exhibit in drawn.values() if exhibit.kind != "unavailable"} == {"Published"}
    assert all("published" in source.lower() and "Measured" not in source for source in sources)


@pytest.mark.parametrize(("name", "value", "column"), [("figure_5_2", "ACC", 0), ("figure_5_3", "AF", 1)])
def test_acc_and_af(data, name, value, column):
    expected = {("blip2", strategy): row[column] for strategy, row in RECOMPUTED.items()}
    expected |= {("ofa", strategy): row[column + 2] for strategy, row in RECOMPUTED.items()}
    for table in (name, "summary_bertscore_f1"):
        assert data(table).set_index(["model", "strategy"])[value].round(4).to_dict() == expected


def test_every_printed_cell_stands_in_its_own_table_row_and_column(drawn):
    headings = {"ofa": "OFA", "blip2": "BLIP-2", "random": "DEL+", "random_unbounded": "DEL-"}
    printed, shown = {}, {}
    for cell in printed_cells().itertuples():
        member = headings.get(cell.strategy, headings[cell.model])
        name = "table_" + cell.table.lower().replace(".", "_")
        printed[name, cell.test_domain.title(), f"+ {cell.after_domain.title()}", member] = (
            f"{cell.score:.3f}"
        )
    for name in SCORE_TABLES:
        for domain, *cells in drawn[name].grid.rows:
            columns = zip(drawn[name].grid.columns[1:], cells, strict=True)
            shown |= {(name, domain.text, *column): cell.text for column, cell in columns if cell.text}
    assert len(printed) == 1008
    assert shown == printed


def test_table_5_2_has_the_thesis_s_subscripts_and_bold(published_study):
    markdown = re.sub(" +", " ", (published_study / "figures/table_5_2.md").read_text("utf-8"))
    assert (
        "| Accessories | 0.320 | **0.710** | 0.021 <sub>(7%)</sub> | **0.071** <sub>(10%)</sub> |" in markdown
    )
    assert "| 0.001 <sub>(0%)</sub> | 0.001 <sub>(0%)</sub> |" in markdown  # A tie has no winner.
    latex = (published_study / "figures/table_5_2.tex").read_text("utf-8")
    assert r"0.021\textsubscript{(7\%)} & \textbf{0.071}\textsubscript{(10\%)}" in latex


def test_whatever_shows_the_misprinted_column_says_so(drawn):
    noted = {name for name, exhibit in drawn.items() if "may be a misprint" in exhibit.note}
    assert {"table_5_11", "summary_bertscore_f1", "figure_5_2", "figure_5_4", "headline"} <= noted
    assert not {"table_5_10", "table_5_9", "summary_rouge_l"} & noted


def test_the_set_up_tables(data):
    settings = data("table_4_1").set_index("Hyperparameter")[["BLIP-2", "OFA"]]
    assert list(settings.loc["Batch size"]) == ["32", "64"]
    assert list(settings.loc["Replay frequency"]) == ["200 samples"] * 2
    assert list(data("table_5_1")["Value"][:6]) == ["72,000", "6", "12,000", "9,000", "2,000", "1,000"]


def test_figure_5_5_gives_the_percentages_of_section_5_4_2(data):
    points = data("figure_5_5").query("metric == 'bleu4'")
    expected = {2950: 0.39, 17680: 0.46, 2470: 0.35, 14760: 0.36}
    assert dict(zip(points["megabytes"].round(), points["retention"].round(2), strict=True)) == expected


def test_the_text_s_summaries_are_shown_only_where_they_differ(data):
    marked = data("figure_5_2").dropna(subset="in_text")[["model", "strategy", "in_text"]]
    assert marked.to_numpy().tolist() == [["ofa", "diversity", 0.866], ["blip2", "hybrid", 0.883]]
    assert data("figure_5_3")["in_text"].isna().all()


def test_the_claims(drawn, data):
    assert "rounding for: OFA, Diversity (ACC); BLIP-2, Hybrid (ACC). " in drawn["claims_1_summaries"].note
    assert drawn["claims_2_columns"].note.startswith("5 of the 6 ")
    assert "steepest in 0 of 10 published" in drawn["claims_3_transitions"].note
    off = data("claims_4_percentages")[["table", "score", "score_fresh", "printed_retention_pct"]]
    assert off.to_numpy().tolist() == [["A.9", 0.281, 0.652, 48]]
    floor = data("claims_5_floor").set_index(["model", "strategy"]).loc["blip2", "none"]
    assert (round(floor["retention"], 2), round(floor["adjusted_retention"], 1)) == (0.9, 0)
    assert data("claims_6_leakage").set_index("model").loc["blip2", ["lowest", "highest"]].tolist() == (
        pytest.approx([0.48, 0.78], abs=0.01)
    )
    assert "replays 900 samples" in drawn["claims_7_replay"].note


def test_published_numbers_never_overwrite_measured_ones(tmp_path):
    with pytest.raises(AlcieError, match="holds measured results"):
        write_published(write_study(tmp_path, ["none"]))


def test_the_committed_figures_are_what_the_code_draws(published_study):
    committed, fresh = ROOT / "figures/published/figures", published_study / "figures"
    names = sorted(path.name for path in fresh.glob("*.*"))
    assert sorted(path.name for path in committed.glob("*.*")) == names
    for name in names:
        if name.endswith(".csv"):
            pd.testing.assert_frame_equal(read_csv(committed / name), read_csv(fresh / name), obj=name)
        elif name.endswith((".md", ".tex")):
            assert (committed / name).read_text("utf-8") == (fresh / name).read_text("utf-8")


def test_the_index_in_the_docs_is_current(drawn):
    text = (ROOT / "docs/figures.md").read_text("utf-8")
    rows = dict(re.findall(r"^\| `(\d\d_\w+\.ipynb)` \| (.*) \|$", text, re.MULTILINE))
    assert {*rows} == {notebook for notebook, _ in exhibit_cells()}
    assert {*", ".join(rows.values()).split(", ")} == {
        f"`{name}`" + ("†" if exhibit.kind == "unavailable" else "") for name, exhibit in drawn.items()
    }, "run scripts/index_figures.py"
    assert [link for link in re.findall(r"]\(([^)#]+)", text) if not (ROOT / "docs" / link).exists()] == []
