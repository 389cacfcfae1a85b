"""How quickly the editor answers on a long model, in a browser: `python -m benchmarks.editor [LAYERS]`."""

import itertools
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.serving import served
from tests.browser.chromium import launch
from tests.browser.workbench import Workbench

ROUNDS = 11
DRAG_STEPS = 120
ACTIVATIONS = ("ReLU", "GELU", "SiLU")

# From the key's or the text's own event until the frame that shows the new shape has been painted.
WATCH_FOR_SHAPE = """([name, shape]) => {
  let start;
  const begin = (event) => { start = event.timeStamp; };
  for (const type of ["keydown", "beforeinput"]) addEventListener(type, begin, true);
  const shown = () => document.querySelector(`[aria-label="Layer ${name}"] .layer-shape`)?.textContent;
  window.answered = new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      if (shown() !== shape) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    });
    observer.observe(document.body, { subtree: true, childList: true, characterData: true });
  });
}"""
COUNT_FRAMES = """() => {
  window.frameStarts = [];
  const note = (time) => { frameStarts.push(time); requestAnimationFrame(note); };
  requestAnimationFrame(note);
}"""


def long_model(count: int) -> dict[str, Any]:
    """Residual units, spelt out, of 5 inner widths, 2 kernel sizes and 3 activations."""

    def layer(name: str, kind: str, **config: Any) -> dict[str, Any]:
        return {"name": name, "type": kind, "config": config}

    layers = [
        layer("x", "Input", shape=[3, 32, 32]),
        layer("sum0", "Conv2d", out_channels="$width", kernel_size=1),
    ]
    for unit in range(1, (count - 4) // 7 + 2):
        inner, kernel = f"$width + {4 * (unit % 5)}", 3 + 2 * (unit % 2)
        layers += [
            layer(f"conv{unit}", "Conv2d", out_channels=inner, kernel_size=kernel, padding="same"),
            layer(f"norm{unit}", "BatchNorm2d"),
            layer(f"act{unit}", ACTIVATIONS[unit % 3]),
            layer(f"drop{unit}", "Dropout", p=0.1),
            layer(f"back{unit}", "Conv2d", out_channels="$width", kernel_size=1),
            layer(f"last{unit}", "BatchNorm2d"),
            layer(f"sum{unit}", "Add") | {"inputs": [f"last{unit}", f"sum{unit - 1}"]},
        ]
    layers += [layer("pool", "GlobalAvgPool"), layer("head", "Linear", out_features=10)]
    return {"format": 1, "args": {"width": 16}, "layers": layers}


def timed(bench: Workbench, edit: Callable[[], None], name: str, channels: int) -> float:
    bench.wait_until_saved()
    bench.page.evaluate(WATCH_FOR_SHAPE, [name, f"{channels}×32×32"])
    edit()
    return float(bench.page.evaluate("answered"))


def retype(bench: Workbench, label: str, name: str, first: int) -> list[float]:
    """Each value is new, so neither the page nor the server has met its shapes."""
    times = []
    for channels in range(first, first + 23 * ROUNDS, 23):
        bench.field(label).select_text()
        times.append(timed(bench, partial(bench.page.keyboard.insert_text, str(channels)), name, channels))
    return times


def insert(bench: Workbench, after: str, channels: int) -> list[float]:
    times = []
    for kind in ("Tanh", "Mish", "ELU", "SELU", "Sigmoid", "Softplus", "Hardswish", "LeakyReLU", "Abs"):
        bench.layer(after).click()
        bench.type("Search layers", kind)
        times.append(timed(bench, partial(bench.page.keyboard.press, "Enter"), f"{kind.lower()}1", channels))
        bench.page.keyboard.press("Control+z")
    return times


def edits(bench: Workbench) -> dict[str, list[float]]:
    times = {"An arg that changes every shape": retype(bench, "Width", "sum1", 17)}
    bench.layer("conv1").click()
    times["One layer's setting"] = retype(bench, "Out channels", "drop1", 301)
    times["A layer inserted"] = insert(bench, "conv1", 301 + 23 * (ROUNDS - 1))
    bench.layer("back1").click()
    times["A mistake, with its fixes tried"] = retype(bench, "Out channels", "last1", 601)
    return times


def drag_frames(page: Page, name: str) -> list[float]:
    """The mouse moves about once a frame."""
    page.get_by_label(f"Layer {name}", exact=True).hover()
    box = page.get_by_label(f"Layer {name}", exact=True).bounding_box()
    assert box is not None
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.down()
    page.evaluate(COUNT_FRAMES)
    page.mouse.move(x + 240, y + 120, steps=DRAG_STEPS)
    starts = page.evaluate("frameStarts")
    page.mouse.up()
    return [later - earlier for earlier, later in itertools.pairwise(starts)]


def main() -> None:
    graph = long_model(int(sys.argv[1]) if sys.argv[1:] else 500)
    with served() as (server, api), sync_playwright() as playwright:
        browser = launch(playwright)
        if browser is None:
            raise SystemExit("Chromium is not installed.")
        expect.set_options(timeout=60_000)
        bench = Workbench(browser.new_page(viewport={"width": 1280, "height": 720}), server.url)
        address, start = f"/models/{api.model(graph)['id']}", time.perf_counter()
        bench.open(address)
        bench.shape("sum1").get_by_text("16×32×32").wait_for()
        print(
            f"{len(graph['layers'])} layers are laid out and open in {time.perf_counter() - start:.1f} s.\n"
        )
        rows = edits(bench) | {"A frame while dragging a layer": drag_frames(bench.page, "conv1")}
    print("| | Median, ms | 9 in 10, ms | Worst, ms |\n|---|---|---|---|")
    for name, times in rows.items():
        ninth = statistics.quantiles(times, n=10, method="inclusive")[-1]
        print(f"| {name} | {statistics.median(times):.0f} | {ninth:.0f} | {max(times):.0f} |")


if __name__ == "__main__":
    main()
