"""What a saved table or figure says, in each format."""

import re

import pandas as pd
import pytest
import seaborn as sns
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from report.latex import typeset
from report.simulated import write_study

import alcie
from alcie.base.files import read_csv
from alcie.results import formats
from alcie.results.exhibits import exhibit
from alcie.results.tables import named, need, palette

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def soup(html):
    return BeautifulSoup(html, "html.parser")


@pytest.fixture
def results(tmp_path):
    return alcie.load_results(write_study(tmp_path, ["none"], seeds=[1]))


def latex_rows(text):
    return [line.removesuffix(r" \\").split(" & ") for line in text.splitlines() if line.endswith(r" \\")]


def test_each_format_says_the_same_and_bolds_the_best(results):
    table = pd.DataFrame({"ACC": [0.25, 0.5], "Kept": [0.31, None]}, pd.Index(["a_b", "c"], name="Model"))
    with exhibit(results, "table_5_2", "Scores") as save:
        save(table, bold=table[["ACC"]] == table[["ACC"]].max(), formats={"Kept": ".0%"})
    folder = results.out / "figures"
    assert latex_rows((folder / "table_5_2.tex").read_text("utf-8")) == [
        ["Model", "ACC", "Kept"],
        [r"a\_b", "0.250", r"31\%"],
        ["c", r"\textbf{0.500}", "–"],
    ]
    page = soup(MARKDOWN.render((folder / "table_5_2.md").read_text("utf-8")))
    rows = [[cell.get_text() for cell in row(["th", "td"])] for row in page("tr")]
    assert rows == [["Model", "ACC", "Kept"], ["a_b", "0.250", "31%"], ["c", "0.500", "–"]]
    assert [bold.string for bold in page("strong")] == ["Table 5.2. Scores [Synthetic]", "0.500"]


@pytest.mark.slow
def test_a_wide_and_tall_table_keeps_every_number_at_a_size_that_can_be_read(results):
    columns = pd.MultiIndex.from_product([["OFA", "BLIP-2"], [f"After domain {n}" for n in range(12)]])
    numbers = [[f"0.{row:02}{column:02}±0.010" for column in range(24)] for row in range(70)]
    with exhibit(results, "wide", "Scores") as save:
        save(pd.DataFrame(numbers, pd.Index([f"row {n}" for n in range(70)], name="Test domain"), columns))
    rows = [
        row for row in latex_rows((results.out / "figures/wide.tex").read_text("utf-8")) if "row" in row[0]
    ]
    assert sum(len(row) - 1 for row in rows) == 70 * 24
    assert all(int(text[2:4]) == int(row[0][4:]) for row in rows for text in row[1:])
    assert typeset(results.out / "figures", ["wide"])["wide"] >= 6


def test_a_figure_comes_back_as_a_figure_with_no_heading_in_it(results):
    with exhibit(results, "figure_5_3", "Forgetting") as save:
        rows = need(results.summaries)[["strategy", "AF"]]
        figure = save(sns.barplot(named(results, rows), x="AF", y="strategy"), rows)
    assert isinstance(figure, Figure)
    texts = {text.get_text() for text in figure.findobj(lambda part: hasattr(part, "get_text"))}
    assert "No memory" in texts and not any(re.search("5.3|Forgetting", text) for text in texts)
    assert read_csv(results.out / "figures/figure_5_3.csv")["AF"].tolist() == pytest.approx([0.36])


def test_an_exhibit_that_no_longer_applies_is_removed_and_says_why(results, capsys):
    for strategy in ("none", "hybrid"):
        assert (results.out / "figures/scores.tex").exists() == (strategy == "hybrid")
        with exhibit(results, "scores", "Scores") as save:
            save(need(results.summaries, strategy=strategy)[["ACC"]])
    assert not list(results.out.glob("figures/scores.*"))
    assert "Unavailable: the study has no scores for Hybrid." in capsys.readouterr().out


def test_running_a_cell_again_keeps_a_table_that_a_person_edited(results):
    for edit in (False, False, True, False):
        with exhibit(results, "scores", "Scores") as save:
            save(results.summaries[["ACC"]])
        if edit:
            (results.out / "figures/scores.tex").write_text("my table")
    assert [path.read_text() for path in results.out.glob("edited/*")] == ["my table"]


def test_own_strategies_get_colours_and_names_of_their_own(tmp_path):
    labels = ["random", "my_own", "My own", *(f"mine{n}" for n in range(9))]
    results = alcie.load_results(write_study(tmp_path, labels, seeds=[1]))
    shown = named(results, results.summaries)["strategy"]
    assert len({palette(results)[name] for name in shown}) == len(labels)


def test_latex_reads_no_sign_as_a_command():
    escaped = (
        r"\textbackslash{}input\{x\} \& 5\% \$a\_b\textasciicircum{}c\$ \textless{}\textbar{} {[}1{]} \#"
    )
    assert formats.latex_text("\\input{x} & 5%\n\n$a_b^c$ <| [1] #") == escaped


@given(st.text("a1 .-+=*_`~#|\\<>&;[]()!$%:", min_size=1).filter(str.strip))
def test_any_signs_survive_markdown_and_html(text):
    grid, plain = formats.Grid.of(pd.DataFrame({text: [text]})), " ".join(text.split())
    for html in (MARKDOWN.render(formats.to_markdown(grid)), formats.to_html(grid, None)):
        assert [" ".join(cell.string.split()) for cell in soup(html)(["th", "td"])] == [plain, plain]
    paragraph = soup(MARKDOWN.render(formats.markdown_paragraph(text)))
    assert [(tag.name, tag.string) for tag in paragraph()] == [("p", plain)]


def test_a_line_break_stays_within_its_cell():
    grid = formats.Grid.of(pd.DataFrame({"Caption": ["one\n\n| two"]}))
    for html in (MARKDOWN.render(formats.to_markdown(grid)), formats.to_html(grid, None)):
        assert [list(cell.stripped_strings) for cell in soup(html)("td")] == [["one", "| two"]]


@pytest.mark.parametrize("text", ["---", "- - -", "1. a", "+ a", "2) a"])
def test_a_paragraph_opens_no_list_or_rule(text):
    assert MARKDOWN.render(formats.markdown_paragraph(text)) == f"<p>{text}</p>\n"
