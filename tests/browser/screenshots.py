"""The pictures in the README and docs/. Run it with scripts/screenshots."""

import io
import re
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.browser.chromium import launch
from tests.browser.views import visit
from tests.browser.workbench import Workbench
from tests.support.server import ROOT, Server

FOLDER = ROOT / "docs" / "images"


def shoot(bench, name):
    bench.page.mouse.move(0, 0)
    visit(bench, bench.page.url.partition("#")[2])
    picture = Image.open(io.BytesIO(bench.page.screenshot(animations="disabled"))).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        FOLDER / name, optimize=True
    )
    print(f"Wrote {(FOLDER / name).relative_to(ROOT)}")


def tour(bench):
    bench.open("/datasets")
    bench.page.get_by_role("button", name="Wine").click()
    expect(bench.button("Open in the editor")).to_be_visible()
    shoot(bench, "dataset.png")

    bench.link("Models").click()
    bench.page.get_by_role("button", name=re.compile("^Handwritten")).click()
    bench.train()
    bench.name_the_best("digits-v1").wait_for()
    expect(bench.page.get_by_role("dialog")).to_be_hidden()
    bench.field("Run").scroll_into_view_if_needed()
    shoot(bench, "editor.png")

    bench.link("All curves, the log and the settings").click()
    expect(bench.chart("Loss over")).to_be_visible()
    shoot(bench, "run.png")


def search(bench):
    bench.open("/")
    bench.page.get_by_role("button", name=re.compile("^Diabetes")).click()
    bench.button("Search for better settings").click()
    bench.select("Also search", "Optimizer")
    bench.button("Start the search").click()
    expect(bench.status("Search status")).to_have_text("Succeeded")
    expect(bench.page.locator(".sections .count")).to_be_hidden()
    bench.page.set_viewport_size({"width": 1280, "height": 880})
    shoot(bench, "search.png")


def main():
    expect.set_options(timeout=300_000)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder) / "data") as server,
        sync_playwright() as playwright,
    ):
        browser = launch(playwright)
        if browser is None:
            raise SystemExit("Chromium is not installed.")
        page = browser.new_page(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
        bench = Workbench(page, server.url)
        tour(bench)
        search(bench)


if __name__ == "__main__":
    main()
