"""One tab of Chromium (by Playwright) or of Firefox (by Selenium), behind the few actions that the tests need."""

import os
import shutil
import time
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect, sync_playwright
from selenium import webdriver
from selenium.common import WebDriverException

ERRORS = (PlaywrightError, WebDriverException)
PATIENCE = 90
"""Seconds."""
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def chromium():
    """One browser for a file. It cannot last longer, since Playwright's event loop would stop a notebook's."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        if os.environ.get("CI") == "true":
            pytest.fail("chromium is not on PATH")
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


class Tab:
    def all(self, selector, value="one.innerText"):
        return self.js(f"[...document.querySelectorAll({selector!r})].map(one => {value})")

    def text(self, selector):
        return " ".join(" ".join(self.all(selector)).split())

    def box(self, selector):
        return self.all(selector, "one.getBoundingClientRect().toJSON()")[0]

    def shows(self, selector):
        """Whether all of the first match is in the viewport, with nothing over its top or its foot."""
        # In one call, since the browser may restore the scroll position between two.
        hit = "one.contains(document.elementFromPoint(box.left + box.width / 2, y))"
        test = f"(box => [box.top + 2, box.bottom - 2].every(y => {hit}))(one.getBoundingClientRect())"
        return self.all(selector, test)[0]

    def wait(self, expression):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with suppress(*ERRORS):  # The page may be on its way out.
                if self.js(expression):
                    return
            time.sleep(0.05)
        raise TimeoutError(expression)

    @contextmanager
    def leaving(self):
        """Wait after the block until another page has loaded, be it the browser's own error page."""
        mark = self.js("document.mark = String(Math.random())")
        yield
        loaded = "document.readyState == 'complete' || document.documentURI.startsWith('about:')"
        self.wait(f"document.mark != '{mark}' && ({loaded})")

    def press(self, words):
        """Click the first link or button with these words."""
        self.click(f"(//*[self::a or self::button][contains(., {words!r})])[1]")

    def follow(self, words):
        with self.leaving():
            self.press(words)


class ChromiumTab(Tab):
    def __init__(self, context):
        self.page = page = context.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        self.goto, self.back, self.reload, self.close = page.goto, page.go_back, page.reload, page.close
        self.js, self.key = page.evaluate, page.keyboard.press

    def click(self, xpath):
        self.page.locator(f"xpath={xpath}").click()

    def type(self, selector, text):
        self.page.locator(selector).fill(text)

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})


class FirefoxTab(Tab):
    def __init__(self, driver):
        driver.switch_to.window(driver.window_handles[0])
        driver.switch_to.new_window("tab")
        self._driver, self._handle, driver.tab = driver, driver.current_window_handle, self

    @property
    def driver(self):
        if self._driver.tab is not self:
            self._driver.switch_to.window(self._handle)
            self._driver.tab = self
        return self._driver

    def goto(self, address):
        self.driver.get(address)

    def back(self):
        self.driver.back()

    def reload(self):
        self.driver.refresh()

    def close(self):
        self.driver.close()

    def js(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def key(self, name):
        webdriver.ActionChains(self.driver, 0).send_keys(
            getattr(webdriver.Keys, name.upper().replace("ARROW", ""))
        ).perform()

    def click(self, xpath):
        self.driver.find_element("xpath", xpath).click()

    def type(self, selector, text):
        self.driver.find_element("css selector", selector).send_keys(text)

    def resize(self, width, height):
        self.driver.browsing_context.set_viewport(
            context=self._handle, viewport={"width": width, "height": height}
        )


def firefox(program, geckodriver, javascript=True):
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("-headless")
    options.set_preference("javascript.enabled", javascript)
    return webdriver.Firefox(options, webdriver.FirefoxService(geckodriver))
