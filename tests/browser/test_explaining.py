"""Explanations on a checkpoint's page."""

import re

from playwright.sync_api import expect

from tests.browser import made_data
from tests.browser.accessibility import AXE, violations
from tests.browser.views import CONVOLUTION
from tests.support.data import linear_model

QUICK = {"epochs": 8, "optimizer": {"type": "Adam", "lr": 0.05}}
IS_PAINTED = """(canvas) =>
    new Set(new Uint32Array(canvas.getContext("2d").getImageData(0, 0, 16, 16).data.buffer)).size > 1"""


def test_an_image_gets_a_heat_map_for_any_class_and_its_layers_are_drawn(bench, api):
    swatches = api.dataset(("swatches.zip", made_data.swatches(10)))
    job = api.train(api.model(CONVOLUTION), swatches, "label", schedule={"type": "OneCycleLR"}, **QUICK)
    bench.open(f"/runs/{job['id']}")
    expect(bench.button("Run again with changes")).to_be_visible()
    expect(bench.button("Train longer")).to_be_visible()

    bench.open(f"/checkpoints/{job['last_checkpoint_id']}")
    red = {"name": "red.png", "mimeType": "image/png", "buffer": made_data.swatch((200, 40, 40), 99)}
    bench.choose_files(bench.text("Drop an image, or browse"), red)
    bench.button("Explain").click()
    expect(bench.region("Why")).to_contain_text("conv (14×14) finds most that speaks for red")
    assert bench.page.locator(".heat-map canvas").evaluate(IS_PAINTED)
    bench.select("Class", "<b>青")
    expect(bench.region("Why")).to_contain_text("speaks for <b>青")
    bench.select("Look inside", "conv")
    bench.page.keyboard.press("Escape")
    expect(bench.page.get_by_role("img", name="Maps of conv").locator("canvas")).to_have_count(8)
    expect(bench.region("Column importance")).to_have_count(0)


def test_words_and_columns_are_weighed(bench, api):
    _, *lines = made_data.messages().decode().splitlines()
    rows = [["age", "message", "topic"], *([n % 50, *line.split(",")] for n, line in enumerate(lines))]
    tickets = api.dataset(("tickets.csv", made_data.table(rows)))
    job = api.train(api.model(linear_model()), tickets, "topic", **QUICK)
    bench.page.add_init_script(path=AXE)
    bench.open(f"/checkpoints/{job['last_checkpoint_id']}")
    bench.page.get_by_label("message", exact=True).fill("Refund my invoice, <i>zebra parcel")
    bench.button("Explain").click()
    words = bench.page.get_by_role("figure", name="Words of message")
    expect(words).to_have_text("Refund my invoice, <i>zebra parcel")
    expect(words.locator("data")).to_have_text(["Refund", "my", "invoice", "parcel"])
    expect(words.locator("[data-against]").last).to_have_text("parcel")
    expect(words.locator("[data-against]", has_text="Refund")).to_have_count(0)
    expect(bench.page.get_by_role("list", name="Attributions by column")).to_contain_text("age")
    bench.button("Measure").click()
    bench.select("Metric", "accuracy")
    ranked = bench.page.get_by_role("list", name="Importance by column").get_by_role("listitem")
    expect(ranked).to_have_text([re.compile(r"^message0\.\d+ ± "), re.compile("^age")])
    assert not violations(bench, ".halves")
