"""Every setting of a job, and every task, with no JSON typed. The forecast stands for the rarer tasks."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.browser import made_data
from tests.support.data import chain, layer, linear_model, noisy_model


def open_form(bench, api, graph, name, content):
    dataset = api.dataset((name, content))
    bench.open(f"/models/{api.model(graph)['id']}/data")
    bench.page.get_by_role("button", name=dataset["name"]).first.click()
    bench.button("Use this data").click()
    expect(bench.page.get_by_role("dialog")).to_be_hidden()


def pick(bench, label, *options):
    bench.field(label).focus()
    for option in options:
        bench.page.keyboard.type(option)
        bench.page.get_by_role("option", name=option, exact=True).click()
    bench.page.keyboard.press("Escape")


def latest(bench, api):
    return api.get("/jobs", model_id=bench.model_id())["items"][0]


def fill(bench, section, **texts):
    bench.unfold(section)
    for label, text in texts.items():
        bench.type(label.replace("_", " "), text)


def test_every_section_s_settings_reach_the_job(bench, api):
    open_form(bench, api, noisy_model("$width") | {"args": {"width": 8}}, "sections.csv", made_data.plants())
    bench.select("Column to predict", "kind")
    bench.button("Leave it out").first.click()
    bench.type("Epochs", "3")
    bench.select("Optimizer", "AdamW")
    fill(bench, "Validation", Share_to_hold_out="0,2%")
    bench.unfold("Validation")
    expect(bench.text("Share to hold out: Enter a number such as 0.5.")).to_be_visible()
    expect(bench.button("Start training")).to_be_disabled()
    fill(bench, "Validation", Share_to_hold_out="0,2")
    fill(bench, "Optimizer and clipping", Betas="0,8, 0,95", Max_norm="2")
    bench.unfold("Loss")
    bench.select("Loss function", "CrossEntropyLoss")
    bench.type("Label smoothing", "0.1")
    bench.field("Balance the classes").click()
    bench.unfold("Schedule")
    bench.select("Learning rate schedule", "One cycle")
    bench.unfold("Early stopping")
    bench.select("Metric to watch", "val_accuracy")
    bench.field("Stop when it no longer improves").click()
    bench.type("Patience", "7")
    bench.unfold("Starting weights")
    pick(bench, "Freeze", "norm")
    bench.field("Let frozen weights stay random").check()
    fill(bench, "Model arguments", **{"$width": "12"})
    fill(bench, "More", Seed="five")
    expect(bench.text("Seed: Enter a whole number")).to_be_visible()
    bench.type("Seed", "5")
    bench.type("Batch size", "0")
    expect(bench.text("Batch size: It must be at least 1.")).to_be_visible()
    bench.type("Batch size", "32")

    # The first answer is lost on its way back, so the button is pressed again.
    bench.expected_refusals.append("ERR_FAILED")
    bench.page.route("**/api/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    bench.button("Start training").dblclick()
    expect(bench.text("Training could not start")).to_be_visible()
    bench.train()

    (job,) = api.get("/jobs", model_id=bench.model_id())["items"]
    assert (job["epochs"], job["seed"], job["args"], job["freeze"]) == (3, 5, {"width": 12}, ["norm"])
    assert (job["data"]["validation"], "id" in job["data"]["exclude"]) == (0.2, True)
    assert (job["optimizer"]["type"], job["optimizer"]["betas"]) == ("AdamW", [0.8, 0.95])
    assert (job["loss"]["weight"], job["loss"]["label_smoothing"]) == ("balanced", 0.1)
    assert (job["clipping"]["max_norm"], job["schedule"]["type"]) == (2, "OneCycleLR")
    assert (job["monitor"], job["early_stopping"]["patience"]) == ("val_accuracy", 7)

    bench.button("Run again with changes").click()
    bench.type("Epochs", "6")
    bench.train()
    again = latest(bench, api)
    assert again["schedule"]["total_steps"] == 2 * job["schedule"]["total_steps"]
    assert [again[key] for key in ("optimizer", "loss", "args")] == [
        job["optimizer"],
        job["loss"],
        job["args"],
    ]


def test_a_file_waits_for_a_whole_threshold_and_leaves_its_options_behind(bench, api, tmp_path):
    content = made_data.plants(("fern", "moss"), 40)
    job = api.train(api.model(linear_model()), api.dataset(("two.csv", content)), "kind", epochs=1)
    bench.open(f"/checkpoints/{job['last_checkpoint_id']}/file")
    bench.expected_refusals.append("422")
    bench.drop_files(bench.text("Drop a table"), made_data.saved(tmp_path, "other.csv", b"a,b\n1,2\n"))
    bench.type("Skip lines", "2-9")
    bench.type("Threshold", "1,5")
    bench.drop_files(bench.text("Drop a table"), made_data.saved(tmp_path, "next.csv", content))
    expect(bench.button("Predict next.csv")).to_be_disabled()
    bench.type("Threshold", "0,000001")
    with bench.page.expect_download() as download:
        bench.button("Predict next.csv").click()
    rows = list(csv.DictReader(download.value.path().read_text(encoding="utf-8").splitlines()))
    assert (len(rows), len({row["predicted kind"] for row in rows})) == (40, 1)


def test_two_inputs_and_two_heads(bench, api):
    graph = chain(
        layer("sizes", "Input"),
        layer("place", "Input"),
        layer("both", "Concat") | {"inputs": ["sizes", "place"]},
        layer("what", "Linear", out_features="$outputs"),
        layer("cost", "Linear", out_features="$outputs") | {"inputs": ["both"]},
    )
    open_form(bench, api, graph | {"outputs": ["what", "cost"]}, "heads.csv", made_data.plants())
    for output, column in [("what", "kind"), ("cost", "price")]:
        head = bench.page.get_by_role("group", name=f"Output {output}")
        head.get_by_role("combobox", name="Column to predict").click()
        bench.page.get_by_role("option", name=column, exact=True).click()
    head.get_by_label("Weight in the loss").fill("0.5")
    pick(bench, "Columns for sizes", "height")
    pick(bench, "Columns for place", "soil")
    bench.type("Epochs", "2")
    bench.train()
    data = latest(bench, api)["data"]
    assert data["inputs"] == {"sizes": ["height"], "place": ["soil"]}
    assert (data["targets"]["cost"]["task"], data["targets"]["cost"]["weight"]) == ("regression", 0.5)

    bench.best().get_by_role("link", name="Try").click()
    bench.button("Take a row from the data").click()
    expect(bench.page.locator(".answer")).to_have_text([re.compile("fern|moss|reed"), re.compile(r"\d")])


def train_proposal(bench, api, name, content, prepare):
    bench.open(f"/datasets/{api.dataset((name, content))['id']}")
    prepare()
    bench.button("Open in the editor").click()
    bench.type("Epochs", "2")


def try_the_best(bench, example="Take a row from the data"):
    bench.best().get_by_role("link", name="Try").click()
    bench.button(example).click()
    return bench.region("Prediction")


@pytest.mark.full
def test_the_proposal_names_the_task_and_the_page_the_positive_class(bench, api):
    rows = [[n % 37, n % 11, 1 + n % 3, "fraud" if n % 20 == 0 else "ok"] for n in range(400)]

    def prepare():
        bench.select("Column to predict", "grade")
        bench.button("Use regression instead").click()
        bench.button("Use classification instead").click()
        expect(bench.button("Use regression instead")).to_be_visible()
        bench.select("Column to predict", "verdict")
        expect(bench.text("The positive class is fraud.")).to_be_visible()

    train_proposal(bench, api, "cards.csv", made_data.table([["a", "b", "grade", "verdict"], *rows]), prepare)
    expect(bench.field("Positive class")).to_have_value("fraud")
    expect(bench.field("Favour rare classes")).to_be_checked()
    bench.train()
    try_the_best(bench)
    expect(bench.text("The probability from which it answers fraud.")).to_be_visible()
    expect(bench.field("Threshold")).to_have_attribute("placeholder", "0.05")


def test_a_forecast(bench, api):
    def prepare():
        bench.select("Column to predict", "heat")
        bench.select("Task", "Forecasting")
        expect(bench.text("Rows share their times, so each town is a series.")).to_be_visible()
        expect(bench.field("Rows ahead")).to_have_attribute("placeholder", "7")
        bench.type("Rows ahead", "3")
        expect(bench.page).to_have_url(re.compile("horizon=3"))
        bench.page.reload()
        expect(bench.field("Rows ahead")).to_have_value("3")

    header, *rows = made_data.weather(200).splitlines(keepends=True)
    train_proposal(bench, api, "weather.csv", b"".join([header, *reversed(rows)]), prepare)
    bench.select("Optimizer", "Adagrad")
    bench.type("Rows of history", "900")
    expect(bench.field("Rows of history")).to_have_accessible_description(re.compile("Lower Rows of history"))
    bench.type("Rows of history", "12")
    bench.train()
    days = try_the_best(bench, "Take the latest rows").get_by_role("term")
    expect(days).to_contain_text(["2024-07-19", "2024-07-20", "2024-07-21"])
    expect(bench.page.get_by_role("table", name="History").get_by_role("row")).to_have_count(1 + 12)
    expect(bench.field("town, row 1")).to_have_value("south")
    expect(bench.chart("heat")).to_contain_text(re.compile(r"history 15\.\d+.*forecast \d"))
    bench.chart("heat").locator(".u-over").hover()
    expect(bench.chart("heat")).to_contain_text("day 2024-07-14")

    bench.select("Series", "north")
    expect(bench.field("town, row 1")).to_have_value("north")
    bench.type("heat, row 12", "12.5")
    bench.page.reload()
    expect(bench.field("heat, row 12")).to_have_value("12.5")
    expect(bench.field("day, row 12")).to_have_value("2024-07-18")
    expect(bench.field("day, row 12")).to_be_in_viewport()
    expect(bench.field("Series")).to_have_value("north")


@pytest.mark.full
def test_segmentation_with_augmentation(bench, api):
    graph = chain(layer("x", "Input"), layer("head", "Conv2d", out_channels="$outputs", kernel_size=1))
    open_form(bench, api, graph, "squares.zip", made_data.squares())
    fill(bench, "Preprocessing", Mean="0.5", Deviation="0.25")
    fill(bench, "Augmentation", Shift="0.1")
    bench.select("Flip", "both")
    bench.train()
    job = latest(bench, api)
    assert (job["augmentation"]["flip"], job["augmentation"]["shift"]) == ("both", 0.1)
    assert job["data"]["task"] == "segmentation"
    expect(try_the_best(bench).get_by_alt_text("The predicted mask")).to_have_js_property("naturalWidth", 16)


@pytest.mark.full
def test_multilabel_then_reconstruction(bench, api):
    rows = [
        ["x", "y", "big", "tall"],
        *([n % 17, n % 13, int(n % 17 > 8), int(n % 13 > 6)] for n in range(120)),
    ]
    open_form(bench, api, linear_model(), "labels.csv", made_data.table(rows))
    address = bench.page.url
    bench.select("Task", "Multilabel")
    pick(bench, "Column to predict", "big", "tall")
    bench.train()
    result = try_the_best(bench)
    expect(result.get_by_role("listitem")).to_have_count(2)
    bench.type("Threshold", "0.000001")
    expect(result.locator(".answer")).to_have_text("big, tall")

    bench.page.goto(address)
    bench.select("Task", "Reconstruction")
    bench.train()
    result = try_the_best(bench)
    expect(result.locator(".answer")).to_contain_text("Reconstruction error")
    expect(result).to_contain_text("unlike the training ones")


def test_a_run_with_folds_says_that_its_score_is_out_of_fold(bench, api):
    open_form(bench, api, noisy_model(), "folds.csv", made_data.plants())
    bench.select("Column to predict", "kind")
    bench.type("Epochs", "2")
    fill(bench, "Validation", Folds="3")
    bench.train()
    job = latest(bench, api)
    assert job["folds"] == 3
    bench.open(f"/runs/{job['id']}")
    expect(bench.page.get_by_role("table", name="Scores")).to_contain_text("Out-of-fold")
    bench.open(f"/checkpoints/{job['best_checkpoint_id']}")
    expect(bench.text("out-of-fold among 3 members")).to_be_visible()
