"""The screenshots in the README and docs/. Run it with scripts/screenshots."""

import io
import re
import tempfile
from pathlib import Path
from typing import Annotated

import typer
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
    image = Image.open(io.BytesIO(bench.page.screenshot(animations="disabled"))).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        FOLDER / name, optimize=True
    )
    print(f"Wrote {(FOLDER / name).relative_to(ROOT)}")


def tutorial(bench, penguins):
    bench.open()
    bench.drop_files(bench.text("Drop your data, or browse"), penguins)
    bench.select("Column to predict", "species")
    expect(bench.button("Open in the editor")).to_be_enabled()
    shoot(bench, "dataset.png")

    bench.button("Open in the editor").click()
    bench.train()
    bench.name_the_best("penguins").wait_for()
    expect(bench.page.get_by_role("dialog")).to_be_hidden()
    shoot(bench, "training.png")

    bench.link("All curves, the log and the settings").click()
    expect(bench.chart("Loss over")).to_be_visible()
    expect(bench.page.get_by_text("The strong baseline is")).to_be_visible()
    shoot(bench, "run.png")

    bench.open("/checkpoints/penguins/evaluate")
    bench.button("Evaluate").click()
    expect(bench.page.get_by_label("Scores").first).to_be_visible()
    shoot(bench, "evaluation.png")

    bench.open("/checkpoints/penguins")
    sizes = {"bill_length_mm": "49.2", "bill_depth_mm": "18.4", "flipper_length_mm": "196"}
    for column, value in sizes.items():
        bench.type(column, value)
    expect(bench.region("Prediction").locator(".answer")).to_be_visible()
    shoot(bench, "prediction.png")


def editor(bench):
    bench.open()
    bench.page.get_by_role("button", name=re.compile("^Handwritten")).click()
    bench.train()
    bench.name_the_best("digits-v1").wait_for()
    expect(bench.page.get_by_role("dialog")).to_be_hidden()
    bench.field("Run").scroll_into_view_if_needed()
    shoot(bench, "editor.png")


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


def main(penguins: Annotated[Path, typer.Argument(exists=True, help="The file of docs/tutorial.md.")]):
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
        tutorial(bench, penguins)
        editor(bench)
        search(bench)


if __name__ == "__main__":
    typer.run(main)
