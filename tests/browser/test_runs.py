"""Steering runs, comparing them, and carrying on from their checkpoints."""

import contextlib
import json
import re
import subprocess
import warnings

import numpy as np
import safetensors.numpy
from playwright.sync_api import expect

from app.jobs.spec import JobSettings
from layersmith import LayersmithWarning
from tests.browser import made_data
from tests.browser.test_job_form import latest, open_form
from tests.browser.workbench import watched
from tests.support.client import Client
from tests.support.data import linear_model, noisy_model
from tests.support.server import Server

FOR_EVER = 1_000_000
AWKWARD = 'it\'s "$(touch ran)" `touch ran`; <script>alert(1)<\\script> 苔 %41&#?'


def position(bench):
    return bench.text(re.compile(r"^[\d,]+ of 1,000,000 epochs$"))


def test_leaving_the_editor_is_not_undone_by_news_of_a_run(bench, api):
    model = api.model(linear_model())
    job = api.submit(model, api.create("/datasets/samples/wine"), "cultivar", epochs=FOR_EVER)["id"]
    bench.open(f"/models/{model['id']}/runs/{job}")
    expect(bench.status("Run status")).to_be_visible()
    # A browser tells of a new address a moment after it has changed. Here the run ends in that moment.
    bench.page.evaluate(f"history.replaceState(null, '', '#/runs/{job}')")
    api.post(f"/jobs/{job}/cancel")
    for _ in range(2):
        with bench.page.expect_response(re.compile("/jobs.*status=running")):
            pass
    bench.page.evaluate("dispatchEvent(new HashChangeEvent('hashchange'))")
    expect(bench.tab("Health")).to_be_visible()


def test_watch_pause_resume_cancel_and_delete(bench, api):
    model, wine = api.model(linear_model(), "Steered"), api.create("/datasets/samples/wine")
    first, second = (api.submit(model, wine, "cultivar", epochs=FOR_EVER)["id"] for _ in range(2))
    bench.open("/runs")
    waiting = bench.region("Queue").get_by_role("group", name=f"Run {second}")
    expect(waiting).to_contain_text("Queued")
    waiting.get_by_role("button", name="Cancel").click()
    bench.button("Cancel the run").click()
    expect(waiting).to_be_hidden()

    bench.link(f"Run {first}").click()
    status = bench.status("Run status")
    expect(bench.chart("Accuracy").first).to_contain_text(re.compile("validation.*baseline"))
    expect(bench.chart(re.compile(r"Loss over [\d,]+ steps"))).to_be_visible()
    expect(bench.page.get_by_role("main")).to_contain_text(re.compile(r"(min|s) left.*samples/s on "))
    bench.button("Pause").click()
    expect(bench.button("Resume")).to_be_enabled()
    bench.tab("Health").click()
    bench.page.reload()
    expect(status).to_have_text("Paused")
    expect(bench.page.get_by_role("table", name="Health by layer")).to_contain_text("head")
    findings = api.get(f"/jobs/{first}/health")["findings"]
    expect(bench.text("Nothing looks wrong")).to_have_count(0 if findings else 1)
    bench.tab("Log").click()
    expect(bench.page.get_by_role("log").locator("time").first).to_be_visible()

    bench.open(f"/checkpoints/{api.get(f'/jobs/{first}')['last_checkpoint_id']}")
    bench.page.get_by_role("button", name=f"Delete “Run {first}").click()
    obstacle = bench.page.get_by_role("dialog", name="Cannot delete")
    expect(obstacle).to_contain_text(f"Run {first} is paused, and needs")
    obstacle.get_by_role("link").click()

    paused_at = position(bench).inner_text()
    bench.button("Resume").click()
    expect(position(bench)).not_to_have_text(paused_at)
    bench.link("Models").click()
    bench.page.get_by_role("button", name="Delete “").click()
    expect(obstacle).to_contain_text(f"Run {first} of this model is running")
    obstacle.get_by_role("link").click()
    bench.button("Cancel").click()
    bench.button("Cancel the run").click()
    expect(status).to_have_text("Cancelled")
    bench.button(f"Delete run {first}").click()
    bench.button("Delete").click()
    expect(bench.link(f"Run {second}")).to_be_visible()
    expect(bench.link(f"Run {first}")).to_be_hidden()
    api.refusal("GET", f"/jobs/{first}", status=404)


