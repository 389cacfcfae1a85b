"""The page shows the strong baseline, the reliability of probabilities, and a number's interval."""

import re

from playwright.sync_api import expect

from tests.app.baselines.test_runner import RINGS
from tests.browser.accessibility import AXE, violations
from tests.support.data import linear_model


def test_a_run_says_that_it_loses_and_its_evaluation_how_reliable_it_is(bench, api):
    page = bench.page
    page.add_init_script(path=AXE)
    job = api.train(api.model(linear_model()), api.dataset(("rings.csv", RINGS.encode())), "ring", epochs=3)
    bench.open(f"/runs/{job['id']}")
    expect(bench.status("Strong baseline")).to_contain_text("The network loses to boosted trees. Log loss")
    titles = page.get_by_label("Scores").get_by_role("columnheader")
    expect(titles).to_have_text(["Metric", "Validation", "Strong", "Naive"])
    assert not violations(bench)
    bench.button("Error analysis").click()
    expect(bench.chart("Reliability")).to_contain_text(re.compile(r"calibration error [\d.]+%"))


def test_a_regression_shows_its_interval(bench, api):
    page = bench.page
    job = api.train(api.model(linear_model()), api.dataset(("rings.csv", RINGS.encode())), "a", epochs=3)
    bench.open(f"/runs/{job['id']}")
    bench.button("Error analysis").click()
    expect(page.get_by_text("The 80% interval held 32 of 40 rows")).to_be_visible()
    bench.open(f"/checkpoints/{job['best_checkpoint_id']}/try")
    bench.type("b", "1")
    expect(page.get_by_text(re.compile(r"^80% interval: \S+ to \S+$")).first).to_be_visible()
