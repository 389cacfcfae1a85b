"""The home view, and the lists that share its sorting and searching."""

import json

from playwright.sync_api import expect

from tests.browser import made_data
from tests.support.data import chain, layer

GRAPH = chain(layer("x", "Input"), layer("head", "Linear", out_features="$outputs"))


def test_models_are_listed_by_their_last_edit_and_sort_by_any_column(bench, api):
    plants = api.dataset(("plants.csv", made_data.plants()))
    edited, trained, _ = (api.model(GRAPH, name) for name in ("trial 10", "trial 9", "other"))
    api.submit(trained, plants, "kind", {"exclude": ["id"]}, epochs=1)
    job = api.train(trained, plants, "kind", {"exclude": ["id"]}, epochs=2)
    api.patch(f"/models/{edited['id']}/layers/head", {"config": {"bias": False}})

    asked = []
    bench.page.on("request", lambda request: asked.append(request.url))
    bench.open()
    expect(bench.region("Recent datasets").get_by_role("link").first).to_contain_text("plants")
    expect(bench.region("Classify text").locator(".sketch:has(rect)")).to_have_count(3)
    models = bench.page.get_by_role("table", name="Models")
    expect(models.locator("td.lead")).to_have_text(["trial 10", "other", "trial 9"])
    expect(models.get_by_role("row", name="trial 9")).to_contain_text(f"Run {job['id']}")
    bench.button("Model").click()
    expect(models.locator("td.lead")).to_have_text(["other", "trial 9", "trial 10"])
    bench.type("Search models", "TRIAL")
    expect(models.locator("td.lead")).to_have_text(["trial 9", "trial 10"])
    assert all("status=" in url for url in asked if "/api/jobs?" in url), "The home view read every run."

    bench.open("/checkpoints?search=trial+9")
    best = bench.page.get_by_role("row").filter(has_text="Best").get_by_role("link").first
    expect(best).to_have_attribute("href", f"#/checkpoints/{job['best_checkpoint_id']}")


def test_a_dropped_file_becomes_a_model_only_if_it_is_one(bench, api, tmp_path):
    def drop(name, content):
        bench.open()
        file = made_data.saved(tmp_path, name, json.dumps(content).encode())
        bench.drop_files(bench.text("Drop your data, or browse"), file)

    bench.expected_refusals.append("422")
    drop("best.keras", {})
    expect(bench.text("looks like a Keras file")).to_contain_text("model.export")
    drop("soil.json", {"layers": [{"name": f"s{n}", "type": "clay", "depth": n} for n in range(5)]})
    expect(bench.page.get_by_role("heading", name="soil", exact=True)).to_be_visible()
    drop("mine.json", GRAPH)
    expect(bench.layer("head")).to_be_visible()
    assert [model["name"] for model in api.get("/models")["items"]] == ["mine"]
