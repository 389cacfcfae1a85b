"""One server on a small disk, which each test fills."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tests.support.client import Client, job_body, until
from tests.support.data import assert_identical, blobs, chain, layer, linear_model, noisy_model, npz
from tests.support.disks import DISK_BYTES, MOUNTED, MountedDisk, SimulatedDisk, bytes_in
from tests.support.jobs import ENDLESS, after_another_epoch, assert_as_if_undisturbed
from tests.support.server import ROOT, Server

FULL = "The disk is full"


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    if MOUNTED in os.environ:
        return MountedDisk(Path(os.environ[MOUNTED]))
    return SimulatedDisk(tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="module")
def server(tmp_path_factory, disk):
    link = tmp_path_factory.mktemp("full") / "data"  # So that the log is on another disk.
    (disk.folder / "data").mkdir()
    link.symlink_to(disk.folder / "data")
    with Server(link, env=disk.env) as running:
        yield running
    with closing(sqlite3.connect(link / "layersmith.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("PRAGMA foreign_key_check").fetchall() == []
    assert "Traceback" not in running.log


@pytest.fixture(scope="module")
def api(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture(scope="module")
def points(api):
    return api.dataset(npz(**blobs(200)))


@pytest.fixture(scope="module")
def model(api):
    return api.model(noisy_model())


@pytest.fixture(autouse=True)
def room_again(disk, points, model):
    yield
    disk.free()


def weights(megabytes, seed=0):
    values = np.random.default_rng(seed).random((256, megabytes * 1024), np.float32)
    return {"head.weight": values, "head.bias": values[:, 0].copy()}


def fill(api, disk, leaving=0):
    """A delete empties SQLite's log, whose room would otherwise serve for a few more writes."""
    api.delete(f"/models/{api.model({})['id']}")
    disk.fill(leaving)


def refused(api, method, path, body=None, **options):
    error = api.request(method, path, 507, json=body, **options)
    assert error["detail"].startswith(FULL)
    assert [problem["code"] for problem in error["problems"]] == ["disk_full"]


def test_each_write_is_refused_clearly_and_works_once_there_is_room(api, disk, model, points):
    edit = {"graph": linear_model(), "version": 1}
    draft, file = api.model({}), {"file": ("w.safetensors", safetensors.numpy.save(weights(2)))}
    writes = [
        ("POST", "/models", {"name": "new", "graph": linear_model()}, {}),
        ("PUT", f"/models/{draft['id']}", edit, {}),
        ("POST", "/checkpoints", None, {"files": file, "data": {"model_id": draft["id"]}}),
        ("POST", "/datasets", None, {"files": {"file": npz(**blobs(50))}}),
        ("POST", "/jobs", job_body(model, points, "y", epochs=1), {}),
    ]
    lists = ("/models", "/checkpoints", "/datasets", "/jobs")
    before = [api.get(path) for path in lists]
    fill(api, disk)
    for method, path, body, options in writes:
        refused(api, method, path, body, **options)
    assert [api.get(path) for path in lists] == before
    disk.free()
    for method, path, body, options in writes[:3]:  # The other tests go on to import and to train.
        api.request(method, path, 200 if method == "PUT" else 201, json=body, **options)


def test_an_upload_or_an_import_that_runs_out_halfway_leaves_nothing(api, server, disk):
    linear, file = api.model(linear_model()), ("w.safetensors", safetensors.numpy.save(weights(20, seed=1)))
    fill(api, disk, leaving=30 << 20)
    used = bytes_in(server.data_dir)
    refused(api, "POST", "/checkpoints", files={"file": file}, data={"model_id": linear["id"]})
    assert bytes_in(server.data_dir) < used + 200_000
    # By column, so that it is laid out again in a mapped file, which must not end in SIGBUS.
    file = npz(x=np.zeros((3000, 1024), np.float32, order="F"), y=np.arange(3000) % 2)
    refused(api, "POST", "/datasets", files={"file": file})
    assert bytes_in(server.data_dir) < used + 200_000


