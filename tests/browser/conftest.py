import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.chromium import launch
from tests.browser.workbench import PATIENCE_MS, watched

BUILT_PAGE = Path(__file__).parents[2] / "app" / "page" / "index.html"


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
    with watched(browser, server.url) as bench:
        yield bench


@pytest.fixture
def worker_freed(api):
    """Should the test fail, its long runs must not hold up the tests after it."""
    yield
    for job in api.get("/jobs")["items"]:
        if job["status"] in ("queued", "running"):
            api.post(f"/jobs/{job['id']}/cancel")
