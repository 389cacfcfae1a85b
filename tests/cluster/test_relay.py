"""Both ends of a worker on a node, over a real socket and with a real worker process, but with no Ray."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from app.background.process import ChildDiedError
from app.background.watchdog import Watchdog
from app.cluster import relay
from app.cluster.messages import ClusterConfig
from app.cluster.remote import RemoteWorker
from app.common.memo import Memo
from app.errors import Refusal
from app.jobs.messages import Assignment
from engine.formats import StreamedTensor
from tests.support.client import until
from tests.support.processes import is_running

WEIGHTS = np.arange(900_000, dtype=np.float32)


def echo(channel):
    while True:
        message = channel.receive()
        if isinstance(message, Assignment):
            message = replace(message, weights={"w": StreamedTensor.of("w", message.weights["w"] + 1)})
        channel.send(message)


@pytest.fixture
def open_door(monkeypatch, tmp_path):
    monkeypatch.setattr(relay.worker, "serve", echo)
    monkeypatch.setattr(Watchdog, "hang_seconds", Watchdog.hang_seconds)
    monkeypatch.setenv("LAYERSMITH_CACHE_DIR", str(tmp_path / "node"))
    return lambda patience=60: relay.open_relay(ClusterConfig("", patience, {}), "id", "127.0.0.1")


@pytest.fixture
def assignment(tmp_path):
    (folder := tmp_path / "dataset").mkdir()
    (folder / "manifest.json").write_text("{}")
    (folder / "columns.bin").write_bytes(np.random.default_rng(0).bytes(20 << 20))
    return Assignment({}, {}, None, folder, tmp_path, {"w": StreamedTensor.of("w", WEIGHTS)}, {}, host="")


def remote(endpoint):
    return closing(RemoteWorker(endpoint, "far", Memo()))


def test_streamed_tensors_pass_both_ways_and_the_worker_gets_its_nodes_folders(
    open_door, assignment, tmp_path
):
    with remote(open_door()) as worker:
        worker.send(assignment)
        seen = worker.receive()
        assert b"".join(seen.weights["w"].chunks) == (WEIGHTS + 1).tobytes()
        assert seen.dataset.parent == seen.scratch == tmp_path / "node" / "datasets"
        assert (seen.dataset / "columns.bin").read_bytes() == (
            assignment.dataset / "columns.bin"
        ).read_bytes()
        assert seen.host == "127.0.0.1"
    until(lambda: not is_running(worker.pid), "the worker to end once the server hangs up")


def test_a_kill_ends_a_wait_and_a_stranger_is_not_let_in(open_door):
    endpoint = open_door()
    with socket.create_connection((endpoint.host, endpoint.port)) as stranger:
        stranger.sendall(bytes(len(endpoint.secret)))
        assert stranger.recv(1) == b""
    with remote(endpoint) as worker, ThreadPoolExecutor() as threads:
        waiting = threads.submit(worker.receive)
        worker.send("an order")
        assert waiting.result() == "an order"
        waiting = threads.submit(worker.receive)
        worker.kill()
        assert isinstance(waiting.exception(), ChildDiedError)


@pytest.mark.parametrize(("how", "said"), [(signal.SIGKILL, "runs out of memory"), (signal.SIGSTOP, "hung")])
def test_the_node_says_how_its_worker_ended(open_door, monkeypatch, how, said):
    monkeypatch.setattr(relay, "_HEARTBEAT_SECONDS", 0.05)
    with remote(open_door(patience=1)) as worker:
        os.kill(worker.pid, how)
        with pytest.raises(ChildDiedError, match=said):
            worker.receive()


def test_an_actor_that_falls_silent_is_given_up(open_door, monkeypatch):
    monkeypatch.setattr(relay._Relay, "_pass_event", lambda *_: None)
    monkeypatch.setattr("app.cluster.remote._SECONDS_OF_GRACE", 0)
    with (
        remote(open_door(patience=0.2)) as worker,
        pytest.raises(ChildDiedError, match="lost with the node `far`"),
    ):
        worker.receive()


def test_a_node_that_cannot_keep_the_dataset_says_so(open_door, assignment, tmp_path):
    (tmp_path / "node").write_text("in the way")
    with remote(open_door()) as worker:
        worker.send(assignment)
        with pytest.raises(ChildDiedError, match=r"could not keep the dataset in .*Not a directory"):
            worker.receive()


def test_a_dataset_that_the_server_has_lost_is_refused(open_door, assignment):
    (assignment.dataset / "columns.bin").unlink()
    with remote(open_door()) as worker, pytest.raises(Refusal, match="Upload it again"):
        worker.send(assignment)