@pytest.mark.full
def test_an_evaluation_that_runs_out_fails_and_can_be_made_again(api, disk, model, points):
    checkpoint = api.train(model, points, "y", epochs=1)["last_checkpoint_id"]
    many = api.dataset(npz(**blobs(60_000, seed=1)))
    fill(api, disk, leaving=600_000)
    assert api.evaluated(api.queue_evaluation(checkpoint, many), "failed")["error"].startswith(FULL)
    disk.free()
    assert api.evaluated(api.queue_evaluation(checkpoint, many))["rows"] == 60_000


def test_a_running_job_waits_for_room_and_loses_nothing(api, server, disk, model, points):
    job = after_another_epoch(api, api.submit(model, points, "y", epochs=ENDLESS))
    stuck = until(lambda: disk.fill() or waiting(api, job), "the disk to fill")
    assert stuck["status"] == "running"
    api.weights(stuck["best_checkpoint_id"])
    disk.free()
    after_another_epoch(api, job)  # The warning ends just after the save that ends this wait.
    later = after_another_epoch(api, job)
    assert (later["worker_pid"], later["warnings"]) == (job["worker_pid"], [])
    assert_as_if_undisturbed(api, job)
    assert f"Job {job['id']}: {FULL}" in server.log


@pytest.mark.full
def test_a_streamed_snapshot_outlasts_a_full_disk_and_a_killed_worker(api, server, disk):
    """It is too large to be sent whole. With zeros for inputs, Adam's moments take next to no room."""
    wide = chain(
        layer("x", "Input"), layer("wide", "Linear", out_features=3700), *linear_model()["layers"][1:]
    )
    dataset = api.dataset(npz(x=np.zeros((6, 3700), np.float32), y=np.arange(6) % 2))
    model = api.model(wide)
    disk.fill(leaving=20 << 20)
    job = api.submit(model, dataset, "y", {"validation": 0}, epochs=ENDLESS)
    os.kill(until(lambda: waiting(api, job), "the disk to fill")["worker_pid"], signal.SIGKILL)
    disk.free()
    assert_as_if_undisturbed(api, job)
    api.delete(f"/models/{model['id']}?cascade=true")


def waiting(api, job):
    now = api.get(f"/jobs/{job['id']}")
    return any(FULL in warning for warning in now["warnings"]) and now


def test_deleting_works_on_a_full_disk_and_makes_room(api, disk):
    linear = api.model(linear_model())
    doomed, kept = (api.checkpoint(linear, weights(size, seed=size)) for size in (12, 5))
    fill(api, disk)
    refused(api, "POST", "/models", {"name": "new", "graph": {}})
    api.delete(f"/checkpoints/{doomed['id']}")
    assert_identical(api.weights(kept["id"]), weights(5, seed=5))
    api.checkpoint(linear, weights(1))
    api.delete(f"/models/{linear['id']}?cascade=true")


@pytest.mark.full
def test_on_a_full_disk_the_server_starts_and_things_are_cancelled_and_deleted(api, server, disk, model):
    linear, dataset = api.model(linear_model()), api.dataset(npz(**blobs(100)))
    doomed, kept = api.checkpoint(linear, weights(24, seed=2)), api.checkpoint(linear, weights(8, seed=3))
    job = after_another_epoch(api, api.submit(model, dataset, "y", epochs=ENDLESS))
    until(lambda: disk.fill() or waiting(api, job), "the disk to fill")
    assert api.post(f"/jobs/{job['id']}/cancel")["status"] == "cancelled"
    server.kill()
    disk.fill()
    server.start()
    for path in (f"/jobs/{job['id']}", f"/datasets/{dataset['id']}", f"/checkpoints/{doomed['id']}"):
        disk.fill()
        api.delete(path)
    assert_identical(api.weights(kept["id"]), weights(8, seed=3))
    api.checkpoint(linear, weights(4, seed=4))


@pytest.mark.full
def test_all_of_this_on_a_real_file_system(tmp_path):
    mount = f'mount -t tmpfs -o size={DISK_BYTES} small "${MOUNTED}" && exec "$@"'
    inside = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    env = os.environ | {MOUNTED: str(tmp_path)}
    if subprocess.run([*inside, "true"], env=env).returncode:
        pytest.skip("This machine lets no user mount a file system of their own")
    tests = [sys.executable, "-m", "pytest", "-x", "-p", "no:cacheprovider", __file__]
    tests += ["-m", "", "-k", "not real_file_system"]
    subprocess.run([*inside, *tests], env=env, cwd=ROOT, check=True)
