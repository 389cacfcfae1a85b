import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.chromium import launch
from tests.browser.workbench import PATIENCE_MS, watched
from tests.support.client import Client
from tests.support.server import Server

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


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Not the other tests' server, since the page would list all that they leave on it."""
    with Server(tmp_path_factory.mktemp("studio") / "data") as running:
        yield running


@pytest.fixture
def api(server):
    """A test leaves nothing but the samples that it imported, whether it passes or not."""
    with Client(server.url) as api:
        yield api
        for kind in ("/sweeps", "/jobs"):
            for work in api.get(kind)["items"]:
                if work["status"] in ("queued", "running"):
                    # It may end by itself first.
                    assert api.http.post(f"{kind}/{work['id']}/cancel").status_code in (200, 409)
        for model in api.get("/models")["items"]:
            api.delete(f"/models/{model['id']}?cascade=true")
        samples = {sample["title"] for sample in api.get("/samples")["items"]}
        for dataset in api.get("/datasets")["items"]:
            if dataset["name"] not in samples:
                api.delete(f"/datasets/{dataset['id']}")


@pytest.fixture
def bench(browser, api, server):
    with watched(browser, server.url) as bench:
        yield bench
