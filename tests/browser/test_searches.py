"""Marking settings, following a search, and taking its winner."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import made_data
from tests.browser.accessibility import AXE, violations
from tests.browser.views import AWKWARD
from tests.support.client import job_body
from tests.support.data import linear_model, noisy_model

WIDTH = "$fc_out_features"


@pytest.fixture
def plants(api):
    return api.dataset(("plants.csv", made_data.plants()))


def start(bench, api, plants, space, trials, **settings):
    job = job_body(api.model(linear_model()), plants, "price", {"exclude": ["id"]}, **settings)
    sweep = api.sweep(job, space, trials, name=AWKWARD)
    bench.open(f"/searches/{sweep['id']}")
    return sweep


def rows(bench):
    return bench.page.get_by_role("table", name="Trials").locator("tbody")


def expect_order(bench, trials):
    expect(rows(bench).locator("tr:first-child td:nth-child(2)")).to_have_text(
        [f"Trial {trial['number']}" for trial in trials]
    )


def mark_in_the_editor(bench, api, model):
    bench.open(f"/models/{model['id']}")
    bench.layer("fc").click()
    bench.button("Search Out features").click()
    expect(bench.field("Out features")).to_have_value(WIDTH)
    expect(bench.field(f"Values of {WIDTH}")).to_have_value("4, 8, 16, 32")
    bench.button("Undo").click()
    expect(bench.field("Out features")).to_have_value("16")
    expect(bench.region("Searched")).to_be_hidden()
    bench.button("Redo").click()
    bench.type(f"Values of {WIDTH}", "4, 16, 500")
    bench.wait_until_saved()
    assert api.get(f"/models/{model['id']}")["graph"]["args"] == {"fc_out_features": 16}
    bench.link("Set up the search").click()


def fill_in_the_form(bench):
    bench.button("Search Learning rate").click()
    bench.type("Learning rate to", "0.00001")
    expect(bench.region("Search")).to_contain_text("The first number must be the smaller.")
    bench.type("Learning rate to", "0.1")
    bench.page.reload()
    expect(bench.button("Learning rate is searched: 0.0001 to 0.1")).to_be_visible()
    bench.unfold("Search options")
    bench.type("Most parameters", "1000")
    bench.select("How to pick values", "Every combination")
    bench.expected_refusals.append("422")
    bench.button("Start the search").click()
    rate = bench.page.get_by_role("group", name="Search of Learning rate")
    expect(rate.get_by_role("alert")).to_contain_text("A grid cannot try every number in a range")
    assert not violations(bench, ".side-panel")
    rate.get_by_text("List", exact=True).click()
    expect(rate.get_by_role("alert")).to_be_hidden()
    bench.type("Trials", "5")


def test_from_a_marked_field_to_the_winner(bench, api, plants):
    model = api.model(noisy_model())
    own = api.train(model, plants, "kind", {"exclude": ["id"]}, epochs=2)
    bench.page.add_init_script(path=AXE)
    mark_in_the_editor(bench, api, model)
    fill_in_the_form(bench)
    bench.button("Start the search").dblclick()
    expect(bench.status("Search status")).to_have_text("Succeeded")
    bench.button("More trials").click()
    bench.type("Trials to add", "10\n")
    expect(bench.text("It must be at most 4.")).to_be_visible()
    bench.type("Trials to add", "1\n")
    expect(bench.text("6 of 6 trials")).to_be_visible()
    expect(bench.status("Search status")).to_have_text("Succeeded")

    (sweep,) = api.get("/sweeps")["items"]
    assert sweep["space"] == {"args.fc_out_features": [4, 16, 500], "optimizer.lr": [0.0001, 0.0032, 0.1]}
    trials = api.trials(sweep)
    ranked = sorted((trial for trial in trials if trial["job_id"]), key=lambda trial: trial["score"])
    skipped = [trial for trial in trials if trial["status"] == "skipped"]
    expect_order(bench, ranked + skipped)
    expect(rows(bench).last).to_contain_text(skipped[-1]["reason"])
    shares = api.get(f"/sweeps/{sweep['id']}/importance")["items"]
    bars = bench.page.get_by_role("list", name="Importance by setting").locator("data")
    expect(bars).to_have_text([f"{share['importance']:.0%}" for share in shares])
    smallest = min(ranked, key=lambda trial: trial["parameter_count"])
    expect(bench.region("Score against size").get_by_role("img")).to_have_accessible_name(
        re.compile(f"trade-offs: Trial {smallest['number']}:")
    )
    assert not violations(bench)

    plot = bench.region("Settings and scores")
    rows(bench).nth(2).hover()
    expect(plot).to_contain_text(f"Trial {ranked[2]['number']}, ranked 3 of 6.")
    axis = plot.locator('[data-axis="Learning rate"]')
    axis.drag_to(axis, source_position={"x": 12, "y": 2}, target_position={"x": 12, "y": 40}, steps=2)
    expect_order(bench, [trial for trial in ranked if trial["values"]["optimizer.lr"] == 0.1])
    bench.button("Show all trials").click()
    bench.button("Trial").click()
    expect_order(bench, trials)

    bench.link("Runs").click()
    expect(bench.page.get_by_role("table", name="Runs").locator("td.lead")).to_have_text([f"Run {own['id']}"])
    bench.page.go_back()
    rows(bench).get_by_role("link", name=f"Trial {ranked[1]['number']}", exact=True).click()
    expect(bench.page.get_by_role("heading", name=f"Run {ranked[1]['job_id']}")).to_be_visible()
    bench.link(f"search {sweep['id']}").click()

    bench.button("Make the winner a model").click()
    won = ranked[0]["values"]
    expect(bench.text("its settings are in this form")).to_be_visible()
    bench.page.evaluate("localStorage.clear()")  # As in a colleague's browser.
    bench.page.reload()
    expect(bench.field("Learning rate")).to_have_value(str(won["optimizer.lr"]))
    expect(bench.button("Start training")).to_be_enabled()
    assert bench.model_id() != model["id"]
    made = api.get(f"/models/{bench.model_id()}")
    assert made["graph"]["args"] == {"fc_out_features": won["args.fc_out_features"]}
    bench.tab("Checkpoints").click()
    expect(bench.page.get_by_role("article")).to_contain_text("From a search · Accuracy")
    bench.link("Try").click()
    bench.tab("Evaluate").click()
    expect(bench.field("Split")).to_have_attribute("placeholder", "Held-out rows")


def test_a_search_is_paused_cancelled_and_deleted(bench, api, plants):
    bench.page.add_init_script(path=AXE)
    sweep = start(bench, api, plants, {"batch_size": [4, 8]}, 2, epochs=1_000_000)
    address, status = f"/sweeps/{sweep['id']}", bench.status("Search status")
    expect(rows(bench)).to_contain_text(re.compile(r"Epoch [\d,]+ of 1,000,000"))
    expect(bench.region("Best so far")).to_contain_text("No trial has finished yet.")
    bench.button("Pause").click()
    expect(status).to_have_text("Paused")
    assert api.get(address)["status"] == "paused"
    bench.button("Resume").click()
    expect(status).to_have_text(re.compile("Queued|Running"))
    bench.button("Cancel").click()
    bench.button("Cancel the search").click()
    expect(rows(bench)).to_contain_text("Cancelled")

    bench.link("Searches").click()
    expect(bench.page.get_by_role("table", name="Searches")).to_contain_text(AWKWARD)
    assert not violations(bench)
    bench.button(f"Delete search {sweep['id']}").click()
    bench.button("Delete").click()
    expect(bench.text("No searches yet")).to_be_visible()
    assert api.get("/jobs")["total"] == 0


def test_a_search_whose_trials_all_fail_leads_back_to_its_form(bench, api, plants):
    sweep = start(bench, api, plants, {"optimizer.lr": [1e9]}, 1, optimizer={"type": "SGD"}, batch_size=32)
    expect(bench.page.get_by_role("alert")).to_contain_text("No trial succeeded")
    (trial,) = api.trials(sweep)
    expect(rows(bench)).to_contain_text(trial["reason"].replace("`", ""))
    expect(bench.button("Make the winner a model")).to_be_hidden()
    bench.button("Search again with changes").click()
    expect(bench.field("Values of Learning rate")).to_have_value("1000000000")
    expect(bench.field("Batch size")).to_have_value("32")

    bench.button("Clear").click()
    bench.unfold("More")
    bench.type("Replicas", "2")
    assert '"replicas":2' in bench.copy_as("curl", bench.page.locator(".start-bar")).replace(" ", "")
    expect(bench.button("Start training")).to_be_enabled()
