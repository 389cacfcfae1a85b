"""Opens a downloaded web demo as a visitor does: from its folder, or from a static host."""

import base64
import io
import json
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import AXE
from tests.browser.workbench import watched
from tests.support.client import until

# An image travels to the browser in the form that the server takes.
PREDICT = """(rows) => layersmith.predict(rows.map((row) => Object.fromEntries(Object.entries(row).map(
    ([name, cell]) => [name, cell?.base64
        ? new Blob([Uint8Array.from(atob(cell.base64), (each) => each.charCodeAt(0))]) : cell]))))"""
FIND_VIOLATIONS = """async () => (await axe.run({ preload: false })).violations
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`))"""


def suggested(api, dataset, target, epochs=5, **request):
    """Trains the suggested network briefly, and returns its checkpoint."""
    suggestion = api.post("/suggestions", {"dataset_id": dataset["id"], "target": target, **request})
    job = suggestion["job"] | {"model_id": api.model(suggestion["graph"])["id"], "epochs": epochs}
    return api.finish(api.create("/jobs", job | {"device": "cpu"}), seconds=900)["last_checkpoint_id"]


def extract(api, ref, folder):
    with zipfile.ZipFile(io.BytesIO(api.download(ref, format="web-demo"))) as archive:
        archive.extractall(folder)
    return folder


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def hosted(folder):
    """Serves a folder under a path, with no special headers, and gives its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=folder.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{folder.name}"
        finally:
            server.shutdown()


@contextmanager
def visit(browser, address):
    """Gives the loaded demo. Leaving it fails on a console error, or a request that leaves its folder."""
    with watched(browser, address) as demo:
        demo.page.goto(f"{address}/index.html")
        expect(demo.region("Prediction").or_(demo.page.get_by_role("alert"))).to_be_visible()
        yield demo


def violations(demo):
    """Returns all that axe-core finds, light and dark."""
    demo.page.evaluate(AXE.read_text())
    found = []
    for scheme in ("dark", "light"):
        demo.page.emulate_media(color_scheme=scheme)
        found += demo.page.evaluate(FIND_VIOLATIONS)
    return found


def image_cell(content):
    return {"base64": base64.b64encode(content).decode()}


def near(value, tolerance=1e-4):
    """Returns what equals the value, with each of its numbers within the tolerance or float32's rounding."""
    if isinstance(value, dict):
        return {name: near(each, tolerance) for name, each in value.items()}
    if isinstance(value, list):
        return [near(each, tolerance) for each in value]
    return pytest.approx(value, abs=tolerance, rel=1e-6) if isinstance(value, float) else value


def expect_figures(demo, prediction):
    """Waits until the page's exact figures are those of the server's prediction."""
    figures = demo.page.locator("pre")
    until(lambda: json.loads(figures.text_content() or "{}") == near(prediction), "the figures", 60)


def check_against_server(demo, api, ref, rows, tolerance=1e-4):
    """Asserts that the demo gives the server's fields, labels and figures, and returns its reply."""
    reply = demo.page.evaluate(PREDICT, rows)
    assert reply["predictions"] == near(api.predict(ref, rows=rows)["predictions"], tolerance)
    return reply
