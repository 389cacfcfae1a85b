"""Sweeps through a real server."""

import statistics

import pytest

from tests.support.client import job_body, until
from tests.support.data import assert_identical, blobs, npz
from tests.support.jobs import ENDLESS

RATES = {"optimizer.lr": {"low": 0.001, "high": 0.1, "log": True}}


def states(api, sweep):
    return [trial["status"] for trial in api.trials(sweep)]


def training(api, sweep, place):
    """The job of a trial, once it has finished an epoch."""
    job_id = until(lambda: api.get(f"/sweeps/{sweep['id']}")["job_ids"][place:], "a trial")[0]
    return api.wait({"id": job_id}, lambda now: now["epoch"] and now["status"] == "running")


def listed(api, **query):
    return [checkpoint["id"] for checkpoint in api.get("/checkpoints", **query)["items"]]


def test_poor_trials_are_stopped_by_the_median_and_the_best_wins(api, job):
    """The monitor is one where higher is better, and an epoch takes under a millisecond."""
    job = job | {"epochs": 20, "monitor": "val_accuracy", "optimizer": {"type": "SGD", "lr": 0.5}}
    rates = [0.5, 0.3, 0.2, 1e-5, 1e-6, 1e30]  # The seed puts the two slow ones last.
    sweep = api.swept(api.sweep(job, {"optimizer.lr": rates}, 10, sampler="grid", seed=13))
    trials = api.trials(sweep)
    assert sorted(trial["values"]["optimizer.lr"] for trial in trials) == sorted(rates)
    assert sweep["job_ids"] == [each["id"] for each in api.get("/jobs", sweep_id=sweep["id"])["items"]][::-1]

    finished = []
    for trial in trials:
        run = api.get(f"/jobs/{trial['job_id']}")
        assert (run["sweep_id"], run["optimizer"]["lr"]) == (sweep["id"], trial["values"]["optimizer.lr"])
        if run["optimizer"]["lr"] == 1e30:
            assert (trial["status"], trial["reason"]) == ("failed", run["error"])
            continue
        curve = [epoch["val_accuracy"] for epoch in api.metrics(run)]
        lagging = [
            epoch
            for epoch in range(4, min(len(curve), 19) + 1)
            if len(finished) >= 3 and max(curve[:epoch]) < statistics.median(max(c[:epoch]) for c in finished)
        ]
        assert (trial["epoch"], trial["score"]) == (min(lagging, default=20), max(curve))
        assert (run["status"], run["error"], run["stopped_early"]) == ("succeeded", None, bool(lagging))
        assert trial["status"] == ("stopped" if lagging else "succeeded")
        finished.append(curve)
    stopped = [trial for trial in trials if trial["status"] == "stopped"]
    assert sweep["epochs_saved"] == sum(20 - trial["epoch"] for trial in stopped) > 0
    best = max((trial for trial in trials if trial["status"] != "failed"), key=lambda trial: trial["score"])
    assert (sweep["best_job_id"], sweep["best_score"]) == (best["job_id"], best["score"])
    shares = api.get(f"/sweeps/{sweep['id']}/importance")
    assert shares == {"trials": 5, "items": [{"path": "optimizer.lr", "importance": 1}]}

    assert "median" in stopped[0]["reason"]
    assert api.finish(api.post(f"/jobs/{stopped[0]['job_id']}/resume"))["epoch"] == 20
    assert states(api, sweep)[stopped[0]["number"] - 1] == "succeeded"


