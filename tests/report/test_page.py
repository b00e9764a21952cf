"""One whole report: what it holds, its LaTeX, and the page on a desktop, on a phone and printed on A4."""

import csv
import re
import shutil
import zipfile

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from ratings.test_browser import chromium  # noqa: F401
from report.latex import typeset
from report.simulated import HOSTILE_CAPTION, HOSTILE_DOMAINS

from alcie.base.files import read_csv

pytestmark = pytest.mark.slow
A4 = round(182 / 25.4 * 96)  # pixels between the margins


def test_the_page_opens_with_the_answer_holds_every_exhibit_once_and_needs_no_other_file(page, reported):
    shown = [article["id"] for article in page("article")]
    assert {"verdict", "findings", "headline"} <= {a["id"] for a in page.select("details[open] article")}
    assert sorted(shown) == sorted(
        path.stem for path in reported.glob("figures/*.md") if path.stem != "README"
    )
    addresses = [tag.get("src") or tag["href"] for tag in page.select("[src], [href]")]
    assert all(address.startswith(("data:", "#", "https://")) for address in addresses)
    assert {a["href"][1:] for a in page.select("nav a")} <= {tag["id"] for tag in page.select("[id]")}


def test_every_heading_says_where_its_numbers_come_from(page):
    origins = {article["id"]: article.select_one(".origin").string for article in page("article")}
    assert {origin for name, origin in origins.items() if not name.startswith("claims_")} == {"Synthetic"}
    assert origins["claims_2_columns"] == "Published"


def test_small_models_are_called_compact_and_lead_to_the_published_twin(page):
    assert {"Compact OFA", "Compact BLIP-2"} <= {cell.string for cell in page.select("#table_5_2 td")}
    link = page.select_one("#table_5_2").find("a", string="As the thesis printed it")
    twin = page.select_one(link["href"]).get_text()
    assert "[Published]" in twin and "0.710" in twin and "Compact" not in twin


def test_what_cannot_be_drawn_is_listed_with_its_reason(page):
    listed = page.select_one("#not-drawn").find_parent("details").get_text()
    assert "the study has no scores for Uncertainty" in listed and "Table 5.8." in listed


def test_our_reader_gets_the_text_back(reported):
    assert list(read_csv(reported / "figures/table_5_2.csv")["test_domain"].unique()) == HOSTILE_DOMAINS
    assert set(read_csv(reported / "figures/table_5_16.csv")["reference"]) == {HOSTILE_CAPTION}
    assert set(read_csv(reported / "figures/figure_5_1.csv")["caption"]) == {HOSTILE_CAPTION}


def test_no_cell_of_a_csv_file_is_a_formula(reported):
    files = [path.read_text("utf-8").splitlines() for path in reported.glob("figures/*.csv")]
    cells = {cell for lines in files for row in csv.reader(lines) for cell in row}
    assert f"'{HOSTILE_CAPTION}" in cells
    assert [cell for cell in cells if cell.startswith(("=", "@"))] == []


def test_the_page_and_the_gallery_show_the_text_and_gain_no_markup(reported, page):
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    gallery = BeautifulSoup(
        markdown.render((reported / "figures/README.md").read_text("utf-8")), "html.parser"
    )
    for soup in (page, gallery):
        assert {HOSTILE_CAPTION, *HOSTILE_DOMAINS[:3]} <= {cell.get_text() for cell in soup("td")}
        assert not soup.select("script, td a, td em")


def test_all_latex_compiles_at_a_size_that_can_be_read(reported):
    names = sorted(path.stem for path in reported.glob("figures/*.tex"))
    sizes = typeset(reported / "figures", names)
    assert len(sizes) > 20 and {name: size for name, size in sizes.items() if size < 6} == {}
    assert [
        name
        for name in names
        if re.search(r"\('\w+',", (reported / f"figures/{name}.tex").read_text("utf-8"))
    ] == []


@pytest.fixture
def visit(chromium, reported, tmp_path):  # noqa: F811
    tab = chromium.new_page()

    def at(width):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(shutil.copy(reported / "report.html", tmp_path / "sent.html").as_uri())
        return tab

    yield at
    tab.close()


def jump(tab, title):
    tab.get_by_text("List of tables and figures").click()
    tab.locator("nav a", has_text=title).click()


@pytest.mark.parametrize("width", [1280, 390])
def test_the_answer_comes_first_and_a_folded_table_is_a_jump_away(visit, width):
    tab = visit(width)
    assert tab.locator("#about").bounding_box()["y"] < tab.locator("article").first.bounding_box()["y"] < 500
    assert tab.locator("#table_5_2").is_hidden()
    jump(tab, "Table 5.2.")
    assert re.fullmatch(r"Table 5\.2\. BLEU-4.* Synthetic", tab.locator("#table_5_2 h4").inner_text())
    assert 0 <= round(tab.locator("#table_5_2").bounding_box()["y"]) < 800
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    tab.locator("#to-top").click()
    assert tab.evaluate("scrollY") < 50


def test_the_downloads_are_the_files_and_latex_comes_with_what_it_includes(visit, reported):
    tab = visit(1280)
    jump(tab, "Table 5.2.")

    def download(name, label):
        with tab.expect_download() as started:
            tab.locator(f"#{name} a", has_text=label).click()
        return started.value

    for name, labels in {"table_5_2": ["CSV", "LaTeX"], "headline": ["CSV", "PDF"]}.items():
        for file in (download(name, label) for label in labels):
            assert file.path().read_bytes() == (reported / "figures" / file.suggested_filename).read_bytes()
    for name in ("headline", "captions_over_time"):
        with zipfile.ZipFile(download(name, "LaTeX").path()) as archive:
            included = re.findall(r"includegraphics\[.*?]{(.*?)}", archive.read(f"{name}.tex").decode())
            assert included and {*included} <= {*archive.namelist()}


def test_on_a_phone_row_labels_stay_and_a_figure_enlarges(visit):
    tab = visit(390)
    tab.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert tab.locator("#table_5_2 .scroll").evaluate("box => (box.scrollLeft = 9999, box.scrollLeft)") > 100
    edge = 0
    for label in tab.locator("#table_5_2 tbody tr").first.locator(".pin0, .pin1").all():
        box = label.bounding_box()
        assert edge - 1 <= box["x"] and (edge := box["x"] + box["width"]) < 250
    assert edge > 0
    plot = tab.locator("#headline img")
    assert plot.bounding_box()["width"] < 390
    plot.click()
    assert plot.bounding_box()["width"] == plot.evaluate("image => image.naturalWidth")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390


def test_in_print_everything_is_unfolded_and_no_table_loses_a_column(visit):
    tab = visit(A4)
    tab.emulate_media(media="print")
    assert tab.locator("#table_5_2 td").last.evaluate("cell => cell.checkVisibility()")
    edges = tab.locator("article table").evaluate_all("all => all.map(t => t.getBoundingClientRect().right)")
    assert len(edges) > 20 and max(edges) <= A4 + 1
    size = tab.locator("#table_5_2 table").evaluate("table => parseFloat(getComputedStyle(table).fontSize)")
    assert size > 8
