"""From a finished run to the rows that it gets wrong."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.app.jobs.test_tasks import TWO_HEADS
from tests.browser import made_data
from tests.browser.accessibility import AXE, violations
from tests.browser.views import AWKWARD, CONVOLUTION, visit
from tests.support.data import chain, layer, linear_model

QUICK = {"epochs": 3, "batch_size": 8, "optimizer": {"type": "Adam", "lr": 0.05}}
FLAT = chain(layer("x", "Input"), layer("flat", "Flatten"), layer("head", "Linear", out_features="$outputs"))
BY_PIXEL = chain(layer("x", "Input"), layer("y", "Conv2d", out_channels="$outputs", kernel_size=1))


def listed(bench):
    return bench.region("Rows").get_by_role("button", name=re.compile(r"([Rr]ow|[Ll]ine) \d|\.png"))


def test_a_run_leads_to_its_mistakes(bench, api):
    page = bench.page
    page.add_init_script(path=AXE)
    plants = api.dataset(("plants.csv", made_data.plants((AWKWARD, "moss"), 80)))
    heads = {"kind": {"target": "kind", "positive": "moss"}, "price": {"target": "price"}}
    data = {"targets": heads, "validation": 0.3, "exclude": ["id"]}
    job = api.train(api.model(TWO_HEADS), plants, None, data, **QUICK)
    bench.open(f"/runs/{job['id']}")
    bench.button("Error analysis").click()
    cells = page.get_by_role("grid").get_by_role("button")
    expect(cells).to_have_count(4)
    (evaluation,) = api.get("/evaluations")["items"]
    path = f"/evaluations/{evaluation['id']}"
    assert (evaluation["split"], evaluation["checkpoint_id"]) == ("validation", job["best_checkpoint_id"])

    # At a threshold of 0 every row is given the positive class.
    others = api.get(f"{path}/rows", actual=AWKWARD)
    page.get_by_role("slider", name="Threshold").press("Home")
    expect(cells).to_have_text(["", str(others["total"]), "", str(evaluation["rows"] - others["total"])])
    expect(page.get_by_label("At this threshold")).to_contain_text(f"Missed0False alarms{others['total']}")
    with page.expect_download() as download:
        bench.button("Predictions as CSV").click()
    assert download.value.url == f"{bench.url}/api{path}/download?threshold=0"
    expect(bench.text("These scores and column importance are at threshold 0.5.")).to_be_visible()
    cells.first.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(bench.region("Rows").get_by_role("heading")).to_have_text(f"Actually {AWKWARD}, predicted as moss")
    expect(listed(bench)).to_have_text([str(each["row"] + 2) for each in others["items"]])
    titles = bench.region("Rows").get_by_role("columnheader")
    expect(titles).to_have_text(["Line", "Actual", "Predicted", "soil", "height"])
    assert not violations(bench)

    # Only the slider makes this row a mistake, and its explanation follows.
    surest = others["items"][-1]
    assert not surest["wrong"]
    listed(bench).last.press("Enter")
    dialog = page.get_by_role("dialog", name=f"Line {surest['row'] + 2} of plants.csv")
    expect(dialog.get_by_label("Attributions by column")).to_be_visible()
    expect(dialog).to_contain_text("Blue raises the log-odds of moss")
    assert not violations(bench)
    assert page.locator("body script, img[src=x]").count() == 0
    page.keyboard.press("Escape")
    expect(listed(bench).last).to_be_focused()

    page.get_by_role("radiogroup", name="Head").get_by_text("price").click()
    dots = bench.chart("Predicted against actual").locator("circle")
    expect(dots).to_have_count(evaluation["rows"])
    assert not violations(bench)
    dots.last.click(force=True)
    expect(
        page.get_by_role(
            "dialog", name=f"Line {api.get(f'{path}/residuals', output='price')['points'][-1]['row'] + 2} of"
        )
    ).to_be_visible()
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        bench.button("Predictions as CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines()))
    assert len(rows) == evaluation["rows"]
    lines = made_data.plants((AWKWARD, "moss"), 80).decode().splitlines()
    for row in rows:
        assert row["source file"] == "plants.csv"
        assert lines[int(row["source row"]) - 1].startswith(f"{row['id']},")

    bench.open(f"/runs/{job['id']}")
    bench.button("Error analysis").click()
    expect(page).to_have_url(re.compile(f"#{path}$"))
    bench.button(f"Delete evaluation {evaluation['id']}").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete", exact=True).click()
    expect(bench.text("No evaluations yet")).to_be_visible()


@pytest.fixture
def evaluated(bench, api):
    """Trains for an epoch, and opens an evaluation of all rows. Gives its address."""
    bench.page.add_init_script(path=AXE)

    def run(graph, file, target, **data):
        dataset = api.dataset(file)
        job = api.train(api.model(graph), dataset, target, data | {"validation": 0}, epochs=1)
        evaluation = api.evaluated(api.queue_evaluation(job["best_checkpoint_id"], dataset, split="train"))
        visit(bench, path := f"/evaluations/{evaluation['id']}")
        assert not violations(bench)
        return path

    return run


@pytest.mark.full
def test_a_thousand_classes(bench, api, evaluated):
    rows = [["size", "kind"], *([n % 17, f"k{n % 1000:03}"] for n in range(3000))]
    path = evaluated(linear_model(), ("kinds.csv", made_data.table(rows)), "kind")
    expect(bench.page.get_by_role("grid").get_by_role("button")).to_have_count(16 * 16)
    bench.type("Class to look around", "k777")
    bench.page.get_by_role("option", name="k777").click()
    expect(bench.page.get_by_role("rowheader").first).to_have_text("k777")
    bench.page.get_by_role("list", name="Most confused").get_by_role(
        "button", name=re.compile("^k777")
    ).first.click()
    heading = bench.region("Rows").get_by_role("heading")
    expect(heading).to_contain_text("Actually k777")
    found = api.get(f"{path}/rows", actual="k777", predicted=heading.inner_text().split()[-1])
    expect(listed(bench)).to_have_text([str(each["row"] + 2) for each in found["items"]])


@pytest.mark.full
def test_a_label_of_several(bench, api, evaluated):
    rows = [["size", "tags"], *([n % 7, ("red;big", "red", "big", "old")[n % 4]] for n in range(28))]
    path = evaluated(linear_model(), ("tags.csv", made_data.table(rows)), "tags", task="multilabel")
    bench.button("red").click()
    missed = api.get(f"{path}/rows", actual="red", not_predicted="red")["total"]
    cell = bench.page.get_by_role("button", name=re.compile("^Actually red, not predicted as red"))
    expect(cell).to_have_text(str(missed or ""))
    cell.click()
    expect(listed(bench)).to_have_count(missed)


@pytest.mark.full
def test_forecasts_are_drawn_against_dates(bench, evaluated):
    evaluated(FLAT, ("weather.csv", made_data.weather(60)), "heat", series=["town"], horizon=3)
    bench.select("Series", "south")
    expect(bench.chart("heat")).to_contain_text(re.compile(r"actual 1[5-9]"))
    bench.chart("heat").locator(".u-over").hover()
    expect(bench.chart("heat")).to_contain_text(re.compile(r"day 2024-01-3[01]"))
    listed(bench).first.click()
    expect(bench.page.get_by_role("dialog").get_by_role("figure", name="heat")).to_contain_text(
        re.compile("history.*forecast.*actual")
    )


@pytest.mark.full
@pytest.mark.parametrize(
    ("target", "data", "drawing"),
    [("mask", {}, "Wrong pixels"), (None, {"task": "reconstruction", "exclude": ["mask"]}, "Reconstruction")],
)
def test_images_are_drawn(bench, evaluated, target, data, drawing):
    evaluated(BY_PIXEL, ("squares.zip", made_data.squares()), target, **data)
    drawn = bench.page.get_by_role("img", name=re.compile(rf"^{drawing}: images.\d+\.png"))
    expect(drawn).to_have_count(24)
    expect(drawn.first).to_have_js_property("naturalWidth", 16)


@pytest.mark.full
def test_a_stored_image_gets_a_heat_map_and_its_layers_are_drawn(bench, evaluated):
    path = evaluated(CONVOLUTION, ("swatches.zip", made_data.swatches(4)), "label")
    bench.open(f"{path}?row=5")
    dialog = bench.page.get_by_role("dialog", name="/1.png")
    expect(dialog.locator(".heat-map canvas")).to_be_visible()
    bench.select("Look inside", "conv")
    expect(dialog.get_by_role("img", name="Maps of conv").locator("canvas")).to_have_count(8)
