import os
import random
import shutil
from contextlib import ExitStack, suppress
from functools import cache, partial

import pytest
from browsers import ERRORS, ChromiumTab, FirefoxTab, firefox
from playwright.sync_api import expect, sync_playwright

from alcie.base import files
from alcie.ratings import database, ratings, stimuli
from alcie.ratings.database import DIMENSIONS

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = "</textarea><script>document.title = 'ran'</script><img src=x> & {{ 7 * 7 }}"


PHONE, PHONE_ON_ITS_SIDE = (390, 844), (844, 390)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        if os.environ.get("CI") == "true":
            pytest.fail("chromium is not on PATH")
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def new_tab(request):
    """Make a tab. Tabs share their cookies, but each user study names its own."""
    if request.param == "chromium":
        browser = request.getfixturevalue("chromium")
        start, kind = lambda script: browser.new_context(java_script_enabled=script), ChromiumTab
    else:
        programs = shutil.which("firefox") or shutil.which("firefox-esr"), shutil.which("geckodriver")
        if not all(programs):
            pytest.skip("needs firefox and geckodriver on PATH")
        start, kind = partial(firefox, *programs), FirefoxTab
    with ExitStack() as stack:
        profile = cache(lambda script: stack.enter_context(start(script)))
        yield lambda script: kind(profile(script))


@pytest.fixture
def tab(new_tab):
    """Open an address in a new tab."""
    opened = []

    def visit(address, size=(1280, 800), javascript=True):
        opened.append(page := new_tab(javascript))
        page.resize(*size)
        page.goto(address)
        return page

    yield visit
    for page in opened:
        with suppress(*ERRORS):  # The test may have closed it.
            page.close()


@pytest.fixture
def short(results):
    """A user study of three pages."""
    out = results(domains=("bags",), products=3)
    stimuli.build(out, images="3")
    return out


@pytest.fixture
def address(short, serving):
    with serving(short) as address:
        yield address


def agree(page, age=""):
    page.all("[name=age]", f"one.value = '{age}'")
    page.click("//input[@name='agree']")
    page.follow("Start")
    return page


def fill(page, rating, skip=""):
    """Give every scale but one this rating, and prefer the first caption."""
    page.all(f".scale [value='{rating}'], [name=choice][value='1']", f"one.name == '{skip}' || one.click()")


def save(page, rating):
    fill(page, rating)
    page.follow("Save and")


def alert(page):
    return page.text("[role=alert]")


def people(out):
    """Each participant's age, and their ratings page by page."""
    pages = ratings.collected(out).drop_duplicates(["participant", "position"])
    return [(rows["age"].iloc[0], list(rows["fluency"])) for _, rows in pages.groupby("participant")]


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


def test_the_export_equals_what_was_entered_despite_a_reload_and_a_kill(results, chromium, serving):
    study = results()
    stimuli.build(study, images="1")
    context, rng, entered = chromium.new_context(), random.Random(0), {}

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
    context.close()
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


def test_markup_stays_text_and_the_page_fits_a_phone(results, tab, serving):
    out = results(
        lambda strategy, after, image: [MARKUP, "x" * 200, "a bag"][strategy], ("bags",), products=2
    )
    stimuli.build(out, images="2")
    with serving(out) as address:
        page = agree(tab(address, (360, 740)))
        page.type("textarea", MARKUP)
        page.follow("Save and continue")
        assert "not saved yet" in alert(page) and page.all("textarea", "one.value") == [MARKUP]
        assert MARKUP in page.all("h2 .caption") and MARKUP in page.all("q")
        assert page.js("[document.scripts.length, document.images.length]") == [1, 2]
        assert page.js("document.documentElement.scrollWidth") <= 360
        fill(page, 4)
        page.click("//fieldset//label[contains(., 'a bag')]")
        assert page.js("scrollY") > 0 and page.box("img")["top"] >= 0
        page.follow("Save and continue")
        assert page.text("h1") == "Page 2 of 2"
    table = ratings.collected(out)
    assert set(table["comment"]) == {MARKUP} and (table[list(DIMENSIONS)] == 4).all(axis=None)
    assert list(table["preferred"]) == [0, 0, 1]


def test_whoever_opens_the_link_next_is_told_and_can_start_afresh(short, address, tab):
    page = agree(tab(address), "25-34")
    save(page, 1)
    assert not alert(page)
    page.follow("Not you?")  # By mistake.
    page.follow("That was me")
    assert page.text("h1") == "Page 2 of 3"
    page.type("textarea", "unsent")
    page.close()
    page = tab(address)
    assert "You are resuming" in alert(page) and page.all("textarea", "one.value") == [""]
    page.follow("Not you?")
    agree(page, "55-64")
    for _ in range(3):
        assert "Not you?" in page.all("header a")
        save(page, 5)
    assert page.text("h1") == "Thank you" and "Not you?" in page.all("a")
    assert people(short) == [("25-34", [1]), ("55-64", [5, 5, 5])]


def test_a_second_consent_from_another_tab_is_kept(short, address, tab):
    first, second = tab(address), tab(address)
    save(agree(first, "25-34"), 1)
    assert "already agreed" in alert(agree(second, "55-64"))
    second.follow("Start as a new participant")
    save(second, 5)
    save(first, 2)
    assert "Nothing was stored" in alert(first)
    assert people(short) == [("25-34", [1]), ("55-64", [5])]


