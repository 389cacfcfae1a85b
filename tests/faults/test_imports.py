"""Imports that are cancelled, fail late or are killed. A download that stalls holds each one half way."""

import json
import os
import signal
from pathlib import Path

import pytest

from app.data.dataset import FORMAT
from tests.support.client import Client, until
from tests.support.mirror import Mirror
from tests.support.server import Server


@pytest.fixture(scope="module")
def mirror():
    with Mirror() as mirror:
        mirror.files["/cifar-10/cifar-10-binary.tar.gz"] = bytes(1 << 20)
        yield mirror


@pytest.fixture(scope="module")
def server(mirror, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("imports") / "data", env=mirror.env) as server:
        yield server


@pytest.fixture
def api(server):
    with Client(server.url) as api:
        yield api


@pytest.fixture
def stalled(mirror, server, api):
    mirror.open.clear()
    dataset = api.create("/datasets/samples/cifar-10", params={"wait": 0})
    assert (dataset["status"], dataset["progress"]) == ("importing", 0)
    until(lambda: api.get(f"/datasets/{dataset['id']}")["progress"] > 0, "progress")
    assert left_in(server)
    return dataset


def left_in(server):
    return list((server.data_dir / "datasets").iterdir())


def importer(server):
    """The process that has a file of the import open."""
    root = str(server.data_dir / "datasets")
    tasks = Path(f"/proc/{server.process.pid}/task").glob("*/children")
    children = [int(pid) for task in tasks for pid in task.read_text().split()]
    (pid,) = {
        pid for pid in children for fd in Path(f"/proc/{pid}/fd").iterdir() if root in os.path.realpath(fd)
    }
    return pid


def test_an_import_cannot_be_used_yet_and_deleting_cancels_it(server, api, stalled):
    path, pid = f"/datasets/{stalled['id']}", importer(server)
    assert "still being imported" in api.refusal("GET", f"{path}/rows", status=409)
    assert api.create("/datasets/samples/cifar-10", params={"wait": 0.01})["id"] == stalled["id"]
    assert api.patch(path, {"name": "mine"})["name"] == "mine"
    api.delete(path)
    api.refusal("GET", path, status=404)
    assert left_in(server) == []
    assert not Path(f"/proc/{pid}").exists()


def test_a_late_failure_stays_listed_with_its_cause_and_no_files(mirror, server, api, stalled):
    mirror.open.set()
    assert "checksum" in api.imported(stalled, "failed")["error"]
    assert left_in(server) == []
    assert "checksum" in api.refusal("GET", f"/datasets/{stalled['id']}/profile", status=409)
    assert "checksum" in api.refusal("POST", "/datasets/samples/cifar-10")
    assert api.get("/datasets")["total"] == 0


def test_a_killed_importer_fails_its_dataset(server, api, stalled):
    os.kill(importer(server), signal.SIGKILL)
    assert "was killed" in api.imported(stalled, "failed")["error"]
    assert left_in(server) == []
    api.delete(f"/datasets/{stalled['id']}")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_server_that_ends_leaves_no_half_import(server, api, stalled, how):
    server.stop(how)
    server.start()
    assert "The server stopped" in api.imported(stalled, "failed")["error"]
    assert left_in(server) == []
    api.delete(f"/datasets/{stalled['id']}")


def test_a_dataset_of_a_newer_format_is_refused_and_hides_no_other(server, api):
    table = ("a.csv", "x,y\n1,2\n3,4\n")
    newer, (folder,), other = api.dataset(table), left_in(server), api.dataset(table)
    server.stop()
    (folder / "manifest.json").write_text(json.dumps({"format": FORMAT + 1}))
    server.start()
    assert [each["id"] for each in api.get("/datasets")["items"]] == [other["id"], newer["id"]]
    assert api.get(f"/datasets/{other['id']}/rows")["total"] == 2
    for route in ("rows", "profile"):
        assert "written by a newer Layersmith" in api.refusal("GET", f"/datasets/{newer['id']}/{route}")
    for each in (newer, other):
        api.delete(f"/datasets/{each['id']}")
    assert left_in(server) == []
