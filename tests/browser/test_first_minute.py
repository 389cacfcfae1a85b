"""From a dropped file to a trained model that answers, for a table, images and text."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.browser import made_data
from tests.browser.made_data import saved

COUNT_CLICKS = "window.clicks = 0; addEventListener('pointerdown', () => window.clicks++, true)"


def train_dropped(bench, path, target=None, look=lambda: None):
    """Takes the proposal as it comes, and ends at the best checkpoint. Gives the clicks until it trained."""
    bench.page.add_init_script(COUNT_CLICKS)
    bench.open()
    bench.drop_files(bench.text("Drop your data, or browse"), path)
    if target:
        bench.select("Column to predict", target)
    look()
    bench.button("Open in the editor").click()
    bench.train()
    clicks = bench.page.evaluate("window.clicks")
    bench.best().get_by_role("link", name="Try").click()
    return clicks


def answer(bench):
    return bench.region("Prediction").locator(".answer")


def test_a_table(bench, api, tmp_path):
    def look():
        expect(bench.page.get_by_role("img", name="Histogram of height")).to_be_visible()
        expect(bench.page.get_by_role("list", name="Classes of kind").get_by_role("listitem")).to_have_count(
            3
        )
        expect(bench.region("What should a model predict?")).to_contain_text(re.compile(r"\bid\b"))

    assert train_dropped(bench, saved(tmp_path, "plants.csv", made_data.plants()), "kind", look) == 4
    checkpoint = re.search(r"checkpoints/(\d+)", bench.page.url)[1]
    expect(bench.field("id")).to_have_count(0)
    for height, price, kind in [("60,5", "180", "reed"), ("20", "60", "fern")]:
        bench.type("height", height)
        bench.type("price", price)
        expect(answer(bench)).to_have_text(kind)

    bench.tab("Predict a file").click()
    rows = [["note", "soil", "height", "price"], ["a, b", "clay", 40, 120], ["=1+1", "sand", 61, 180]]
    rows[2][1] = "泥"
    with bench.page.expect_download() as download:
        bench.drop_files(bench.text("Drop a table"), saved(tmp_path, "新しい.csv", made_data.table(rows)))
    assert "新しい" in download.value.suggested_filename
    _, first, second = csv.reader(download.value.path().read_text(encoding="utf-8").splitlines())
    assert (first[0], first[4], second[4]) == ("a, b", "moss", "reed")
    expect(bench.region("Files to predict")).to_contain_text("Training never saw 泥 in soil")

    bench.tab("Evaluate").click()
    bench.button("Evaluate").dblclick()
    dataset = {"id": api.get(f"/checkpoints/{checkpoint}/signature")["dataset_id"]}
    scored = api.evaluate(checkpoint, dataset, split="validation")
    cells = bench.page.get_by_label("Scores").locator("div", has_text=re.compile("^Accuracy")).locator("dd")
    expect(cells).to_have_count(2)
    shown = [float(text.split()[-1].rstrip("%")) / 100 for text in cells.all_inner_texts()]
    expected = [scored["metrics"]["accuracy"], scored["baseline"]["metrics"]["accuracy"]]
    assert shown == pytest.approx(expected, abs=0.001)
    assert api.get("/evaluations")["total"] == 1


def test_images(bench, tmp_path):
    def look():
        bench.tab("Gallery").click()
        bench.select("Class", "<b>青")
        expect(bench.region("Images").get_by_role("figure")).to_have_text(["<b>青"] * 30)
        expect(bench.region("Images").get_by_role("img").first).to_have_js_property("naturalWidth", 16)

    clicks_to_look = 3
    path = saved(tmp_path, "swatches.zip", made_data.swatches())
    assert train_dropped(bench, path, look=look) - clicks_to_look == 2
    images = {
        name: saved(tmp_path, f"{number}.png", made_data.swatch(colour, seed=99, side=40))
        for number, (name, colour) in enumerate(made_data.COLOURS.items())
    }
    bench.drop_files(bench.text("Drop an image"), images["green"])
    expect(answer(bench)).to_have_text("green")

    bench.tab("Predict a file").click()
    bench.expected_refusals.append("422")
    broken = saved(tmp_path, "broken.png", images["green"].read_bytes()[:50])
    hidden = saved(tmp_path, ".directory", b"[Dolphin]")
    quoted = {name: saved(tmp_path, f'"{name}".png', path.read_bytes()) for name, path in images.items()}
    bench.drop_files(bench.text("Drop images"), hidden, broken, *quoted.values())
    bench.button("Predict the others").click()
    expect(bench.region("3 predictions").locator(".answer")).to_have_text(list(images))
    for name, path in quoted.items():
        card = bench.page.get_by_role("article", name=path.name).filter(has=bench.page.locator("img"))
        expect(card.locator(".answer")).to_have_text(name)

    bench.tab("Tensors").click()
    expect(bench.page.get_by_role("img", name=re.compile("filters$")).locator("canvas").first).to_be_visible()
    expect(bench.page.get_by_role("img", name=re.compile("^Histogram of"))).to_be_visible()


def test_text(bench, tmp_path):
    assert train_dropped(bench, saved(tmp_path, "messages.csv", made_data.messages()), "topic") == 4
    for sentence, topic in [("where is my parcel courier", "delivery"), ("refund this invoice", "billing")]:
        bench.page.get_by_role("textbox", name="message").click()
        bench.page.keyboard.press("ControlOrMeta+A")
        bench.page.keyboard.type(sentence)
        expect(answer(bench)).to_have_text(topic)