def test_a_page_sent_again_says_that_the_first_answers_stand(short, address, tab):
    first, second = agree(tab(address)), tab(address)
    save(first, 1)
    save(second, 5)
    assert "The first answers stand" in alert(second) and second.text("h1") == "Page 2 of 3"
    assert people(short) == [("", [1])]


def test_unsent_entries_survive_back_a_reload_and_a_failed_save(short, serving, tab):
    def holds_its_entries():
        assert page.text("h1") == "Page 2 of 3"
        assert page.all(".scale :checked, textarea", "one.value") == ["4"] * 12 + ["half a thought"]

    with serving(short) as address:
        page = tab(invitation := f"{address}/elsewhere")
        page.goto(address)
        save(agree(page), 1)
        fill(page, 4, skip="choice")
        page.type("textarea", "half a thought")
        with page.leaving():
            page.back()
        if page.js("location.href") == invitation:  # Firefox keeps one entry for all pages of one address.
            with page.leaving():
                page.js("history.forward()")
        holds_its_entries()
        assert "a saved page cannot be changed" in alert(page)
        page.reload()
        holds_its_entries()
        page.follow("Save and")  # It comes back for the choice.
        page.reload()
        holds_its_entries()
        fill(page, 4)
    with page.leaving(), suppress(*ERRORS):
        page.press("Save and")
    assert not page.all(".scale")
    with serving(short, port=address.rsplit(":", 1)[1]):
        with page.leaving():
            page.back()
        holds_its_entries()
        page.follow("Save and")
        assert page.text("h1") == "Page 3 of 3" and not page.all(":checked")
    assert people(short) == [("", [1, 4])]


def test_a_skipped_scale_is_marked_named_and_in_view(short, address, tab):
    page = agree(tab(address))
    for size in (PHONE, PHONE_ON_ITS_SIDE):
        page.resize(*size)
        fill(page, 3, skip="relevance-2")
        page.follow("Save and")
        page.wait("document.activeElement.matches('[aria-invalid]')")
        assert page.text(".fault").endswith(f"relevance of caption 2: {page.all('h2 .caption')[1]}")
        row, picture = page.box("[aria-invalid]"), page.box("header")
        assert row["top"] >= 0 and row["bottom"] <= size[1]
        assert row["top"] >= picture["bottom"] or row["left"] >= picture["right"]
        page.click("//*[@aria-invalid]/label[@title='Poor']")
        assert not page.all("[aria-invalid], [role=alert]")
        page.follow("Save and")
    assert sorted(ratings.collected(short)["relevance"]) == [2, 2, 3, 3, 3, 3]


def test_without_javascript_the_page_works_and_enter_does_not_save(short, address, tab):
    page = agree(tab(address, javascript=False))
    page.follow("Save and")
    page.wait("document.activeElement == document.querySelector('[aria-invalid]')")
    for _ in range(13):
        for key in ("Tab", "Space", "Enter"):
            page.key(key)
    assert (
        len(page.all(":checked")) == len(page.all("[aria-invalid]")) == 13
    )  # The script would clear the marks.
    page.type("textarea", "reached")
    assert ratings.collected(short).empty
    page.key("Tab")
    with page.leaving():
        page.key("Enter")
    assert page.text("h1") == "Page 2 of 3" and set(ratings.collected(short)["comment"]) == {"reached"}


def test_people_agree_to_the_words_that_are_in_the_file(short, address, tab):
    page = tab(address)
    files.write_text(database.folder(short) / "consent.txt", "New words.")
    assert "have changed" in alert(agree(page, "25-34")) and page.text(".words") == "New words."
    assert page.all(":checked", "one.value") == ["25-34", ""]  # The details stay, and the agreement does not.
    assert agree(page).text("h1") == "Page 1 of 3"
    with database.connect(short) as db:
        assert [row["consent"] for row in db.execute("SELECT * FROM participants")] == ["New words."]


def test_no_address_is_a_dead_end(address, tab):
    page = agree(tab(address))
    for route in ("answer", "consent", "leave"):
        page.goto(f"{address}/{route}")
        assert page.text("h1") == "Page 1 of 3"
    for _ in range(3):
        save(page, 3)
    page.follow("Hand this device")
    page.goto(f"{address}/image/1")
    assert page.js("getComputedStyle(document.body).margin") == "0px"  # Its style sheet is found too.
    page.follow("Back to the ratings")
    assert page.all("[name=agree]")


def test_no_scale_name_breaks_and_a_small_image_enlarges_in_place(address, tab):
    page = agree(tab(address))
    for width in (320, 568, 667, 800, 844, 932, 1000, 1280):
        page.resize(width, 390)
        assert set(page.all(".scale b", "one.getClientRects().length")) == {1}
        assert page.js("document.documentElement.scrollWidth") <= width
    for width, height in (PHONE, PHONE_ON_ITS_SIDE):
        page.resize(width, height)
        page.press("Enlarge")
        large = page.box("#enlarged img")
        assert large["height"] == height and large["width"] >= width - 20  # Less a scroll bar.
        page.press("Close")
        assert page.box("#enlarged")["height"] == 0