def test_the_page_catches_up_after_the_server_is_killed(browser, tmp_path):
    with (
        Server(tmp_path / "data") as server,
        Client(server.url) as api,
        watched(browser, server.url) as bench,
    ):
        bench.expected_refusals.append("net::ERR_")
        bench.open()
        bench.page.get_by_role("button", name=re.compile("^Wine")).click()
        bench.type("Epochs", str(FOR_EVER))
        bench.unfold("Early stopping")
        bench.field("Stop when it no longer improves").uncheck()  # The suggestion would end the run.
        bench.button("Start training").click()
        expect(bench.chart("Accuracy")).to_contain_text("validation")

        server.kill()
        expect(bench.status("Connection")).to_be_visible()
        bench.button("Pause").click()
        failure = bench.page.get_by_role("alert").filter(has_text="Could not pause")
        failure.hover()  # It waits for the slide to end.
        box = failure.bounding_box()
        assert box["y"] + box["height"] <= bench.status("Connection").bounding_box()["y"]
        stopped_at = position(bench).inner_text()
        server.start()
        expect(bench.status("Connection")).to_be_hidden()
        expect(position(bench)).not_to_have_text(stopped_at)
        job = api.post("/jobs/1/pause")
        expect(bench.status("Run status")).to_have_text("Paused")
        expect(position(bench)).to_have_text(f"{job['epoch']:,} of 1,000,000 epochs")


def test_sort_filter_compare_and_extend(bench, api):
    model, wine = api.model(noisy_model(8), "Compared"), api.create("/datasets/samples/wine")
    settings = {"epochs": 3, "schedule": {"type": "CosineAnnealingLR"}}
    quick = api.train(model, wine, "cultivar", optimizer={"type": "Adam", "lr": 0.05}, **settings)["id"]
    api.patch(f"/models/{model['id']}/layers/fc", {"config": {"out_features": 9}})
    slow = api.train(model, wine, "cultivar", optimizer={"type": "Adam", "lr": 1e-6}, **settings)["id"]
    bench.open(f"/models/{model['id']}/runs")
    bench.link("Compare the runs of this model").click()
    names = bench.page.get_by_role("table", name="Runs").get_by_role("link", name=re.compile("^Run"))
    expect(names).to_have_text([f"Run {slow}", f"Run {quick}"])
    bench.button("Validation loss").click()
    bench.page.reload()
    expect(names).to_have_text([f"Run {quick}", f"Run {slow}"])

    for run in (quick, slow):
        bench.field(f"Compare run {run}").click()
    bench.link("Compare").click()
    differing = bench.region("Settings that differ").locator("tbody tr")
    expect(differing).to_have_text(["model_version12", "optimizer.lr0.050.000001"])
    expect(bench.chart(re.compile("^Loss, validation"))).to_contain_text(
        re.compile(f"run {quick} .*run {slow} ")
    )
    scores = bench.region("At the best checkpoint").locator("tbody tr")
    expect(scores.filter(has_text="Validation rows")).to_have_text("Validation rows1818")
    expect(scores.filter(has_text=re.compile("^Accuracy"))).to_have_text(
        [re.compile(r"Accuracy, validation.*% \(.+%\)"), re.compile(r"Accuracy, training[\d.%]+$")]
    )
    bench.tab("Networks").click()
    expect(bench.region("Layers that differ").locator("tbody tr")).to_have_text(["fc.out_features89"])

    bench.link(f"Run {quick}").click()
    bench.button("Train longer").click()
    expect(bench.text("The learning rate starts a new cycle")).to_be_visible()
    expect(bench.field("Epochs in all")).to_be_focused()
    bench.page.keyboard.type("6")
    bench.page.keyboard.press("ArrowDown")
    bench.page.keyboard.press("Enter")
    expect(bench.text("5 of 5 epochs")).to_be_visible()
    expect(bench.status("Run status")).to_have_text("Succeeded")


