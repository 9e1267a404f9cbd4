"""Headless Chromium, offline, with a note of each request and complaint."""

import shutil
from contextlib import contextmanager

_FLAGS = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]


@contextmanager
def chromium():
    # Guests collect these tests without running them, and this import is slow there.
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "install chromium, as `make test` does"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser,
    ):
        yield browser


class Tab:
    def __init__(self, browser, path, **options):
        self.page = browser.new_page(offline=True, **options)
        self.requests, self.complaints = [], []
        self.url = path.as_uri()
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("console", lambda message: self.complaints.append(message.text))
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.goto(self.url)

    def _settle(self):
        """A change of address is announced in a later task."""
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def go(self, fragment):
        self.page.evaluate("fragment => { location.hash = fragment }", fragment)
        self._settle()
        return self.text

    def back(self):
        self.page.go_back()
        self._settle()
        return self.text

    def reload(self):
        self.page.reload()
        return self.text

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self._settle()

    def tab_to(self, words):
        for _ in range(100):
            self.page.keyboard.press("Tab")
            if words in self.focused:
                return
        raise AssertionError(f"Tab never reaches {words!r}")

    def search(self, query):
        self.page.fill("#search", query)
        return self.text

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    @property
    def text(self):
        return self.page.text_content("main")

    @property
    def focused(self):
        return self.page.evaluate("document.activeElement.textContent")
