"""Each view, light and dark: axe-core finds nothing serious, and people's text stays text."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.browser import made_data
from tests.browser.accessibility import AXE, BESIDE_THE_PALETTE, violations
from tests.browser.views import AWKWARD, EMPTY_VIEWS, furnish, visit
from tests.browser.workbench import watched
from tests.support.client import Client
from tests.support.server import Server


@pytest.fixture
def own_server(tmp_path):
    with Server(tmp_path / "data") as server:
        yield server


def opened(bench):
    """Opens in turn what has no address of its own, and a run at work."""
    page, dialog = bench.page, bench.page.get_by_role("dialog")
    visit(bench, "/models/1/train")
    for section in page.locator(".form-sections button[aria-expanded]").all():
        section.click()
    yield
    visit(bench, f"/checkpoints/{quote(AWKWARD, safe='')}")
    bench.type("height", "20")
    expect(page.get_by_role("list", name="Probabilities")).to_contain_text(AWKWARD)
    yield
    for opener in ("Rename", f"Delete “{AWKWARD}”", "Copy as curl or Python"):
        bench.button(opener).first.click()
        expect(dialog).to_be_visible()
        yield
        page.keyboard.press("Escape")
        expect(dialog).to_be_hidden()
    visit(bench, "/datasets")
    table = {"name": "a.csv", "mimeType": "text/csv", "buffer": made_data.plants((AWKWARD, "moss"))}
    bench.choose_files(bench.button("Preview a table first"), table)
    expect(dialog).to_contain_text(AWKWARD)
    yield
    bench.expected_refusals.append("422")
    visit(bench, "/")
    page.get_by_role("button", name="CIFAR-10").click()
    expect(page.get_by_role("alert")).to_contain_text("could not be fetched")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.9)
    yield
    visit(bench, "/runs/1")
    bench.button("Train longer").click()
    bench.type("Epochs in all", "1000000\n")
    expect(bench.status("Run status")).to_have_text("Running")
    yield
    visit(bench, "/runs")
    expect(bench.region("Queue")).to_contain_text(AWKWARD)
    yield


def faults(bench):
    """test_canvas.py reads the editor whole."""
    return violations(bench, BESIDE_THE_PALETTE if "#/models/" in bench.page.url else None)


def test_every_view(browser, own_server):
    with Client(own_server.url) as api, watched(browser, own_server.url) as bench:
        bench.page.add_init_script(path=AXE)
        found, naming = [], []
        for address in EMPTY_VIEWS:
            visit(bench, address)
            found += violations(bench)

        for address in furnish(api):
            visit(bench, address)
            found += faults(bench)
            assert bench.page.locator("body script, img[src=x]").count() == 0
            naming += [address] * (AWKWARD in bench.page.locator("body").inner_text())

        for _ in opened(bench):
            found += faults(bench)

        assert not found, "\n".join(found)
        lists = {"/", "/datasets", "/runs", "/checkpoints"}
        assert lists | {"/models/1/checkpoints", "/datasets/1/rows?target=kind", "/runs/1"} <= set(naming)
