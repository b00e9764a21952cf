import random
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial

import pytest
from browsers import ERRORS, PATIENCE, ChromiumTab, FirefoxTab, firefox
from browsers import chromium as chromium
from flask import Response
from playwright.sync_api import expect

from alcie.base import files
from alcie.base.errors import AlcieError
from alcie.ratings import database, ratings, stimuli, web
from alcie.ratings.database import DIMENSIONS

MARKUP = "</textarea><script>document.title = 'ran'</script><img src=x> & {{ 7 * 7 }}"


PHONE, PHONE_ON_ITS_SIDE = (390, 844), (844, 390)

pytestmark = pytest.mark.slow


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


def go_back(page):
    with page.leaving():
        page.back()


def alert(page):
    return " ".join(" ".join(page.all("[role=alert]", "one.checkVisibility() ? one.innerText : ''")).split())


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


@contextmanager
def command_until_killed(out):
    """Run the real command on loopback for a block, and then kill it without warning."""
    command = [sys.executable, "-m", "alcie", "study", "serve", str(out), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            yield address.rstrip("/")
        finally:
            server.kill()


def test_the_export_equals_what_was_entered_despite_a_reload_and_a_kill(short, chromium, serving):
    context, rng, entered = chromium.new_context(), random.Random(0), {}

    def answer(page, positions):
        for position in positions:
            expect(page.get_by_role("heading", name=f"Page {position} of 3")).to_be_visible()
            page.wait_for_load_state()
            assert page.evaluate("document.images[0].naturalWidth") == 48
            assert page.evaluate("document.querySelector('progress').value") == position - 1
            entered.update(type_answers(page, rng))
            with page.expect_navigation():
                page.keyboard.press("Enter")

    with command_until_killed(short) as address:
        page = context.new_page()
        page.goto(address)
        page.get_by_label("Age").select_option("25-34")
        page.get_by_label("I agree").check()
        page.get_by_role("button", name="Start").click()
        answer(page, [1])
        page.reload()
        entered.update(type_answers(page, rng))  # The server dies while page 2 is being filled in.
    with serving(short, port=address.rsplit(":", 1)[1]):
        with page.expect_navigation():
            page.keyboard.press("Enter")
        page.close()
        page = context.new_page()
        page.goto(address)
        answer(page, [3])
        expect(page.get_by_role("heading", name="Thank you")).to_be_visible()
    context.close()
    ratings.export(short)
    table = files.read_csv(ratings.path(short))
    assert len(table) == 9
    assert {
        row["caption"]: [row[n] for n in (*DIMENSIONS, "preferred")] for _, row in table.iterrows()
    } == entered
    for row in table.itertuples():
        shade = ["random", "diversity", "uncertainty"].index(row.strategy)
        assert row.caption == f"a soft piece in shade {shade}, cut 0, style {int(row.image)}"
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
        assert page.js("[document.scripts.length, document.images.length]") == [2, 2]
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
    assert "you are resuming at page 2" in alert(page) and page.all("textarea", "one.value") == [""]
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
        go_back(page)
        if page.js("location.href") == invitation:  # Firefox keeps one entry for all pages of one address.
            with page.leaving():
                page.js("history.forward()")
        holds_its_entries()
        assert "A saved page cannot be changed" in alert(page)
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
        go_back(page)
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
        assert not page.all("[aria-invalid]") and not alert(page)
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


@pytest.mark.parametrize("javascript", [True, False])
def test_back_after_a_save_says_in_view_that_the_answers_are_kept(short, address, tab, javascript):
    go_back(page := agree(tab(address, PHONE_ON_ITS_SIDE, javascript)))  # From the foot of the consent.
    assert page.shows("[role=alert]") and alert(page).startswith("You have agreed")
    for place in range(0, 2000, 100):  # Wherever the browser puts the page, which varies with its load.
        page.js(f"scrollTo(0, {place})")
        assert page.shows("[role=alert]"), place
    for saved, size in enumerate([(1280, 800), PHONE, PHONE_ON_ITS_SIDE], start=1):
        page.resize(*size)
        page.click("(//fieldset//label)[2]")  # Near the foot of the page.
        save(page, 4)
        go_back(page)
        assert page.shows("[role=alert]")
        assert alert(page).startswith(f"Your answers up to page {saved} are saved.") and "Back" in alert(page)
        assert page.js("scrollY") == 0 or not javascript
    assert people(short) == [("", [4, 4, 4])]


def test_a_photograph_that_fails_to_load_is_not_offered_for_rating(short, address, tab, link):
    whole = next((database.folder(short) / "images").iterdir()).read_bytes()
    page = agree(tab(address, PHONE))
    fill(page, 2)
    for broken in (Response(status=502), Response(whole[:100], mimetype="image/jpeg")):
        link.instead["/image/1"] = lambda broken=broken: broken
        page.reload()
        assert set(page.all(".option, form button", "one.checkVisibility()")) == {False}
        assert "The photograph has not loaded" in alert(page) and page.shows("#unloaded")
    link.instead.clear()
    page.follow("Try again")
    assert "photograph" not in alert(page)
    page.follow("Save and")
    assert people(short) == [("", [2])]  # They were given while it showed.


def test_a_page_is_not_saved_while_its_photograph_is_on_its_way(short, address, chromium, link):
    arrived = threading.Event()
    link.instead["/image/2"] = lambda: None if arrived.wait(PATIENCE) else Response(status=504)
    with chromium.new_context() as context:
        (page := ChromiumTab(context)).goto(address)
        fill(agree(page), 1)
        page.press("Save and")
        page.wait("document.title == 'Page 2 of 3' && performance.timing.domContentLoadedEventEnd")
        fill(page, 5)
        try:
            page.press("Save and")
            assert people(short) == [("", [1])]
            assert "The photograph has not loaded" in alert(page) and page.shows("#unloaded")
        finally:
            arrived.set()
        page.follow("Save and")
    assert people(short) == [("", [1, 5])]


def test_without_javascript_ratings_of_a_missing_photograph_do_not_count(short, address, tab, link):
    page = agree(tab(address, javascript=False))
    link.instead["/image/2"] = lambda: Response(status=502)
    save(page, 4)
    page.type("textarea", "a blank box")
    link.instead.clear()
    save(page, 1)
    assert people(short) == [("", [4])]
    assert "photograph had not loaded" in alert(page) and page.shows("[role=alert]")
    assert page.all(":checked, textarea", "one.value") == ["a blank box"]
    save(page, 5)
    assert people(short) == [("", [4, 5])]


def test_a_double_click_over_a_slow_link_counts_as_one(short, address, tab, link):
    def press_twice(words):
        """The first press is answered, but the page that it leads to has not come by the second."""
        link.instead["/"] = lambda: Response(status=204)
        link.interfered.clear()
        page.press(words)
        assert link.interfered.wait(PATIENCE)
        link.instead.clear()
        page.follow(words)

    save(page := agree(tab(address), "25-34"), 1)
    page.follow("Not you?")
    page.all("[name=age]", "one.value = '55-64'")
    page.click("//input[@name='agree']")
    press_twice("Start")
    for position in (1, 2, 3):
        assert (page.text("h1"), alert(page)) == (f"Page {position} of 3", "")
        fill(page, 5)
        press_twice("Save and")
    press_twice("Hand this device")
    assert page.all("[name=agree]") and not alert(page)
    assert people(short) == [("25-34", [1]), ("55-64", [5, 5, 5])]
    with database.connect(short) as db:
        assert len(db.execute("SELECT * FROM participants").fetchall()) == 2


def test_nobody_agrees_to_an_empty_consent(short, address, tab, caplog):
    page, file = tab(address), database.folder(short) / "consent.txt"
    file.write_text("\ufeff \r\n", encoding="utf-8")
    assert "fault on the server" in alert(agree(page))
    page.goto(address)
    assert not page.all("[name=agree]") and "consent.txt is empty" in caplog.text
    with pytest.raises(AlcieError, match="consent.txt is empty"):
        web.create_app(short)
    with database.connect(short) as db:
        assert not db.execute("SELECT * FROM participants").fetchall()


def test_without_javascript_back_and_reload_work_after_every_refused_form(short, address, tab):
    page = tab(address, javascript=False)
    files.write_text(database.folder(short) / "consent.txt", "New words.")
    other = tab(address, javascript=False)
    agree(agree(page))  # The first time, the words have changed.
    go_back(page)
    assert page.text("h1") == "Page 1 of 3"
    fill(page, 4, skip="choice")
    page.type("textarea", "kept")
    page.follow("Save and")
    page.reload()
    assert page.all(":checked, textarea", "one.value") == ["4"] * 12 + ["kept"]
    save(page, 4)
    go_back(page)
    assert page.text("h1") == "Page 2 of 3" and alert(page).startswith("Your answers up to page 1 are saved.")
    assert "already agreed" in alert(agree(other))
    other.follow("Start as a new participant")
    go_back(other)
    assert other.text("h1") == "Page 1 of 3"
    save(page, 2)
    assert "Nothing was stored" in alert(page)
    page.follow("Back to the ratings")
    go_back(page)
    assert "Nothing was stored" in alert(page) and people(short) == [("", [4])]


def test_on_a_phone_the_question_stays_in_view_above_the_captions_to_choose_from(results, tab, serving):
    words = "a roomy bag in soft leather with two handles, a strap that comes off and a pocket for a phone"
    out = results(lambda strategy, after, image: f"{words} {strategy}", ("bags",), products=1)
    stimuli.build(out, images="1")
    with serving(out) as address:
        page = agree(tab(address, (390, 664)))  # What Safari's bars leave of a phone's screen.
        fill(page, 3, skip="choice")
        page.follow("Save and")
        page.wait("document.activeElement.matches('[aria-invalid]')")
        assert page.shows("legend") and page.shows(".fault")
        page.click("(//fieldset//label)[3]")
        page.js("scrollTo(0, document.body.scrollHeight)")
        assert page.shows("legend") and page.shows("fieldset :checked")
        for _ in range(2):
            page.key("ArrowUp")
            assert page.shows("legend") and page.shows("fieldset :checked")
