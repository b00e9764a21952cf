"""Whatever a caption or a domain's name holds stays text."""

import csv
import os
import shutil
import subprocess

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from report.simulated import write_study

from alcie import report
from alcie.base.files import read_csv
from alcie.report import formats
from alcie.report.exhibits import saved

pytestmark = pytest.mark.slow

CAPTION = r"=1+1 <script>alert(1)</script> a|b &amp; 50% $x^{2$ \input{x} **b** [l](u) #1 ~_"
DOMAINS = ["=SUM(A1) & 5% $\\oops{$", "<script>x</script>|", "007"]
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    report.build_report(write_study(folder, ["random"], seeds=[1], domains=DOMAINS, caption=CAPTION))
    return folder / "figures"


def soup(html):
    return BeautifulSoup(html, "html.parser")


def test_our_reader_gets_the_text_back(figures):
    assert list(read_csv(figures / "table_a_4.csv")["test_domain"].unique()) == DOMAINS
    assert list(read_csv(figures / "figure_4_2.csv")["domain"].unique()) == DOMAINS
    assert set(read_csv(figures / "table_5_16.csv")["reference"]) == {CAPTION}
    assert set(read_csv(figures / "figure_5_1.csv")["caption"]) == {CAPTION}


def test_no_cell_of_a_csv_file_is_a_formula(figures):
    files = [path.read_text("utf-8").splitlines() for path in figures.glob("*.csv")]
    cells = {cell for lines in files for row in csv.reader(lines) for cell in row}
    assert f"'{CAPTION}" in cells
    assert [cell for cell in cells if cell.startswith(("=", "+", "@"))] == []


@pytest.mark.parametrize("file", ["../report.html", "README.md"])
def test_a_page_shows_the_text_and_gains_no_markup(figures, file):
    text = (figures / file).read_text("utf-8")
    page = soup(MARKDOWN.render(text) if file.endswith(".md") else text)
    assert {CAPTION, *DOMAINS} <= {cell.get_text() for cell in page("td")}
    assert not page.select("script, td a, td em")


def test_every_table_and_figure_compiles_in_latex(figures):
    if not shutil.which("pdflatex"):
        if os.environ.get("CI") == "true":
            pytest.fail("pdflatex is not on PATH")
        pytest.skip("needs pdflatex on PATH")
    tables = [
        rf"\input{{{e.name}}}\clearpage" for e in saved(figures.parent) if e.kind in ("table", "figure")
    ]
    document = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}%s\end{document}"
    (figures / "all.tex").write_text(document % "\n".join(tables))
    command = ["pdflatex", "-no-shell-escape", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    result = subprocess.run(command, cwd=figures, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:]
    assert f"({len(tables)} pages" in result.stdout.replace("\n", "")


def test_latex_reads_no_sign_as_a_command():
    escaped = (
        r"\textbackslash{}input\{x\} \& 5\% \$a\_b\textasciicircum{}c\$ \textless{}\textbar{} {[}1{]} \#"
    )
    assert formats.latex_text("\\input{x} & 5%\n\n$a_b^c$ <| [1] #") == escaped


@given(st.text("a1 \n.-+=*_`~#|\\<>&;[]()!$%:", min_size=1).filter(str.strip))
def test_any_signs_survive_markdown_and_html(text):
    grid, plain = formats.Grid.of(pd.DataFrame({text: [text]})), " ".join(text.split())
    for html in (MARKDOWN.render(formats.to_markdown(grid)), formats.to_html(grid, None)):
        assert [" ".join(cell.string.split()) for cell in soup(html)(["th", "td"])] == [plain, plain]
    paragraph = soup(MARKDOWN.render(formats.markdown_paragraph(text)))
    assert [(tag.name, tag.string) for tag in paragraph()] == [("p", plain)]


@pytest.mark.parametrize("text", ["---", "- - -", "1. a", "+ a", "2) a"])
def test_a_paragraph_opens_no_list_or_rule(text):
    assert MARKDOWN.render(formats.markdown_paragraph(text)) == f"<p>{text}</p>\n"
