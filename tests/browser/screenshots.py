"""The README's picture. Run it with scripts/screenshots."""

import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.browser.chromium import launch
from tests.browser.workbench import Workbench
from tests.support.server import ROOT, Server

PICTURE = ROOT / "docs" / "images" / "editor.png"


def train_on_digits(bench):
    bench.open()
    bench.page.get_by_role("button", name="Handwritten digits").click()
    bench.type("Epochs", "20")
    bench.button("Start training").click()
    expect(bench.status("Run status")).to_have_text("Succeeded", timeout=300_000)
    bench.name_the_best("digits-v1").wait_for()
    expect(bench.page.get_by_role("dialog")).to_be_hidden()
    bench.tab("Runs").click()


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder) / "data") as server,
        sync_playwright() as playwright,
    ):
        browser = launch(playwright)
        if browser is None:
            raise SystemExit("Chromium is not installed.")
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        train_on_digits(Workbench(page, server.url))
        page.screenshot(path=PICTURE, animations="disabled")
    print(f"Wrote {PICTURE.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
