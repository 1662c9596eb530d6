"""Chromium, for the console's tests and its benchmark."""

from contextlib import contextmanager
from urllib.parse import quote

from playwright.sync_api import expect, sync_playwright

from tests.support.gateway import TOKEN

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-pings"]
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=30_000)


@contextmanager
def chromium(path):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as browser:
        yield browser


class Console:
    """One person's browser. `faults` has each error that it logs, and each request that leaves the gateway's URL."""

    def __init__(self, browser, url, **options):
        self.url, self.faults = url, []
        self.context = browser.new_context(**options)
        self.page = page = self.context.new_page()
        page.on("console", lambda said: said.type in ("error", "warning") and self.faults.append(said.text))
        page.on("pageerror", lambda error: self.faults.append(error.stack or error.message))
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(f"{url}/") or self.faults.append(sent.url))

    def sign_in(self, token=TOKEN):
        self.page.goto(f"{self.url}/#token={token}")
        self.page.locator("#sidebar ~ main h1").wait_for()
        return self

    def go(self, *parts):
        """Ends once that page has replaced the one before."""
        address = "/".join(["#", *(quote(part, safe="") for part in parts)])
        before = self.page.query_selector("main > *")
        self.page.goto(f"{self.url}/{address}")
        before.wait_for_element_state("hidden")
        return self.page.locator("main")

    def send(self, text):
        self.page.get_by_label("Message").fill(text)
        self.page.get_by_role("button", name="Send", exact=True).click()

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def confirm(self, name):
        self.press(name, self.page.get_by_role("dialog"))
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def set_hidden(self, hidden):
        """A headless browser hides no tab by itself."""
        self.page.evaluate(
            """value => {
                Object.defineProperty(document, "hidden", {value, configurable: true});
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    def excuse(self, *causes):
        """A browser logs each refused or broken request, though the page deals with it."""
        self.faults[:] = [fault for fault in self.faults if not any(cause in fault for cause in causes)]
