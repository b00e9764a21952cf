"""The page alone in another folder: on a desktop, on a phone, and printed on A4."""

import shutil
import zipfile

import pytest
from report.simulated import write_study
from study.test_browser import chromium  # noqa: F401

from alcie import report

pytestmark = pytest.mark.slow
DOMAINS = ["accessories", "bottoms", "dresses", "outerwear", "shoes", "tops"]
A4 = round(182 / 25.4 * 96)  # pixels between the margins


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    write_study(folder, ["none", "my_own"], ["ofa", "blip2"], metrics=["bleu4"], domains=DOMAINS)
    results = report.load_results(folder)
    for name in (
        "findings_note",
        "verdict_note",
        "headline_figure",
        "key_table",
        "progress_table",
        "cost_table",
    ):
        getattr(report, name)(results)
    report.score_tables(results, "none")
    report.write_page(folder)
    return folder


@pytest.fixture
def visit(chromium, folder, tmp_path):  # noqa: F811
    page = chromium.new_page()

    def at(width):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(shutil.copy(folder / "report.html", tmp_path / "sent.html").as_uri())
        return page

    yield at
    page.close()


def jump(page, title):
    page.get_by_text("List of tables and figures").click()
    page.locator("nav a", has_text=title).click()


@pytest.mark.parametrize("width", [1280, 390])
def test_the_answer_comes_first_and_a_folded_table_is_a_jump_away(visit, width):
    page = visit(width)
    assert page.locator("#about").bounding_box()["y"] < page.locator("#verdict").bounding_box()["y"] < 500
    assert page.locator("#table_5_2").is_hidden()
    jump(page, "Table 5.2.")
    assert page.locator("#table_5_2 h3").inner_text() == "Table 5.2. BLEU-4: No memory Synthetic"
    assert 0 <= round(page.locator("#table_5_2").bounding_box()["y"]) < 800
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.locator("#to-top").click()
    assert page.evaluate("scrollY") < 50


def test_the_downloads_are_the_files(visit, folder):
    page = visit(1280)
    jump(page, "Table 5.2.")

    def download(name, label):
        with page.expect_download() as started:
            page.locator(f"#{name} a", has_text=label).click()
        return started.value

    for name, labels in {"table_5_2": ["CSV", "LaTeX"], "headline": ["CSV", "LaTeX", "PDF"]}.items():
        for file in (download(name, label) for label in labels):
            assert file.path().read_bytes() == (folder / "figures" / file.suggested_filename).read_bytes()
    with zipfile.ZipFile(download("captions_over_time", "LaTeX").path()) as archive:
        assert {"captions_over_time.tex", "captions_over_time-1.png"} <= {*archive.namelist()}


def test_on_a_phone_row_labels_stay_and_a_figure_enlarges(visit):
    page = visit(390)
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    for name, count in {"table_5_2": 1, "cost": 2}.items():
        assert (
            page.locator(f"#{name} .scroll").evaluate("box => (box.scrollLeft = 9999, box.scrollLeft)") > 100
        )
        edge = 0
        for column in range(count):
            box = page.locator(f"#{name} tbody td").nth(column).bounding_box()
            assert edge - 1 <= box["x"] and (edge := box["x"] + box["width"]) < 250
    assert page.locator("#captions_over_time .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    plot = page.locator("#headline img")
    assert plot.bounding_box()["width"] < 390 and "floor" in page.locator("#headline .legend").inner_text()
    plot.click()
    assert plot.bounding_box()["width"] == plot.evaluate("image => image.naturalWidth")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_in_print_everything_is_unfolded_and_no_table_loses_a_column(visit):
    page = visit(A4)
    page.emulate_media(media="print")
    assert page.locator("#table_5_2 td").last.evaluate("cell => cell.checkVisibility()")
    edges = page.locator("table").evaluate_all("all => all.map(table => table.getBoundingClientRect().right)")
    assert len(edges) == 4 and max(edges) <= A4 + 1
    assert (
        page.locator("#table_5_2 table").evaluate("table => parseFloat(getComputedStyle(table).fontSize)") > 8
    )
