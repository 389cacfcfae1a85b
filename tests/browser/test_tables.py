"""The network that is suggested for a table can be edited like any other."""

from playwright.sync_api import expect

from tests.browser import made_data
from tests.browser.test_job_form import latest, pick


def test_the_job_follows_edits_to_the_network_and_its_columns(bench, api):
    dataset = api.dataset(("plants.csv", made_data.plants()))
    bench.open(f"/datasets/{dataset['id']}?effort=quick")
    bench.select("Column to predict", "kind")
    bench.button("Open in the editor").click()
    bench.tab("Design").click()
    bench.layer("category_scale").click()
    bench.type("Name", "gate\n")

    bench.tab("Train").click()
    pick(bench, "Leave out", "height", "price")
    expect(bench.field("Columns for numbers")).to_be_visible()
    bench.region("Problems of the job").get_by_role("button", name="Delete the branch of numbers").click()
    expect(bench.layer("curves")).to_have_count(0)
    expect(bench.layer("join")).to_have_count(0)
    bench.type("Epochs", "2")
    bench.train()
    assert latest(bench, api)["param_groups"] == {"gate": {"lr_scale": 8, "weight_decay": None}}


def test_a_row_is_typed_in_the_table_s_order(bench, api):
    dataset = api.dataset(("plants.csv", made_data.plants()))
    suggestion = api.post("/suggestions", {"dataset_id": dataset["id"], "target": "kind", "effort": "quick"})
    job = suggestion["job"] | {"model_id": api.model(suggestion["graph"])["id"], "epochs": 1}
    bench.open(f"/checkpoints/{api.finish(api.create('/jobs', job))['best_checkpoint_id']}")
    expect(bench.region("Input").locator("label")).to_contain_text(["soil", "height", "price"])
