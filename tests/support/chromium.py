"""Starts the browser that the tests drive."""

import shutil
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright


@contextmanager
def chromium():
    """While Playwright's event loop runs, Django must be told that queries are safe."""
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        # The headless shell opens a page for a third of the work.
        path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        path = path or playwright.chromium.executable_path
        if not Path(path).exists():
            pytest.skip("Chromium is not installed; `playwright install chromium` gets it.")
        expect.set_options(timeout=15_000)
        with closing(playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])) as one:
            yield one


def press_and_wait(page, key):
    """Presses a key that loads another comparison, and waits until that one takes keys."""
    with page.expect_response(lambda response: response.request.resource_type == "fetch"):
        page.keyboard.press(key)
    expect(page.locator("html[data-busy]")).to_have_count(0)
