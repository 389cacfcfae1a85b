"""A loss drawn on the canvas, and the templates that come with one."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser import made_data
from tests.browser.test_job_form import latest, open_form, pick, try_the_best
from tests.support.data import linear_model
from tests.support.learning import TEMPLATES


def test_a_loss_is_drawn_and_trained_on_alone(bench, api):
    open_form(bench, api, linear_model(), "prices.csv", made_data.plants())
    bench.select("Column to predict", "price")
    bench.add_layer("TargetInput")
    bench.add_layer("Subtract")
    bench.select("Second input", "head")
    bench.add_layer("Abs")
    bench.add_layer("LossTerm")
    bench.type("Weight", "2\n")
    expect(bench.shape("lossterm1")).to_have_text("1")
    expect(bench.button("Add to the outputs")).to_have_count(0)
    bench.tab("Train").click()
    bench.unfold("Loss")
    bench.type("Weight of the task\u2019s loss", "0\t")
    bench.type("Epochs", "2")
    bench.train()
    last = api.metrics(job := latest(bench, api))[-1]
    assert last["val_loss"] == pytest.approx(2 * last["val_lossterm1.loss"])
    bench.open(f"/runs/{job['id']}")
    expect(bench.chart("Loss of lossterm1")).to_be_visible()


@pytest.mark.full
@pytest.mark.parametrize(("name", "width"), [("vae", 16), ("contrastive", 64)])
def test_a_template_trains_answers_and_embeds(bench, api, name, width):
    open_form(bench, api, TEMPLATES[name], f"swatches-{width}.zip", made_data.swatches())
    if name == "vae":
        bench.select("Task", "Reconstruction")
        pick(bench, "Leave out", "label")
    bench.train()
    best = latest(bench, api)["best_checkpoint_id"]
    expect(try_the_best(bench).locator(".answer")).to_be_visible()
    bench.open(f"/checkpoints/{best}/embed")
    image = {"name": "red.png", "mimeType": "image/png", "buffer": made_data.swatch((200, 40, 40), 0)}
    bench.select("Format", "NumPy (.npy)")
    with bench.page.expect_download() as download:
        bench.choose_files(bench.text("or browse"), image)
    assert np.load(download.value.path()).shape == (1, width)