def test_leaving_while_a_job_is_submitted(bench, api):
    model = api.model(linear_model())
    api.train(model, api.create("/datasets/samples/wine"), "cultivar", epochs=1)
    bench.open(f"/models/{model['id']}/train")
    held = bench.hold("**/api/jobs")
    bench.button("Start training").click()
    submission = held()
    held = bench.hold(re.compile(r"/api/jobs\?limit"))
    bench.link("Runs").click()

    # The list is read before the job is made and arrives after it. The job ends unseen by the queue.
    bench.page.route("**/api/jobs?status=*", lambda route: route.fulfill(json={"items": [], "total": 0}))
    listing = held()
    outdated, made = listing.fetch(), submission.fetch()
    job = api.finish(made.json())
    with bench.page.expect_request("**/api/jobs?status=*"):
        submission.fulfill(response=made)
    listing.fulfill(response=outdated)
    expect(bench.page.get_by_role("row", name=f"Run {job['id']} ")).to_contain_text("Succeeded")
    expect(bench.page.get_by_role("heading", level=1)).to_have_text("Runs")


def test_a_gpu_brings_a_choice_of_precision_and_of_where_to_resume(bench, api):
    """The page is told of a GPU that the server lacks, so the server refuses what is asked of that."""
    gpu = {"name": "cuda:7", "backend": "cuda", "description": "Pretend", "precisions": ["fp32", "bf16"]}
    health = api.get("/health")
    health["devices"] = [*(each for each in health["devices"] if each["name"] == "cpu"), gpu]
    bench.page.route("**/api/health", lambda route: route.fulfill(json=health))
    bench.expected_refusals.append("422")
    wine = api.create("/datasets/samples/wine")
    job = api.submit(api.model(linear_model()), wine, "cultivar", epochs=FOR_EVER, device="cpu")
    api.post(f"/jobs/{job['id']}/cancel")

    def ask_for_the_gpu(button, address):
        expect(bench.field("Device")).to_have_value(re.compile("^cpu"))
        expect(bench.field("Precision")).to_be_hidden()
        bench.select("Device", "cuda:7: Pretend")
        bench.select("Precision", re.compile("^bf16"))
        with bench.page.expect_response(address) as response:
            bench.button(button).click()
        sent = response.value.request.post_data_json
        assert (sent["device"], sent["precision"]) == ("cuda:7", "bf16")

    bench.open(f"/runs/{job['id']}")
    bench.button("Resume").click()
    ask_for_the_gpu("Go on", "**/resume")
    bench.button("Run again with changes").click()
    bench.unfold("More")
    ask_for_the_gpu("Start training", "**/api/jobs")


def shell(command, folder):
    done = subprocess.run(["sh", "-c", command], cwd=folder, capture_output=True, check=True)
    assert not (folder / "ran").exists()
    return done.stdout


def python(script, folder, result):
    """Runs a copied script in a folder, and returns one of its variables."""
    with contextlib.chdir(folder), warnings.catch_warnings(action="ignore", category=LayersmithWarning):
        exec(script, variables := {})
    variables["bench"].close()
    return variables[result]


