"""A real Chromium, which fails a test for any console error and any request but that for the page."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LAPTOP = {"width": 1280, "height": 800}


@contextmanager
def chromium():
    """The system's, or else Playwright's own. Without either the test fails, since a skip would hide a broken page."""
    from playwright.sync_api import Error, sync_playwright

    with sync_playwright() as playwright:
        try:
            found = shutil.which("chromium") or shutil.which("google-chrome")
            browser = playwright.chromium.launch(executable_path=found, args=QUIET)
        except Error as error:
            pytest.fail(f"Chromium did not start. Install it, or run `playwright install chromium`. {error}", False)
        yield browser
        browser.close()


@contextmanager
def opened(browser, page, **options):
    faults, address = [], Path(page).absolute().as_uri()
    with browser.new_context(**{"offline": True, "viewport": LAPTOP} | options) as context:
        tab = context.new_page()
        tab.set_default_timeout(20_000)
        tab.on("pageerror", lambda error: faults.append(error.message))
        tab.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        tab.on("request", lambda request: request.url != address and faults.append(request.url))
        tab.on("dialog", lambda dialog: faults.append(dialog.message))
        tab.goto(address)
        yield tab
    assert faults == []
