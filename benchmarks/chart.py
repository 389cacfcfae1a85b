"""How long the chart of a long run takes to open in a browser: `python -m benchmarks.chart [STEPS]`.

It trains a real run of that many steps first. The page must be built.
"""

import statistics
import sys

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.serving import served
from tests.browser.chromium import launch
from tests.support.client import Client
from tests.support.data import linear_model, npz

STEPS = 100_000
EPOCHS = 100
TRIALS = 5

# Milliseconds from the start of the navigation until the curve is on its canvas, from end to end.
WATCH = """
window.drawn = new Promise((resolve) => {
    function look() {
        const canvas = document.querySelector('figure[aria-label^="Loss over"] canvas');
        if (canvas?.width > 100) {
            const now = performance.now();
            const strip = canvas.getContext("2d").getImageData(canvas.width - 20, 0, 1, canvas.height).data;
            // The curve is darker than the grid.
            const isCurve = (red, at) => at % 4 === 0 && red < 170 && strip[at + 3] > 100;
            if (strip.some(isCurve)) return resolve(now);
        }
        requestAnimationFrame(look);
    }
    look();
});
"""


def train(api: Client, steps: int) -> int:
    x = np.random.default_rng(0).normal(size=(steps // EPOCHS, 4)).astype(np.float32)
    dataset = api.dataset(npz(x=x, y=x.sum(1) + np.sin(9 * x[:, 0])))
    job = api.submit(api.model(linear_model()), dataset, "y", {"validation": 0}, epochs=EPOCHS, batch_size=1)
    return int(api.finish(job, seconds=3600)["id"])


def main() -> None:
    with served() as (server, api), sync_playwright() as playwright:
        if (browser := launch(playwright)) is None:
            raise SystemExit("Chromium is not installed.")
        job = train(api, int(sys.argv[1]) if sys.argv[1:] else STEPS)
        times = []
        for _ in range(TRIALS):
            with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
                page = context.new_page()
                page.add_init_script(WATCH)
                page.goto(f"{server.url}/#/runs/{job}")
                times.append(page.evaluate("window.drawn"))
        logged = api.get(f"/jobs/{job}/steps")["total"]
    print(f"{logged:,} logged steps. From a cold load of the page to the drawn chart, over {TRIALS} trials:")
    print(f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


if __name__ == "__main__":
    main()
