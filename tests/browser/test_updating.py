"""From new rows to a name that moves, and moves back."""

from playwright.sync_api import expect

from tests.app.updating.conftest import customers, table
from tests.browser.accessibility import AXE, violations
from tests.support.data import linear_model


def test_a_named_checkpoint_is_retrained_replaced_and_brought_back(bench, api, tmp_path):
    page, rows = bench.page, customers(1500, 0)
    page.add_init_script(path=AXE)
    dataset = api.dataset(table(rows[:40]))
    settings = {"epochs": 2, "batch_size": 16, "optimizer": {"type": "Adam", "lr": 0.02}}
    old = api.train(api.model(linear_model()), dataset, "left", **settings)["best_checkpoint_id"]
    api.patch(f"/checkpoints/{old}", {"name": "churn"})

    bench.open("/checkpoints/churn")
    bench.type("Threshold", "0.45")
    bench.button("Keep this threshold").click()
    expect(bench.status("Kept threshold")).to_contain_text("keeps a threshold of 0.45")

    bench.tab("Retrain").click()
    bench.link("Add rows to the dataset that it was trained on").click()
    (export := tmp_path / "export.csv").write_bytes(table(rows)[1])
    bench.choose_files(bench.text("Drop the new rows"), export)
    expect(bench.text("already has 40 of the 1,500 new rows")).to_be_visible()
    expect(bench.field("Checkpoint")).to_have_value("churn")
    expect(bench.field("Carry over its threshold of 0.45")).to_be_checked()
    bench.button("Retrain").click()
    bench.link("Compare with “churn”").click()
    expect(bench.status("Verdict")).to_contain_text("Better than “churn”")
    expect(bench.status("Verdict")).to_contain_text("on 150 rows that neither learnt from")
    assert not violations(bench)

    bench.button("Move “churn” here").click()
    history = page.get_by_role("table", name="Checkpoints named “churn”").get_by_role("row")
    expect(history).to_have_count(3)
    assert api.get("/checkpoints/churn")["id"] == api.get("/jobs")["items"][0]["best_checkpoint_id"]
    assert api.get("/checkpoints/churn/signature")["targets"][0]["threshold"] == 0.45
    bench.button("Move back here").click()
    expect(history).to_have_count(4)
    assert api.get("/checkpoints/churn")["id"] == old
    assert not violations(bench)

    grown = api.get("/datasets")["items"][0]
    bench.open(f"/evaluations/{api.queue_evaluation(old, grown)['id']}")
    page.get_by_role("slider", name="Threshold").press("ArrowRight")
    bench.button("Keep this threshold").click()
    expect(bench.status("Kept threshold")).to_contain_text("keeps a threshold of 0.46")
    bench.button("Reset the threshold").click()
    expect(bench.button("Keep this threshold")).to_be_visible()
    assert api.get("/checkpoints/churn")["threshold"] is None
