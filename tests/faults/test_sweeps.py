"""A sweep whose server is killed ends as one that was left alone."""

import random
import time

import pytest

from tests.support.client import job_body, until
from tests.support.data import blobs, linear_model, npz

SPACE = {"optimizer.lr": {"low": 1e-3, "high": 1, "log": True}, "batch_size": [0, 90]}


def sweep_of(api, trials, **options):
    job = job_body(api.model(linear_model()), api.dataset(npz(**blobs(100))), "y", epochs=30, batch_size=90)
    return api.sweep(job, SPACE, trials, **options)


def outcomes(api, sweep):
    return [[trial[key] for key in ("values", "status", "score", "epoch")] for trial in api.trials(sweep)]


def test_a_kill_neither_loses_nor_doubles_a_trial(server, api):
    sweep = sweep_of(api, 3)
    until(lambda: len(api.get(f"/sweeps/{sweep['id']}")["job_ids"]) >= 2, "the second trial")
    server.kill()
    server.start()
    sweep = api.swept(sweep)
    jobs = api.get("/jobs")["items"][::-1]
    assert [(job["id"], job["epoch"]) for job in jobs] == [(job_id, 30) for job_id in sweep["job_ids"]]
    assert len({job["optimizer"]["lr"] for job in jobs}) == len(jobs) == 3
    assert (jobs[0]["optimizer"]["lr"], sweep["counts"]["skipped"] > 0) == (0.001, True)
    assert sweep["best_job_id"] == min(jobs, key=lambda job: job["best_metrics"]["val_loss"])["id"]
    assert "study" not in server.log


@pytest.mark.full
def test_kills_at_random_moments_change_no_trial(server, api):
    calm, chance, kills = api.swept(sweep_of(api, 14)), random.Random(0), 0
    sweep = sweep_of(api, 14)
    while api.get(f"/sweeps/{sweep['id']}")["status"] in ("queued", "running"):
        time.sleep(chance.uniform(0, 2 + kills / 5))
        server.kill()
        server.start()
        kills += 1
    assert outcomes(api, api.swept(sweep)) == outcomes(api, calm)
    assert (api.get("/jobs")["total"], calm["epochs_saved"] > 0) == (28, True)


@pytest.mark.full
@pytest.mark.parametrize("workers", [2])
@pytest.mark.parametrize(("parallel", "running"), [(None, 2), (1, 1)])
def test_trials_run_side_by_side_and_a_paused_one_makes_way(api, parallel, running):
    job = job_body(api.model(linear_model()), api.dataset(npz(**blobs(100))), "y", epochs=1_000_000)
    path = f"/sweeps/{api.sweep(job, SPACE, 5, parallel=parallel)['id']}"
    for paused in (0, 1):
        until(lambda: api.get(path)["counts"]["running"] == running, "the trials")
        job_ids = api.get(path)["job_ids"]
        assert len(job_ids) == running + paused
        api.post(f"/jobs/{job_ids[-1]}/pause")
