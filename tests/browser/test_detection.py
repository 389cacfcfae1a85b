"""From a zip of images and boxes to a detector that draws its own."""

import base64
import re

import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import AXE, violations
from tests.browser.made_data import saved
from tests.support import images
from tests.support.scenes import scene, scenes_zip

SEEDS = range(24)
WIDE = 1


def drawn(place, size):
    """Each box's corners as they are on the screen, in the image's own pixels."""
    frame = place.locator(".boxed img").bounding_box()
    assert frame["width"] / frame["height"] == pytest.approx(size[0] / size[1], rel=0.01)
    scale, corners = size[0] / frame["width"], []
    for each in place.locator(".box").all():
        box = each.bounding_box()
        x, y = box["x"] - frame["x"], box["y"] - frame["y"]
        corners += [scale * at for at in (x, y, x + box["width"], y + box["height"])]
    return corners


def test_from_an_upload_to_predicted_boxes(bench, api, tmp_path):
    page = bench.page
    page.add_init_script(path=AXE)
    bench.open()
    bench.drop_files(bench.text("Drop your data, or browse"), saved(tmp_path, *scenes_zip(SEEDS)))
    classes = page.get_by_role("list", name="Classes of boxes").get_by_role("listitem")
    labels = [label for seed in SEEDS for label, _ in scene(seed)[1]]
    expect(classes).to_have_text([f"{name}{labels.count(name)}" for name in ("blue", "red")])

    bench.tab("Gallery").click()
    tiles = bench.region("Images").get_by_role("figure")
    image, objects = scene(WIDE)
    expect(tiles.nth(WIDE).locator(".box")).to_have_count(len(objects))
    expected = [at for _, box in reversed(objects) for at in box]
    assert expected
    assert drawn(tiles.nth(WIDE), image.size) == pytest.approx(expected, abs=0.5)
    bench.select("Class", "red")
    expect(tiles).to_have_count(sum("red" in dict(scene(seed)[1]) for seed in SEEDS))

    # The suggestion itself would train for too long.
    expect(bench.region("What should a model predict?")).to_contain_text("Detection.")
    (dataset,) = (each for each in api.get("/datasets")["items"] if each["columns"][-1]["type"] == "boxes")
    suggestion = api.post("/suggestions", {"dataset_id": dataset["id"], "target": "boxes"})
    data = suggestion["job"]["data"] | {"preprocess": {"image": {"resize": [64, 64]}}}
    small = {"args": {"width": 8, "pyramid": 16}, "epochs": 3, "data": data, "optimizer": {"lr": 0.02}}
    model_id = api.model(suggestion["graph"])["id"]
    checkpoint = api.finish(api.create("/jobs", suggestion["job"] | small | {"model_id": model_id}))[
        "best_checkpoint_id"
    ]

    bench.open(f"/checkpoints/{checkpoint}")
    file = images.saved(image)
    bench.drop_files(bench.text("Drop an image"), saved(tmp_path, "wide.png", file))
    rows = [{"image": {"base64": base64.b64encode(file).decode()}}]
    prediction = bench.region("Prediction")
    bench.type("Threshold", "0\n")
    (answer,) = api.post(f"/checkpoints/{checkpoint}/predict", {"rows": rows, "threshold": 0})["predictions"]
    expect(prediction.locator(".box b")).to_have_count(len(answer["boxes"]))
    best = answer["boxes"][0]
    expect(prediction.locator(".box b").last).to_have_text(re.compile(rf"{best['label']} \d+%"))
    assert drawn(prediction, image.size)[-4:-2] == pytest.approx(best["box"][:2], abs=0.5)
    page.get_by_role("slider", name="Threshold").press("End")
    expect(prediction.locator(".answer")).to_have_text("0 objects")

    evaluation = api.evaluated(api.queue_evaluation(checkpoint, dataset, split="train"))
    bench.open(f"/evaluations/{evaluation['id']}")
    bench.region("Missed and false boxes").get_by_role("slider").press("End")
    scores = api.get(f"/evaluations/{evaluation['id']}/classes?threshold=1")["items"]
    bench.button(f"{scores[1]['missed']} missed red").click()
    worst = bench.region("Rows")
    expect(worst.get_by_role("heading")).to_have_text("Missed red")
    expect(worst.locator(".box[title='Missed: red']")).to_have_count(scores[1]["missed"])
    assert not violations(bench)
