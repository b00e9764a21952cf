"""The real command in a process of its own, and its page in Chromium on a desk's screen and on a phone's."""

import multiprocessing
import socket
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pandas as pd
import pytest
import torch
from browsers import chromium  # noqa: F401
from playwright.sync_api import expect

from alcie import cli

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*use of fork")]
SCREENS = {
    "1280": {"viewport": {"width": 1280, "height": 800}},
    "390": {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True},
}
MARKUP = "</textarea><img src=x onerror=\"document.title='ran'\"> & {{ 7 * 7 }}"


def _command(arguments):
    torch.set_num_threads(1)  # The threads of the test's process are not inherited.
    sys.argv = ["alcie", *arguments]
    cli.main()


class Server:
    """Forked, which spares it the seconds that importing torch takes."""

    def __init__(self, *arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.arguments = ["review", *map(str, arguments), f"--port={self.port}"]

    def start(self):
        self.process = multiprocessing.get_context("fork").Process(target=_command, args=[self.arguments])
        self.process.start()
        while self.process.is_alive():
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.05)
        pytest.fail("The command ended")

    def kill(self):
        self.process.kill()
        self.process.join()


@pytest.fixture
def server(tower, photos, tmp_path):
    settings = [f"--set={key}={value}" for key, value in tower.items()]
    server = Server("instant", photos, "--out", tmp_path / "out", *settings)
    yield server
    server.kill()


class Tab:
    """It uses the keyboard on a desk, and the buttons on a phone."""

    def __init__(self, context, port, phone):
        self.page, self.phone = context.new_page(), phone
        self.faults = []
        self.page.on("pageerror", self.faults.append)
        self.page.goto(f"http://127.0.0.1:{port}/")
        self.editor, self.status, self.problem = map(self.page.locator, ("#caption", "#status", "#problem"))
        expect(self.editor).to_be_visible()

    @property
    def name(self):
        return self.page.inner_text("#name")

    def act(self, button, key):
        self.page.tap(f"#card {button}", force=True) if self.phone else self.page.keyboard.press(key)

    def save(self, text=None):
        if text is not None:
            self.editor.fill(text)
        expect(self.page.locator("#save")).to_have_attribute("aria-disabled", "false")
        self.act("#save", "Enter")

    def correct(self, text=None):
        name = self.name
        self.save(text)
        expect(self.status).to_contain_text(f"Saved {name}")

    def skip(self):
        name = self.name
        self.act("#skip", "Alt+ArrowDown")
        expect(self.status).to_contain_text(f"Skipped {name}")

    def undo(self):
        self.act(".undo", "Alt+ArrowUp")

    def fits(self):
        width = self.page.viewport_size["width"]
        for part in ("figure", "#caption", "#save", "#skip", "#finish"):
            expect(self.page.locator(part)).to_be_in_viewport(ratio=1)
        return self.page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.fixture(params=SCREENS)
def new_tab(request, chromium, server):  # noqa: F811
    tabs = []
    with ExitStack() as stack:
        context = stack.enter_context(chromium.new_context(**SCREENS[request.param]))
        yield lambda: tabs.append(Tab(context, server.port, request.param == "390")) or tabs[-1]
    assert not [fault for tab in tabs for fault in tab.faults]


def test_correct_undo_kill_the_server_go_on_and_finish(server, new_tab, photos, tmp_path):
    server.start()
    tab, written = new_tab(), {}
    first = tab.name
    expect(tab.editor).to_have_value("")
    tab.correct("a wrong word")
    expect(tab.editor).to_have_value("a wrong word")
    expect(tab.page.locator("#upcoming .text")).to_have_text(["a wrong word"] * 3)
    tab.undo()
    expect(tab.page.locator("#name")).to_have_text(first)
    expect(tab.page.locator("#upcoming .text")).to_have_text(["No caption yet"] * 3)
    tab.correct(written.setdefault(first, "a red bag"))
    tab.skip()

    server.kill()
    tab.save(written.setdefault(tab.name, "typed while it was down"))
    expect(tab.problem).to_contain_text("Not saved. The page cannot reach ALCIE")
    server.start()
    tab.page.reload()
    expect(tab.editor).to_have_value("typed while it was down")
    expect(tab.page.locator("#count")).to_have_text("1 of 13 done, 1 skipped")
    tab.correct()
    written[tab.name] = tab.editor.input_value()
    assert tab.fits()
    tab.correct()
    tab.correct(written.setdefault(tab.name, "a third caption"))

    tab.page.click("#finish")
    tab.page.click("#confirm .main")
    expect(tab.page.locator("#heading")).to_have_text("Finished")
    expect(tab.page.locator("#outcome")).to_contain_text("4 approved, 9 with a suggestion only")
    server.process.join()
    table = pd.read_csv(tmp_path / "out/captions.csv").query("review == 'approved'")
    assert {Path(row.image).name: row.caption for row in table.itertuples()} == written
    assert server.process.exitcode == 0 and (tmp_path / "out/run/model.safetensors").is_file()


def test_two_tabs_a_photograph_that_fails_to_load_and_markup(server, new_tab, photos, tmp_path):
    for file in list(photos.glob("*.png")):
        file.rename(photos / f"<b>{file.stem}&amp;{'long' * 12}.png")
    server.start()
    one, other = new_tab(), new_tab()
    name = one.name
    assert "<b>bag" in name and other.name == name
    other.editor.fill("from the other tab")
    one.correct(MARKUP)
    expect(one.page.locator("#similar .text")).to_have_text(MARKUP)
    expect(one.editor).to_have_value(MARKUP)
    assert one.page.locator("main b, img[src=x]").count() == 0 and one.fits()
    other.save()
    expect(other.problem).to_contain_text(f"Another tab has saved “{MARKUP}”")
    expect(other.editor).to_have_value("from the other tab")
    other.save()
    expect(other.status).to_contain_text("from the other tab")
    one.undo()
    expect(one.problem).to_contain_text("Not undone. Another tab")
    expect(one.status).to_contain_text("from the other tab")

    photos.rename(tmp_path / "unplugged")
    other.skip()
    other.page.wait_for_timeout(600)  # Two taps in a row would count as one.
    other.skip()  # The photograph before this one had been fetched ahead.
    expect(other.page.locator("#why")).to_contain_text("is missing")
    other.act("#save", "Enter")
    expect(other.problem).to_contain_text("cannot be accepted unseen")
    (tmp_path / "unplugged").rename(photos)
    other.page.click("#retry")
    other.editor.focus()
    other.correct()
    expect(other.page.locator("#count")).to_have_text("2 of 13 done, 2 skipped")