def test_the_shape_is_searched_within_a_budget_and_the_winner_becomes_a_model(api, graph, points):
    model = api.model(graph, "Deep")
    job = job_body(model, points, "y", {"validation": 0.2}, epochs=2, batch_size=160)
    space = {
        "args.width": [0, 5, 900],
        "args.depth": [2],
        "args.activation": ["Tanh"],
        "optimizer.lr": [0.03],
    }
    sweep = api.sweep(job, space, 2, sampler="grid", max_parameters=1000)
    api.request("PUT", f"/models/{model['id']}", 200, json={"graph": {"layers": []}, "version": 1})
    sweep = api.swept(sweep)
    invalid, passed, large = sorted(api.trials(sweep), key=lambda trial: trial["values"]["args.width"])
    assert (invalid["status"], invalid["job_id"], large["status"]) == ("skipped", None, "skipped")
    assert "`out_features`" in invalid["reason"]
    assert large["reason"] == "The model has 819,903 parameters, and the budget is 1,000."
    assert (passed["parameter_count"], passed["multiply_adds"]) == (35 + 30 + 18, 30 + 25 + 15)
    assert sweep["job_ids"] == [passed["job_id"]] == [sweep["best_job_id"]]
    assert api.get("/sweeps", model_id=model["id"]) == {"items": [sweep], "total": 1}

    path, weights = f"/sweeps/{sweep['id']}", api.weights(passed["checkpoint_id"])
    assert "not a trial" in api.refusal("POST", f"{path}/model", {"job_id": 10**9})
    made = api.create(f"{path}/model")
    assert made["model"]["name"] == f"Deep, trial {passed['number']}"
    assert made["model"]["graph"] == graph | {
        "args": {"width": 5, "depth": 2, "activation": "Tanh", "dropout": 0}
    }
    assert made["checkpoint"]["metrics"]["val_loss"] == passed["score"]
    own = passed["checkpoint_id"]
    assert own in listed(api, model_id=model["id"])
    assert listed(api, model_id=model["id"], unnamed_trials=False) == []
    api.request("PATCH", f"/checkpoints/{own}", 200, json={"name": "the deep winner"})
    assert listed(api, unnamed_trials=False, limit=2) == [made["checkpoint"]["id"], own]
    assert "sweeps" in api.refusal("DELETE", f"/models/{model['id']}", status=409)
    api.delete(f"/models/{model['id']}?cascade=true")
    api.refusal("GET", path, status=404)
    ref = made["checkpoint"]["id"]
    assert_identical(api.weights(ref), weights)
    assert api.evaluate(ref, points, split="validation")["metrics"]["loss"] == pytest.approx(passed["score"])
    assert model["job"] is None
    again = api.finish(api.create("/jobs", api.get(f"/models/{made['model']['id']}")["job"]))
    assert_identical(api.weights(again["best_checkpoint_id"]), weights)
    further = api.submit(made["model"], points, "y", init_from={"checkpoint": ref}, epochs=ENDLESS)
    assert sorted(further["init_report"]["loaded"]) == sorted(weights)
    api.post(f"/jobs/{further['id']}/cancel")


@pytest.mark.parametrize(
    ("space", "options", "skipped", "words"),
    [
        ({"args.width": [-1, 0], "batch_size": [0, 8]}, {}, 4, "Every trial was skipped"),
        (RATES, {"max_multiply_adds": 5, "sampler": "random"}, 200, "72 multiply-adds, and the budget is 5"),
    ],
)
def test_a_space_where_nothing_passes_ends_with_the_reason(api, job, space, options, skipped, words):
    sweep = api.swept(api.sweep(job, space, 3, **options), "failed")
    assert words in sweep["error"]
    assert (sweep["job_ids"], sweep["best_job_id"], sweep["counts"]["skipped"]) == ([], None, skipped)
    assert "no winner" in api.refusal("POST", f"/sweeps/{sweep['id']}/model", status=409)


def test_a_sweep_whose_trials_all_diverge_fails(api, job):
    sweep = api.sweep(job | {"optimizer": {"type": "SGD"}}, {"optimizer.lr": [1e30]}, 1)
    assert api.swept(sweep, "failed")["error"].startswith("No trial succeeded.")


