import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.chromium import launch
from tests.browser.workbench import Workbench

BUILT_PAGE = Path(__file__).parents[2] / "app" / "page" / "index.html"
# Only a failing test waits this long. It leaves a busy machine time to start a worker and compile.
PATIENCE_MS = 60_000


@pytest.fixture(scope="package")
def browser():
    if not BUILT_PAGE.exists():
        pytest.fail("The page is not built. Run `npm ci && npm run build` in static/.")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = launch(playwright)
        if browser is None:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("Chromium is not installed.")
        yield browser
        browser.close()


@pytest.fixture
def bench(browser, server):
    """A fresh browser profile. The test fails on a console error or a request to another host."""
    context = browser.new_context(viewport={"width": 1280, "height": 720}, reduced_motion="reduce")
    context.set_default_timeout(PATIENCE_MS)
    errors, addresses = [], []
    context.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    context.on("weberror", lambda failure: errors.append(str(failure.error)))
    context.on("request", lambda request: addresses.append(request.url))
    bench = Workbench(context.new_page(), server.url)
    yield bench
    context.close()
    # Chromium itself logs each refused request, so a test names those that it provokes.
    refusals = [rf"^Failed to load resource: .*{cause}" for cause in bench.expected_refusals]
    assert [error for error in errors if not any(re.search(refusal, error) for refusal in refusals)] == []
    assert [address for address in addresses if not address.startswith((f"{server.url}/", "data:"))] == []
