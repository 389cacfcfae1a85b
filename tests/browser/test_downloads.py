"""The files for an app: the whole model, its int8 variant and the web demo."""

import zipfile

import pytest
from playwright.sync_api import expect

from tests.app.quantizing.test_variants import WIDE
from tests.browser import made_data
from tests.browser.accessibility import AXE, violations


def test_the_int8_variant_is_scored_before_it_is_offered(bench, api, tmp_path):
    bench.page.add_init_script(path=AXE)
    plants = api.dataset(("plants.csv", made_data.plants()))
    ref = api.train(api.model(WIDE), plants, "kind", {"exclude": ["id"]}, epochs=2)["last_checkpoint_id"]
    api.patch(f"/checkpoints/{ref}", {"name": "plants"})
    bench.open("/checkpoints/plants")
    whole = bench.download(bench.page, "Whole model .onnx", tmp_path)
    assert (whole.name, whole.read_bytes()) == ("plants-raw.onnx", api.download(ref, format="onnx-raw"))
    with zipfile.ZipFile(bench.download(bench.page, "Web demo", tmp_path)) as archive:
        assert "index.html" in archive.namelist()

    bench.button("Download").click()
    bench.page.get_by_role("menuitem", name="Make and score it first").click()
    bench.button("Make and score it").click()
    result = bench.region("The int8 variant beside the original")
    expect(bench.status("Verdict")).to_contain_text("held-out rows of “plants")
    found = api.get(f"/checkpoints/{ref}/int8")["comparison"]
    cells = result.get_by_role("row", name="Size").get_by_role("cell").all_inner_texts()
    shown = [float(each.removesuffix(" KB")) for each in cells[1:3]]
    assert shown == pytest.approx([found[each]["size"] / 1024 for each in ("int8", "original")], abs=0.06)
    for row in ("Rows a second", "Log loss"):
        expect(result.get_by_role("row", name=row)).to_be_visible()
    expect(bench.button("Make and score it")).to_be_disabled()
    assert not violations(bench)
    with bench.page.expect_download() as download:
        bench.button("Download the variant").click()
    assert download.value.suggested_filename == "plants-int8.onnx"
    assert download.value.path().read_bytes() == api.download(ref, format="onnx-int8")

    bench.open("/checkpoints")
    listed = bench.page.get_by_role("row", name="plants").filter(has=bench.button("Rename"))
    assert bench.download(listed, f"{cells[1]} against {cells[2]}", tmp_path).name == "plants-int8.onnx"


def test_the_page_says_what_a_text_model_gets_and_what_the_server_lacks(bench, api, tmp_path):
    messages = api.dataset(("messages.csv", made_data.messages()))
    ref = api.train(api.model(WIDE), messages, "topic", epochs=1)["last_checkpoint_id"]
    bench.open(f"/checkpoints/{ref}")
    with zipfile.ZipFile(bench.download(bench.page, "A zip with tokenizer.json", tmp_path)) as archive:
        assert {"model.onnx", "tokenizer.json"} <= set(archive.namelist())
    bench.button("Download").click()
    expect(bench.page.get_by_role("menuitem", name="Web demo")).to_be_enabled()

    # The shared server can neither be held nor lack the extra, so its replies are stood in for.
    path = f"/checkpoints/{ref}/int8"
    state = api.get(path) | {"status": "running", "progress": 0.4}

    def answer(route):
        if route.request.method == "DELETE":
            state.update(status="absent", error="Install the extra `int8`.")
            return route.fulfill(status=204)
        return route.fulfill(json=state)

    bench.page.route(f"**/api{path}", answer)
    bench.open(path)
    bench.page.reload()
    expect(bench.text("Quantising and scoring… 40%")).to_be_visible()
    bench.button("Cancel").click()
    expect(bench.page.get_by_role("alert")).to_contain_text("Install the extra int8.")
    expect(bench.button("Make and score it")).to_be_disabled()
