"""Starting from weights that were learnt elsewhere."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser import made_data
from tests.browser.drawing import MLP, answer, draw, layer, saved
from tests.support.data import npz
from tests.support.hub import SMALL, seeded_file


@pytest.fixture
def brought(server, api):
    path = server.data_dir / "backbones" / f"{SMALL}.safetensors"
    yield path
    path.unlink(missing_ok=True)
    api.post(f"/backbones/{SMALL}/cancel")


def test_images_meet_a_backbone_whose_frozen_layers_reach_the_job(bench, api, brought):
    page = bench.page
    bench.open(f"/datasets/{api.dataset(('swatches.zip', made_data.swatches(4)))['id']}")
    expect(bench.button("Download 84.2 MB and start")).to_be_in_viewport()
    expect(bench.field("What trains")).to_have_value("Only a new head (automatic)")
    page.get_by_text("Other pretrained networks").click()
    expect(page.get_by_role("button", name="MiniLM")).to_have_count(0)
    offer = page.get_by_role("button", name="ResNet-18")
    offer.click()
    expect(page.get_by_role("alert")).to_contain_text(f"copy it to {brought} and try again")
    brought.write_bytes(seeded_file())
    offer.click()

    model = f"/models/{bench.model_id()}"
    expect(bench.totals()).to_contain_text("1,539 parameters, 11.2M frozen")
    bench.layer("conv1").click()
    page.keyboard.press("Shift+F")
    expect(bench.layer("conv1").get_by_label("frozen")).to_have_count(0)
    bench.wait_until_saved()
    bench.open(f"{model}/blocks/layer4")
    page.reload()
    bench.layer("1").click()
    expect(bench.field("Frozen")).to_be_checked()
    expect(bench.field("Frozen")).to_be_disabled()
    bench.open(model)
    bench.layer("bn1").click()
    bench.field("Frozen").uncheck()
    expect(bench.totals()).to_contain_text("11,075 parameters")

    bench.type("Name", "norm\n")
    expect(bench.text("Takes the starting weights of")).to_contain_text("bn1")
    bench.layer("layer1").click()
    answer(bench, "Control+g", "First")
    bench.wait_until_saved()

    assert "init_from" not in page.evaluate("localStorage['layersmith:jobs']")  # The server has it.
    bench.open(f"{model}/train")
    page.reload()
    bench.button("Start training").click()
    expect(bench.status("Run status")).to_be_visible()
    (job,) = api.get("/jobs")["items"]
    api.abandon(job)
    trained = api.get(f"{model}/versions/{job['model_version']}")["graph"]["layers"]
    assert [each["name"] for each in trained if each.get("frozen")] == [f"layer{n}" for n in (2, 3, 4)]
    assert (len(job["init_report"]["loaded"]), job["init_report"]["misshapen"]) == (
        120,
        ["fc.weight", "fc.bias"],
    )


def test_an_argument_is_written_out_as_used_and_frozen_random_weights_stop_the_start(bench, api):
    inner = [layer("x", "Input"), layer("fc", "Linear", out_features="$size")]
    layers = [layer("x", "Input"), layer("unit", "Unit", size=7) | {"frozen": True}]
    graph = {"layers": [*layers, layer("head", "Linear", out_features="$outputs")]}
    model = bench.open_model(api, graph | {"blocks": {"Unit": {"args": {"size": 2}, "layers": inner}}})
    bench.open(f"{model}/blocks/unit")
    bench.button("Actions for $size").click()
    bench.page.get_by_role("menuitem", name="Remove, and write its value out").click()
    assert "config" not in saved(bench, api, model)["unit"]
    assert api.get(model)["graph"]["blocks"]["Unit"]["layers"][1]["config"] == {"out_features": 7}

    rows = "a,y\n" + "".join(f"{row},{row * 0.37}\n" for row in range(40))
    job = api.submit({"id": bench.model_id()}, api.dataset(("line.csv", rows.encode())), "y", epochs=1)
    api.abandon(job)
    bench.open(f"{model}/train")
    bench.page.reload()
    bench.expected_refusals.append("422")
    bench.button("Start training").click()
    expect(bench.region("Problems of the job")).to_contain_text("frozen weights unit.fc.weight")
    assert api.get("/jobs")["total"] == 1


def test_weights_that_fit_in_part_are_loaded_when_asked_and_reported(bench, api):
    def choose(name, content):
        bench.choose_files(
            bench.button("Upload weights"), {"name": name, "mimeType": "x/y", "buffer": content}
        )

    bench.expected_refusals.append("422")
    bench.open(f"{draw(bench, api, *MLP)}/checkpoints")
    choose("model.pt", b"\x80\x04.")
    expect(bench.page.locator("pre")).to_contain_text("safetensors.torch.save_file")
    choose(*npz(**{"fc.weight": np.ones((16, 10)), "head.bias": np.ones(9), "<b>": np.ones(1)}))
    bench.button("Load what fits").click()
    report = bench.region("Tensors of the uploaded file")
    expect(report.locator("summary")).to_contain_text(["1 loaded", "2 missing", "1 misshapen", "1 unused"])
    bench.link("Try").click()
    expect(bench.tab("Tensors")).to_be_visible()
    report.get_by_text("1 unused").click()
    expect(report.get_by_text("<b>")).to_be_visible()