def test_copied_commands_run_and_keep_text_as_text(bench, api, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    dataset = api.dataset(("plants.csv", made_data.plants()), name=AWKWARD)
    job = api.train(api.model(linear_model()), dataset, "kind", {"exclude": ["id"]}, epochs=1)
    bench.open(f"/checkpoints/{job['last_checkpoint_id']}")
    bench.button("Name").click()
    bench.type("Checkpoint name", f"{AWKWARD}\n")
    expect(bench.page.get_by_role("heading", level=1)).to_have_text(AWKWARD)
    bench.type("soil", AWKWARD)
    expect(bench.region("Prediction")).to_contain_text("touch ran")
    reply = json.loads(shell(bench.copy_as("curl", bench.region("Input")), tmp_path))
    row = {"soil": AWKWARD, "height": None, "price": None}
    assert reply == api.predict(job["last_checkpoint_id"], rows=[row])
    assert (
        python(bench.copy_as("Python", bench.region("Input")), tmp_path, "predictions")
        == reply["predictions"]
    )

    bench.link("Datasets").click()
    file = made_data.saved(tmp_path, f"-{AWKWARD},type=x.csv", made_data.table([["a", "b"], [1, 2], [3, 4]]))
    bench.choose_files(bench.button("Preview a table first"), file)
    bench.type("Missing values", f"@{AWKWARD}\n")
    bench.type("Missing values", "3\n")
    made = json.loads(shell(bench.copy_as("curl", bench.page.get_by_role("dialog")), tmp_path))
    assert api.get(f"/datasets/{made['id']}/rows")["items"] == [{"a": 1, "b": 2}, {"a": None, "b": 4}]
    again = python(bench.copy_as("Python", bench.page.get_by_role("dialog")), tmp_path, "dataset")
    assert api.get(f"/datasets/{again.id}/rows") == api.get(f"/datasets/{made['id']}/rows")


def test_a_job_that_is_copied_as_python_is_the_form_s_job(bench, api, tmp_path):
    open_form(bench, api, linear_model(), "copied.csv", made_data.plants())
    bench.select("Column to predict", "kind")
    bench.button("Leave it out").first.click()
    bench.type("Epochs", "2")
    bench.select("Optimizer", "SGD")
    script = bench.copy_as("Python", bench.page.locator(".start-bar"))
    bench.train()
    from_form = api.finish(latest(bench, api))
    copied = api.get(f"/jobs/{python(script, tmp_path, 'model').job_id}")
    assert copied["id"] != from_form["id"]
    assert [copied[key] for key in JobSettings.model_fields] == [
        from_form[key] for key in JobSettings.model_fields
    ]


def test_upload_weights_find_them_and_train_from_them(bench, api, tmp_path):
    weights = {"head.weight": np.eye(3, 13, dtype=np.float32), "head.bias": np.float32([0, 10, 20])}
    path = made_data.saved(tmp_path, "mine.safetensors", safetensors.numpy.save(weights))
    model = api.model(linear_model([13]), "Axolotl sorter")
    bench.open(f"/models/{model['id']}/checkpoints")
    bench.choose_files(bench.button("Upload weights"), path)
    expect(bench.page.get_by_role("article")).to_contain_text("Imported")
    (checkpoint,) = api.get("/checkpoints", model_id=model["id"])["items"]

    bench.link("Checkpoints").click()
    bench.type("Search checkpoints", "axolotl")
    expect(bench.page.get_by_role("row")).to_have_count(2)
    bench.link(f"Checkpoint {checkpoint['id']}").click()
    bench.page.get_by_role("textbox", name="x").fill(" ".join(map(str, range(1, 14))))
    expect(bench.region("Prediction")).to_contain_text("1, 12, 23")
    bench.tab("Tensors").click()
    bench.page.get_by_role("button", name="head.bias").click()
    expect(bench.page.get_by_role("img", name="Histogram of head.bias, from 0 to 20")).to_be_visible()

    bench.button("Train from here").click()
    bench.link("Choose data").click()
    bench.page.get_by_role("button", name=re.compile("^Wine")).last.click()
    expect(bench.field("Target")).to_have_value("cultivar")
    bench.button("Use this data").click()
    bench.train()
    (job,) = api.get("/jobs", model_id=model["id"])["items"]
    assert sorted(job["init_report"]["loaded"]) == ["head.bias", "head.weight"]


def test_a_run_whose_worker_is_starting_is_on_its_node_and_not_among_the_waiting(bench, api):
    model, wine = api.model(linear_model(), "Placed"), api.create("/datasets/samples/wine")
    _, placed, waiting = (api.submit(model, wine, "cultivar", epochs=FOR_EVER)["id"] for _ in range(3))
    # On a cluster, a run has its place for some seconds before it leaves the queue.
    nodes = api.get("/nodes")
    nodes["items"][0]["jobs"] = [{"id": placed, "device": "cpu"}]
    bench.page.route("**/api/nodes?*", lambda route: route.fulfill(json=nodes))
    bench.open("/nodes")
    expect(bench.region("Waiting").get_by_role("link")).to_have_text([f"Run {waiting}"])
    expect(bench.link(f"Run {placed}")).to_be_visible()
