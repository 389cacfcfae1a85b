"""Bringing data, and steering a run."""

import gzip
import re
import struct

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.data import linear_model


def upload(bench, files):
    bench.choose_files(bench.page.get_by_text("Drop your data"), files)


def write_idx(path, array):
    header = struct.pack(f">2xBB{array.ndim}I", 0x08, array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))
    return path


def test_a_table_from_upload_to_a_bound_model(bench, tmp_path):
    table = tmp_path / "plants.csv"
    rows = [f"{n},{n % 7 or ''},{n * 0.5},{['<b>fern</b>', '苔', 'moss'][n % 3]}" for n in range(60)]
    table.write_text("\n".join(["id,leaves,height,<i>kind</i>", *rows]), encoding="utf-8")
    bench.open()
    upload(bench, table)
    expect(bench.page.get_by_role("row").nth(1).get_by_role("cell")).to_have_text(
        ["0", "missing", "0", "<b>fern</b>"]
    )
    bench.button("next page").click()
    expect(bench.page.get_by_role("row")).to_have_count(11)

    bench.page.get_by_role("button", name="<i>kind</i>").click()
    bench.button("New model for this data").click()
    bench.page.get_by_role("menuitem", name="table").click()
    expect(bench.shape("head")).to_have_text("3")
    width = int(bench.shape("features").inner_text())
    bench.select("Leave out", "id")
    expect(bench.shape("features")).to_have_text(str(width - 1))
    bench.page.reload()
    expect(bench.shape("features")).to_have_text(str(width - 1))


def test_a_refused_upload_then_four_idx_files(bench, tmp_path):
    bench.expected_refusals.append("4\\d\\d")
    files = []
    for split, count in [("train", 30), ("t10k", 12)]:
        pictures = np.random.default_rng(count).integers(0, 256, (count, 12, 12))
        files.append(write_idx(tmp_path / f"{split}-images-idx3-ubyte.gz", pictures))
        files.append(write_idx(tmp_path / f"{split}-labels-idx1-ubyte.gz", np.arange(count) % 4))
    bench.open()
    bench.page.get_by_role("button", name="Small CNN").click()
    bench.tab("Train").click()
    bench.page.get_by_role("link", name="Choose data").first.click()

    upload(bench, [files[0], files[3]])
    expect(bench.page.get_by_role("alert")).to_contain_text("could not be read")
    upload(bench, files)
    expect(bench.page.get_by_role("dialog")).to_contain_text("30 train, 12 test")
    expect(bench.page.get_by_role("heading", name="images", exact=True)).to_be_visible()
    expect(bench.page.get_by_role("table", name="Rows").locator("img").first).to_have_js_property(
        "naturalWidth", 12
    )
    bench.button("Use this data").click()
    expect(bench.shape("image")).to_have_text("1×12×12")
    expect(bench.shape("head")).to_have_text("4")


@pytest.fixture
def worker_freed(api):
    """Should the test fail, its long run must not hold up the tests after it."""
    yield
    for job in api.get("/jobs", limit=1)["items"]:
        if job["status"] in ("queued", "running"):
            api.post(f"/jobs/{job['id']}/cancel")


def test_watch_pause_resume_cancel_and_delete_a_run(bench, api, worker_freed):
    status = bench.status("Run status")
    position = bench.page.get_by_text(re.compile(r"^\d+ of 10000 epochs$"))
    bench.open()
    bench.page.get_by_role("button", name="Handwritten digits").first.click()
    bench.type("Epochs", "10000")
    bench.select("Optimizer", "SGD")
    bench.button("Start training").click()
    expect(bench.page.get_by_role("figure", name="Accuracy")).to_contain_text("validation")
    expect(status).to_have_text("Running")

    bench.button("Pause").click()
    expect(status).to_have_text("Paused")
    bench.page.reload()
    expect(status).to_have_text("Paused")
    expect(bench.page.get_by_role("figure", name="Accuracy")).to_contain_text("validation")
    paused_at = position.inner_text()
    bench.button("Resume").click()
    expect(position).not_to_have_text(paused_at)

    bench.button("Cancel").click()
    bench.button("Cancel the run").click()
    expect(status).to_have_text("Cancelled")
    (job,) = api.get("/jobs", model_id=bench.model_id())["items"]
    assert (job["status"], job["optimizer"]["type"]) == ("cancelled", "SGD")
    bench.button("Resume").click()
    expect(status).to_have_text("Running")
    bench.button("Pause").click()
    expect(status).to_have_text("Paused")

    bench.button(f"Delete run {job['id']}").click()
    bench.button("Delete").click()
    expect(bench.page.get_by_text("No runs yet")).to_be_visible()


def test_a_text_column_starts_left_out(bench, api):
    rows = "".join(f"guest {n},{n % 9},{n % 2}\n" for n in range(60))
    api.dataset(("guests.csv", f"who,nights,label\n{rows}".encode()))
    bench.open(f"/models/{api.model(linear_model())['id']}/data")
    bench.page.get_by_role("button", name="guests").click()
    bench.button("Use this data").click()
    expect(bench.page.get_by_role("tabpanel", name="Train")).to_contain_text("who")
    bench.button("Start training").click()
    expect(bench.status("Run status")).to_have_text("Succeeded")
    assert api.get("/jobs", model_id=bench.model_id())["items"][0]["data"]["exclude"] == ["who"]


def test_deleting_a_trained_model_names_the_weights_that_go_with_it(bench, api):
    model = api.model(linear_model(), "Trained once")
    job = api.train(model, api.create("/datasets/samples/wine"), "cultivar", epochs=1)
    api.patch(f"/checkpoints/{job['last_checkpoint_id']}", {"name": "vintage"})
    bench.open()
    bench.button("Delete “Trained once”").click()
    expect(bench.page.get_by_role("dialog")).to_contain_text("including “vintage”")
    bench.button("Delete").click()
    expect(bench.page.get_by_text("Trained once")).to_have_count(0)
    api.refusal("GET", "/checkpoints/vintage", status=404)
