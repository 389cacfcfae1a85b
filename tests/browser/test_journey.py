"""From an empty canvas to named weights that PyTorch loads."""

import re
from collections import OrderedDict

import numpy as np
import torch
from playwright.sync_api import expect
from safetensors.torch import load_file
from torch import nn


def draw(bench):
    for row, kind in enumerate(["Input", "Conv2d", "ReLU", "Linear"]):
        bench.drop_layer(kind, row)
    bench.connect("input1", "conv1")
    bench.connect("conv1", "relu1")
    bench.connect("relu1", "linear1")

    bench.layer("input1").click()
    bench.type("Shape", "1x8x8")
    bench.layer("conv1").click()
    bench.type("Out channels", "6")
    bench.type("Kernel size", "9")
    expect(bench.problem("conv1")).to_contain_text("8×8")
    expect(bench.shape("relu1")).to_have_text("?")
    bench.type("Kernel size", "3")
    expect(bench.problem("conv1")).to_be_hidden()
    expect(bench.shape("relu1")).to_have_text("6×6×6")
    expect(bench.layer("conv1")).to_contain_text("60 params")

    bench.layer("linear1").click()
    bench.type("Name", "head\n")
    bench.button("Choices for Out features").click()
    bench.page.get_by_role("menuitem", name="$outputs").click()
    expect(bench.layer("head")).to_contain_text("$outputs")


def pick_digits(bench):
    bench.tab("Train").click()
    bench.link("Choose data").click()
    bench.page.get_by_role("button", name=re.compile("^Handwritten")).last.click()
    expect(bench.page.get_by_role("table", name="Rows").locator("tbody tr")).to_have_count(50)
    bench.button("Use this data").click()


def fix_the_head(bench):
    expect(bench.problem("head")).to_contain_text("Flatten")
    expect(bench.button("Start training")).to_be_disabled()
    bench.layer("relu1").click()
    bench.button("Flatten").click()
    expect(bench.shape("flatten1")).to_have_text("216")
    expect(bench.shape("head")).to_have_text("10")
    expect(bench.totals()).to_contain_text("2,230 parameters")


def train(bench, api):
    bench.tab("Train").click()
    bench.type("Epochs", "8")
    bench.type("Batch size", "32")
    bench.type("Learning rate", "0.01")
    bench.button("Start training").click()
    expect(bench.status("Run status")).to_have_text("Succeeded")

    (job,) = api.get("/jobs", model_id=bench.model_id())["items"]
    assert (job["epochs"], job["batch_size"], job["optimizer"]["lr"]) == (8, 32, 0.01)
    accuracy = api.get(f"/jobs/{job['id']}/metrics")["epochs"][-1]["val_accuracy"]
    assert accuracy > 0.9
    shown = re.escape(f"{100 * accuracy:.1f}".removesuffix(".0"))
    expect(bench.page.get_by_role("figure", name="Accuracy")).to_contain_text(
        re.compile(f"validation {shown}%")
    )
    bench.page.wait_for_function(
        CURVE_SPANS_THE_CHART, arg=bench.page.locator("figure canvas").first.element_handle()
    )


# The validation curve is the only thing on a chart that is strongly blue.
CURVE_SPANS_THE_CHART = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const columns = new Set();
    for (let i = 0; i < data.length; i += 4) {
        if (data[i + 2] - data[i] > 100) columns.add((i / 4) % canvas.width);
    }
    return columns.size > canvas.width / 2;
}"""


def check_in_pytorch(api, path, name):
    layers = OrderedDict(
        conv1=nn.Conv2d(1, 6, 3), relu1=nn.ReLU(), flatten1=nn.Flatten(), head=nn.Linear(216, 10)
    )
    twin = nn.Sequential(layers)
    twin.load_state_dict(load_file(path), strict=True)
    batch = torch.randn(3, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    reply = api.post(f"/checkpoints/{name}/predict", {"tensors": {"input1": batch.tolist()}})
    np.testing.assert_allclose(reply["outputs"]["head"], twin(batch).detach(), rtol=1e-4, atol=1e-4)


def test_draw_train_name_download_and_import(bench, api, tmp_path):
    bench.open()
    bench.button("New model").dblclick()
    expect(bench.page.get_by_text("Start with an Input")).to_be_visible()
    assert len(api.get("/models")["items"]) == 1
    draw(bench)
    pick_digits(bench)
    fix_the_head(bench)
    train(bench, api)

    checkpoint = bench.name_the_best("first digits")
    weights = bench.download(checkpoint, ".safetensors", tmp_path)
    assert weights.name == "first digits.safetensors"
    check_in_pytorch(api, weights, "first digits")
    with np.load(bench.download(checkpoint, ".npz", tmp_path)) as arrays:
        np.testing.assert_array_equal(arrays["head.weight"], load_file(weights)["head.weight"])

    original = bench.model_id()
    bench.link("Layersmith").click()
    bench.choose_files(bench.button("Import a model"), weights)
    expect(bench.page.get_by_role("article")).to_contain_text("Imported")
    expect(bench.shape("flatten1")).to_have_text("216")
    assert bench.model_id() != original
