"""LoRA on the canvas, and gradient accumulation in the job form."""

from playwright.sync_api import expect

from tests.support.data import blobs, chain, layer, npz


def test_lora_and_micro_batches_are_set_in_the_page_and_reach_the_job(bench, api):
    inner = [layer("x", "Input"), layer("fc", "Linear", out_features=10), layer("norm", "LayerNorm")]
    head = layer("head", "Linear", out_features=3)
    graph = chain(layer("x", "Input", shape=[6]), layer("unit", "Unit"), head)
    model = api.model(graph | {"blocks": {"Unit": {"layers": inner}}})
    earlier = api.submit(model, api.dataset(npz(**blobs(60))), "y", epochs=1)
    api.abandon(earlier)
    bench.open(f"/models/{model['id']}")
    bench.layer("unit").click()
    bench.field("LoRA").check()
    bench.type("Rank", "2\n")
    expect(bench.layer("unit")).to_contain_text("LoRA 2")
    expect(bench.totals()).to_contain_text("65 parameters, 90 frozen")
    bench.layer("unit").click()
    bench.page.keyboard.press("Control+Shift+g")
    expect(bench.layer("fc")).to_contain_text("LoRA 2")
    expect(bench.layer("norm").get_by_label("frozen")).to_be_visible()
    bench.wait_until_saved()

    bench.open(f"/models/{model['id']}/train")
    bench.page.reload()
    bench.page.get_by_role("button", name="More seed").click()
    bench.type("Micro-batches", "4\t")
    bench.page.get_by_role("button", name="Starting weights").first.click()
    bench.field("Let frozen weights stay random").check()
    bench.button("Start training").click()
    expect(bench.status("Run status")).to_be_visible()
    job = api.finish(max(api.get("/jobs")["items"], key=lambda each: each["id"]))
    assert job["micro_batches"] == 4
    assert api.weights(job["last_checkpoint_id"])["fc.lora_B"].any()
