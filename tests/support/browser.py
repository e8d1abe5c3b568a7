"""Headless Chromium for tests, with a log of console errors and requests."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pytest

LAPTOP_VIEWPORT, PHONE_VIEWPORT = (1280, 800), (390, 844)
CHROMIUM_EXECUTABLES = ("chromium", "chromium-browser", "google-chrome", "chrome")
CHROMIUM_ARGS = [  # without these, Chromium makes network requests at startup
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@dataclass
class BrowserSession:
    page: Any  # a playwright Page
    errors: list[str] = field(default_factory=list)  # console errors, exceptions and dialogs
    requests: list[str] = field(default_factory=list)  # every URL, including the page's

    @property
    def has_horizontal_overflow(self):
        return self.page.evaluate("document.documentElement.scrollWidth > window.innerWidth")


@contextmanager
def open_in_browser(url, size=LAPTOP_VIEWPORT):
    """Open `url` (`path.as_uri()` for a file). Skip the test if Chromium is not installed."""
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    chromium = next(filter(None, map(shutil.which, CHROMIUM_EXECUTABLES)), None)
    if not chromium:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGS)
        page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        session = BrowserSession(page)

        def record_console_error(message):
            if message.type == "error":
                session.errors.append(message.text)

        def record_dialog(dialog):
            session.errors.append(f"dialog: {dialog.message}")
            dialog.dismiss()

        page.on("console", record_console_error)
        page.on("dialog", record_dialog)
        page.on("pageerror", lambda error: session.errors.append(str(error)))
        page.on("request", lambda request: session.requests.append(request.url))
        try:
            page.goto(url)
            yield session
        finally:
            browser.close()