def test_a_finished_sweep_is_extended_and_a_deleted_trial_cannot_win(api, job):
    """Without validation rows, and with a job that is complete only with what is searched."""
    job = job | {"data": job["data"] | {"validation": 0}, "batch_size": 200, "schedule": {"type": "StepLR"}}
    sweep = api.swept(api.sweep(job, RATES | {"schedule.step_size": [1]}, 1))
    path, (first,) = f"/sweeps/{sweep['id']}", sweep["job_ids"]
    assert (sweep["metric"], sweep["best_score"]) == ("loss", api.metrics({"id": first})[-1]["loss"])
    assert "Extend it" in api.refusal("POST", f"{path}/resume", status=409)
    assert "already ended" in api.refusal("POST", f"{path}/pause", status=409)
    assert "new total" in api.refusal("POST", f"{path}/extend", {"trials": 1}, 409)
    api.delete(f"/jobs/{first}")
    assert api.get(path)["best_job_id"] is None
    sweep = api.swept(api.post(f"{path}/extend", {"trials": 2}))
    assert states(api, sweep) == ["deleted", "succeeded"]
    assert sweep["job_ids"] == [sweep["best_job_id"]]


def test_a_sweep_and_its_trials_are_steered_and_a_later_job_gets_its_turn(api, graph):
    model, dataset = api.model(graph), api.dataset(npz(**blobs(200, seed=5)))
    job = job_body(model, dataset, "y", {"validation": 0.2}, epochs=ENDLESS, batch_size=160)
    sweep = api.sweep(job, RATES, 50, parallel=9)
    path, first = f"/sweeps/{sweep['id']}", training(api, sweep, 0)
    later = api.create("/jobs", job | {"epochs": 1})
    assert api.get(path)["job_ids"] == [first["id"]]
    api.post(f"/jobs/{first['id']}/cancel")
    second = training(api, sweep, 1)
    later = api.get(f"/jobs/{later['id']}")
    assert (later["status"], later["sweep_id"]) == ("succeeded", None)
    for needed in (path, f"/models/{model['id']}?cascade=true", f"/datasets/{dataset['id']}"):
        assert "weep" in api.refusal("DELETE", needed, status=409)

    assert api.post(f"{path}/pause")["status"] == "paused"
    assert api.post(f"{path}/extend", {"trials": 60})["status"] == "paused"
    assert states(api, sweep) == ["cancelled", "paused"]
    assert api.get(f"/jobs/{second['id']}")["worker_pid"] is None
    assert api.post(f"{path}/cancel")["best_job_id"] is None
    assert states(api, sweep) == ["cancelled", "cancelled"]
    epoch = api.get(f"/jobs/{second['id']}")["epoch"]
    api.post(f"{path}/resume")
    api.wait(second, lambda now: now["epoch"] > epoch)
    assert states(api, sweep) == ["cancelled", "running"]

    api.post(f"{path}/cancel")
    kept = api.patch(f"/checkpoints/{api.trials(sweep)[1]['checkpoint_id']}", {"name": "from-a-sweep"})
    api.delete(path)
    assert [each["id"] for each in api.get("/jobs", model_id=model["id"])["items"]] == [later["id"]]
    assert api.get("/checkpoints/from-a-sweep") == kept | {"job_id": None}


def test_the_checkpoint_that_trials_start_from_is_kept_for_them(api, pet_job):
    start = api.checkpoint(
        {"id": pet_job["model_id"]}, api.weights(pet_job["last_checkpoint_id"]), name="base"
    )
    job = {key: pet_job[key] for key in ("model_id", "data", "batch_size")}
    sweep = api.sweep(job | {"init_from": {"checkpoint": "base"}, "epochs": ENDLESS}, RATES, 2)
    api.patch("/checkpoints/base", {"name": None})
    assert training(api, sweep, 0)["init_from"]["checkpoint"] == start["id"]
    assert "sweeps" in api.refusal("DELETE", f"/checkpoints/{start['id']}", status=409)
    api.post(f"/sweeps/{sweep['id']}/cancel")
    api.delete(f"/checkpoints/{start['id']}")
    assert "was deleted" in api.refusal("POST", f"/sweeps/{sweep['id']}/resume", status=409)
