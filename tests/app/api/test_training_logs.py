import numpy as np
import pytest

from tests.support.client import until
from tests.support.jobs import ENDLESS, after_another_epoch


def test_every_step_s_loss_is_kept_once_across_a_pause(api, noisy, points):
    job = api.submit(noisy, points, "y", epochs=ENDLESS, batch_size=2)
    path = f"/jobs/{job['id']}"
    after_another_epoch(api, job)
    assert api.wait(job, lambda now: now["seconds_left"])["seconds_left"] > 1
    assert api.get(f"{path}/steps")["total"] >= job["steps_per_epoch"] == 90
    api.post(f"{path}/pause")
    api.post(f"{path}/resume")
    after_another_epoch(api, job)
    job = api.post(f"{path}/cancel")

    steps = api.get(f"{path}/steps", points=1_000_000)
    assert steps["step"] == list(range(1, job["step"] + 1))
    by_epoch = np.reshape(steps["loss"][: 90 * job["epoch"]], (-1, 90)).mean(axis=1)
    assert by_epoch == pytest.approx([epoch["loss"] for epoch in api.metrics(job)], rel=1e-5)
    few = api.get(f"{path}/steps", points=7)
    assert (len(few["step"]), few["step"][-1], job["seconds_left"]) == (7, job["step"], None)
    first = steps["loss"][: few["step"][0]]
    assert (few["low"][0], few["loss"][0], few["high"][0]) == pytest.approx(
        (min(first), np.mean(first), max(first))
    )

    total = api.get(f"{path}/log", limit=0)["total"]
    lines = [
        line
        for start in range(0, total, 1000)
        for line in api.get(f"{path}/log", offset=start, limit=1000)["items"]
    ]
    words = [line["message"].split()[0] for line in lines]
    assert words.count("Epoch") == job["epoch"]
    expected = ["Queued.", "Training", "Paused.", "Queued", "Training", "Cancelled."]
    assert [word for word in words if word not in ("Epoch", "Stopped")] == expected


def test_health_is_sampled_once_asked_for_and_stays(api, noisy, points):
    job = api.submit(noisy, points, "y", epochs=ENDLESS)
    path = f"/jobs/{job['id']}/health"
    until(lambda: api.get(path)["step"], "a sample")
    api.post(f"/jobs/{job['id']}/cancel")
    layers = {layer["path"]: layer for layer in api.get(path)["layers"]}
    assert list(layers) == ["x", "fc", "norm", "relu", "drop", "head"]
    assert layers["norm"]["spread"] == pytest.approx(1, abs=0.8)
    assert layers["relu"]["dead_share"] < 0.5
    assert min(layers["head"]["gradient_norm"], layers["head"]["update_ratio"]) > 0
    api.delete(f"/jobs/{job['id']}")
    for part in ("health", "steps", "log"):
        api.refusal("GET", f"/jobs/{job['id']}/{part}", status=404)


def test_a_job_has_a_baseline_its_best_metrics_and_what_may_be_monitored(api, pet_job):
    job, metrics = api.get(f"/jobs/{pet_job['id']}"), api.get(f"/jobs/{pet_job['id']}/metrics")
    assert job["baseline"] == metrics["baseline"]
    assert (job["baseline"]["name"], job["baseline"]["metrics"]["val_accuracy"]) == (
        "the majority class",
        0.5,
    )
    assert job["best_metrics"] == min(metrics["epochs"], key=lambda epoch: epoch["val_loss"])
    assert set(job["monitors"]) == set(metrics["epochs"][0]) - {"epoch", "seconds", "lr"}
    assert (job["model_name"], job["dataset_name"]) == ("model", "pets")
    found = api.get("/jobs", dataset_id=job["data"]["dataset_id"], status="succeeded", limit=1000)["items"]
    assert job in found
    assert {(each["status"], each["dataset_name"]) for each in found} == {("succeeded", "pets")}


def test_every_option_that_is_listed_is_taken(api, linear, pets):
    options, data = api.get("/jobs/options"), {"dataset_id": pets["id"], "target": "kind"}
    choices = [("optimizer", each) for each in options["optimizers"]]
    choices += [("loss", each) for each in options["losses"] if "classification" in each["tasks"]]
    for key, option in choices:
        job = api.create(
            "/jobs",
            {"model_id": linear["id"], "data": data, "epochs": ENDLESS, key: {"type": option["type"]}},
        )
        api.post(f"/jobs/{job['id']}/cancel")
        defaults = {name: field["default"] for name, field in option["config"]["properties"].items()}
        assert job[key] == {"type": option["type"], **defaults}


def test_a_finished_job_says_where_its_time_went(api, pet_job):
    timing = api.get(f"/jobs/{pet_job['id']}/timing")
    layers = {layer["path"]: layer for layer in timing["layers"]}
    assert timing["steps"] == pet_job["step"] - 1
    assert [path for path in layers if path in ("fc", "head", "(loss)")] == ["fc", "head", "(loss)"]
    assert min(layers["head"]["forward"], layers["head"]["backward"]) > 0
    own = [layer["forward"] + layer["backward"] + layer["update"] for layer in layers.values()]
    assert sum(own) == pytest.approx(timing["seconds"])
    assert [layer["share"] for layer in layers.values()] == pytest.approx(np.divide(own, sum(own)))


def test_a_job_is_timed_while_it_runs_but_not_by_its_first_step(api, noisy, points):
    brief = api.train(noisy, points, "y", epochs=1, batch_size=1000)
    assert api.get(f"/jobs/{brief['id']}/timing") == {"steps": 0, "seconds": None, "layers": []}
    job = api.submit(noisy, points, "y", epochs=ENDLESS)
    until(lambda: api.get(f"/jobs/{job['id']}/timing")["layers"], "a timing")
    api.post(f"/jobs/{job['id']}/cancel")
    api.delete(f"/jobs/{job['id']}")
    api.refusal("GET", f"/jobs/{job['id']}/timing", status=404)
