"""The features of frozen layers, through a real server and `layersmith train`."""

import json
import os
import re
import signal
import subprocess
import sys
import zipfile

import pytest

from app.store.backup import back_up
from tests.support.client import Client, job_body
from tests.support.data import assert_identical, assert_within, chain, layer
from tests.support.frozen import backbone, frozen_model, head, image_zip, rows_computed
from tests.support.server import ROOT, Server

pytestmark = pytest.mark.full

IMAGES, SIDE = 1500, 64
UNSCALED = {"normalize": False}


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frozen") / "data"
    with Server(folder, workers=2, env={"LAYERSMITH_SAVE_SECONDS": "0.001"}) as server:
        yield server


@pytest.fixture(scope="module")
def client(own_server):
    with Client(own_server.url) as api:
        yield api


@pytest.fixture(scope="module")
def body_for(client):
    """Gives the body of a job on a dataset. All start from the same frozen weights."""
    model = client.model(frozen_model(SIDE))
    first = client.train(model, client.dataset(image_zip(12)), "label", UNSCALED, epochs=1)
    start = {"checkpoint": first["last_checkpoint_id"]}
    return lambda dataset, **settings: job_body(
        model, dataset, "label", UNSCALED, **{"epochs": 2, "init_from": start, **settings}
    )


def run(api, body):
    return api.finish(api.create("/jobs", body))


def last_weights(api, job):
    return api.weights(job["last_checkpoint_id"])


def test_each_image_passes_once_for_a_sweep_later_jobs_and_resumes(own_server, client, body_for, tmp_path):
    dataset = client.dataset(image_zip(IMAGES))
    sweep = client.swept(client.sweep(body_for(dataset), {"optimizer.lr": [0.1, 0.01, 0.001]}, 3))
    trials = client.get("/jobs", sweep_id=sweep["id"])["items"]
    assert sum(rows_computed(client, each) for each in trials) == IMAGES

    # With the images destroyed, any that a worker read would fail its job.
    job = client.finish(client.create("/jobs", body_for(dataset, seed=3)))
    columns = max(own_server.data_dir.glob("datasets/*/columns.bin"), key=lambda file: file.stat().st_size)
    with columns.open("r+b") as file:
        damaged = file.read().replace(b"\x89PNG", b"none")
        assert damaged.count(b"none") >= IMAGES
        file.seek(0)
        file.write(damaged)
    job = client.finish(client.post(f"/jobs/{job['id']}/resume", {"epochs": 4}))
    assert (job["epoch"], rows_computed(client, job)) == (4, 0)
    assert job["last_metrics"]["val_accuracy"] > job["baseline"]["metrics"]["val_accuracy"]

    (entry,) = own_server.data_dir.glob(f"feature-cache/{columns.parent.name}*")
    back_up(own_server.data_dir, tmp_path / "backup.zip")
    with zipfile.ZipFile(tmp_path / "backup.zip") as backup:
        assert not any("feature-cache" in name for name in backup.namelist())
    for path in (f"/jobs/{job['id']}", f"/sweeps/{sweep['id']}", f"/datasets/{dataset['id']}"):
        client.delete(path)
    assert not entry.exists()
    assert len(list(own_server.data_dir.glob("feature-cache/dataset-*"))) == 1


def test_kills_while_filling_and_within_an_epoch_change_no_bit(own_server, client):
    # With a small head, an epoch would be over before the kill arrives.
    wide = [layer(name, "Linear", out_features=1024) for name in ("wide", "wider")]
    model = client.model(chain(*backbone(SIDE), *wide, *head("$outputs")))

    def new_body():
        return job_body(model, client.dataset(image_zip(IMAGES)), "label", UNSCALED, epochs=2, batch_size=1)

    job = client.create("/jobs", new_body())
    job = client.wait(job, lambda now: now["feature_progress"])
    os.kill(job["worker_pid"], signal.SIGKILL)
    assert 0 < job["feature_progress"]["done"] < job["feature_progress"]["rows"] == IMAGES
    saved = client.wait(job, lambda now: now["last_checkpoint_id"])
    own_server.kill()
    own_server.start()
    job = client.finish(job)
    lines = " ".join(each["message"] for each in client.get(f"/jobs/{job['id']}/log", limit=1000)["items"])
    _, resumed_at = (int(step.replace(",", "")) for step in re.findall(r"from step ([\d,]+)", lines))
    assert resumed_at % saved["steps_per_epoch"]
    assert 0 < rows_computed(client, job) < IMAGES

    undisturbed = run(client, new_body())
    assert rows_computed(client, undisturbed) == IMAGES
    assert_identical(last_weights(client, job), last_weights(client, undisturbed))


def test_replicas_fill_one_entry_with_the_leaders_weights(own_server, client, body_for):
    dataset, before = client.dataset(image_zip(300)), set(own_server.data_dir.glob("feature-cache/dataset-*"))
    pair, single = (run(client, body_for(dataset, replicas=count, seed=9)) for count in (2, 1))
    assert len(set(own_server.data_dir.glob("feature-cache/dataset-*")) - before) == 1
    assert rows_computed(client, single) == 0
    for name, values in last_weights(client, single).items():
        assert_within(last_weights(client, pair)[name], values, 1e-4)


def test_the_command_line_runs_them_once_and_leaves_no_cache(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(frozen_model()))
    (tmp_path / "images.zip").write_bytes(image_zip(30)[1])
    files = [tmp_path / "model.json", tmp_path / "images.zip", "--out", tmp_path / "out.safetensors"]
    command = [sys.executable, "-m", "app", "train", *files, "--target", "label", "--epochs", "2"]
    done = subprocess.run([*command, "--device", "cpu"], cwd=ROOT, capture_output=True, text=True, check=True)
    assert "The frozen layers ran on 30 of 30 rows." in done.stdout
    assert sorted(each.name for each in tmp_path.iterdir()) == ["images.zip", "model.json", "out.safetensors"]
