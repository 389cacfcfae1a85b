"""Each view, light and dark: axe-core finds nothing serious, and people's text stays text."""

import pytest

from tests.browser.accessibility import AXE, violations
from tests.browser.views import AWKWARD, EMPTY_VIEWS, furnish, visit
from tests.browser.workbench import watched
from tests.support.client import Client
from tests.support.server import Server


@pytest.fixture
def own_server(tmp_path):
    with Server(tmp_path / "data") as server:
        yield server


def test_every_view(browser, own_server):
    with Client(own_server.url) as api, watched(browser, own_server.url) as bench:
        bench.page.add_init_script(path=AXE)
        found, naming = [], []
        for address in EMPTY_VIEWS:
            visit(bench, address)
            found += violations(bench)

        for address in furnish(api):
            visit(bench, address)
            for fold in bench.page.locator(".folds button[aria-expanded]").all() * address.endswith("/train"):
                fold.click()
            found += violations(bench)
            assert bench.page.locator("body script, img[src=x]").count() == 0
            naming += [address] * (AWKWARD in bench.page.locator("body").inner_text())

        assert not found, "\n".join(found)
        lists = {"/", "/datasets", "/runs", "/checkpoints"}
        assert lists | {"/models/1/checkpoints", "/datasets/1/rows?target=kind", "/runs/1"} <= set(naming)
