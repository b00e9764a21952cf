import os
import random
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from alcie.base import files
from alcie.study import ratings, stimuli
from alcie.study.database import DIMENSIONS

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = "</textarea><script>document.title = 'ran'</script><img src=x> & {{ 7 * 7 }}"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        if os.environ.get("CI") == "true":
            pytest.fail("chromium is not on PATH")
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


def type_answers(page, rng):
    """Fill in a page by keyboard alone, and return each caption's ratings and whether it was preferred."""
    captions = page.locator("h2 .caption").all_inner_texts()
    given = {caption: [rng.randint(1, 5) for _ in DIMENSIONS] for caption in captions}
    choice = rng.randint(1, len(captions))
    for value in [*(value for values in given.values() for value in values), choice]:
        for key in ["Tab", *(["ArrowRight"] * (value - 1) or ["Space"])]:
            page.keyboard.press(key)
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    return {caption: [*values, int(caption == captions[choice - 1])] for caption, values in given.items()}


def test_the_export_equals_what_was_entered_despite_a_reload_and_a_kill(results, browser, serving):
    study = results()
    stimuli.build(study, images="1")
    context, rng, entered = browser.new_context(), random.Random(0), {}

    def answer(page, positions):
        for position in positions:
            expect(page.get_by_role("heading", name=f"Page {position} of 6")).to_be_visible()
            page.wait_for_load_state()
            assert page.evaluate("document.images[0].naturalWidth") == 48
            assert page.evaluate("document.querySelector('progress').value") == position - 1
            entered.update(type_answers(page, rng))
            with page.expect_navigation():
                page.keyboard.press("Enter")

    with serving(study) as address:
        page = context.new_page()
        page.goto(address)
        page.get_by_label("Age").select_option("25-34")
        page.get_by_label("I agree").check()
        page.get_by_role("button", name="Start").click()
        answer(page, [1, 2])
        page.reload()
        answer(page, [3])
        entered.update(type_answers(page, rng))  # The server dies while page 4 is being filled in.
    with serving(study, port=address.rsplit(":", 1)[1]):
        with page.expect_navigation():
            page.keyboard.press("Enter")
        page.close()
        page = context.new_page()
        page.goto(address)
        answer(page, [5, 6])
        expect(page.get_by_role("heading", name="Thank you")).to_be_visible()
    ratings.export(study)
    table = files.read_csv(ratings.path(study))
    assert len(table) == 18
    assert {
        row["caption"]: [row[n] for n in (*DIMENSIONS, "preferred")] for _, row in table.iterrows()
    } == entered
    for row in table.itertuples():
        shade = ["random", "diversity", "uncertainty"].index(row.strategy)
        assert row.caption == f"a soft piece in shade {shade}, cut 5, style {int(row.image)}"
        assert (row.age, row.finished) == ("25-34", 1)


def test_markup_stays_text_and_the_page_fits_a_phone(results, browser, serving):
    out = results(lambda strategy, after, image: [MARKUP, "x" * 200, "a bag"][strategy])
    stimuli.build(out, images="1")
    with serving(out) as address:
        page = browser.new_context(viewport={"width": 360, "height": 740}, has_touch=True).new_page()
        page.goto(address)
        page.get_by_label("I agree").tap()
        page.get_by_role("button", name="Start").tap()
        page.get_by_label("Comment").fill(MARKUP)
        page.evaluate("document.forms[0].noValidate = true")
        page.get_by_role("button", name="Save and continue").tap()
        expect(page.get_by_role("alert")).to_contain_text("not saved yet")
        expect(page.get_by_label("Comment")).to_have_value(MARKUP)
        assert MARKUP in page.locator("h2 .caption").all_inner_texts()
        assert page.evaluate("[document.scripts.length, document.images.length]") == [0, 1]
        page.wait_for_load_state()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        for scale in page.get_by_role("radiogroup").all():
            scale.get_by_title("Good").tap()
        page.get_by_role("radio", name="a bag").tap()
        expect(page.locator("img")).to_be_in_viewport()
        with page.expect_popup() as enlarged:
            page.locator("img").tap()
        expect(enlarged.value.locator("img")).to_have_js_property("naturalWidth", 48)
        enlarged.value.close()
        page.get_by_role("button", name="Save and continue").tap()
        expect(page.get_by_role("heading", name="Page 2 of 6")).to_be_visible()
    table = ratings.collected(out)
    assert set(table["comment"]) == {MARKUP} and (table[list(DIMENSIONS)] == 4).all(axis=None)
    assert list(table["preferred"]) == [0, 0, 1]
