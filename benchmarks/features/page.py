"""Declares the views to time, each from a cold load of the page until it shows what a person came for."""

from contextlib import ExitStack
from functools import cache, partial

from playwright.sync_api import Browser, sync_playwright

from benchmarks import chart
from benchmarks.editor import long_model
from benchmarks.features.workshop import JOBS, ROWS, Group, Work, Workshop
from tests.browser.chromium import launch

FEATURES = Group("page")


@cache
def _browser(stack: ExitStack) -> Browser:
    browser: Browser | None = launch(stack.enter_context(sync_playwright()))
    if browser is None:
        raise SystemExit("Chromium is not installed.")
    return browser


def _opening(shop: Workshop, url: str | None, address: str, awaited: str) -> Work:
    context = _browser(shop.stack).new_context(viewport={"width": 1280, "height": 720})
    page = context.new_page()

    def load() -> None:
        page.goto(f"{url}/#{address}", wait_until="commit")
        page.wait_for_function("selector => document.querySelector(selector)", arg=awaited, timeout=120_000)
        page.close(run_before_unload=True)  # Which does not wait.

    return load


def _listing(address: str, shop: Workshop, _: int) -> Work:
    return _opening(shop, shop.crowded.url, address, "table.listing tbody tr")


for _name in ("models", "datasets", "runs", "checkpoints", "evaluations"):
    FEATURES.add(JOBS, "jobs", f"list-{_name}")(partial(_listing, "/" if _name == "models" else f"/{_name}"))


@FEATURES.add(100, "layers")
def open_model(shop: Workshop, layers: int) -> Work:
    address = f"/models/{shop.api.model(long_model(layers))['id']}"
    return _opening(shop, shop.serving[0].url, address, ".layer-shape:not([data-unknown])")


@FEATURES.add(ROWS)
def open_dataset(shop: Workshop, _: int) -> Work:
    return _opening(shop, shop.serving[0].url, f"/datasets/{shop.table['id']}/rows", "tbody tr")


@FEATURES.add(10_000, "steps")
def open_chart(shop: Workshop, steps: int) -> Work:
    address = f"/runs/{chart.train(shop.api, steps)}"
    return _opening(shop, shop.serving[0].url, address, 'figure[aria-label^="Loss over"] canvas')
