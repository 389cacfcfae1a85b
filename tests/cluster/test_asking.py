"""What is asked of Ray, and in what order. The driver is a stand-in here, which reports what a test says."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from app.cluster import executor
from app.cluster.devices import ClusterDevices
from app.cluster.messages import ClusterState, Demand, Endpoint, RayNode, Reservation
from app.cluster.resources import Requirements, capacity, demand_for
from app.errors import Refusal
from app.store.attempts import DeviceRequest

GB = 1 << 30
REQUIREMENTS = Requirements("fp32", 2 * GB, GB)
ON_CPU = DeviceRequest("cpu", 1)


def node(name, cores, gpus=0, memory=16, precisions=("fp32", "tf32", "bf16")):
    processor = {"name": "cpu", "backend": "cpu", "description": "processor", "precisions": ["fp32"]}
    gpu = {"backend": "cuda", "description": f"card of {name}", "precisions": precisions}
    devices = [processor, *({"name": f"cuda:{number}", **gpu} for number in range(gpus))]
    return RayNode(name, name, "127.0.0.1", cores, gpus, memory * GB, devices)


SMALL, LARGE, TINY = node("small", 8), node("large", 32, memory=64), node("tiny", 1, memory=1)
NEW, OLD = node("new", 10, 2), node("old", 4, 1, precisions=("fp32",))
UNFIT = RayNode("unfit", "unfit", "127.0.0.1", 2, 0, 16 * GB, problem="It has Layersmith 0.0.1.")


@pytest.mark.parametrize(
    ("device", "replicas", "nodes", "workers", "expected"),
    [
        ("auto", 1, [SMALL, LARGE, UNFIT], 1, Demand(1, 8, 0, 2 * GB, ("large", "small"))),
        ("cpu", 1, [SMALL], 4, Demand(1, 2, 0, 2 * GB, ("small",))),
        ("cpu", 1, [SMALL, TINY], 1, Demand(1, 8, 0, 2 * GB, ("small",))),
        ("cpu", 3, [SMALL], 1, Demand(3, 2, 0, 2 * GB, ("small",))),
        ("cpu", 1, [NEW], 1, Demand(1, 8, 0, 2 * GB, ("new",))),
        ("auto", 3, [SMALL, NEW, OLD], 1, Demand(3, 1, 1, GB, ("new", "old"))),
        (
            "cuda",
            3,
            [NEW],
            1,
            "Waiting for room for 3 replicas, each with a GPU and 1 GB of memory. The nodes hold 2.",
        ),
        ("cuda", 1, [SMALL], 1, "Waiting for a node with a GPU and 1 GB of memory. None has a GPU."),
        ("cpu", 1, [TINY], 1, "Waiting for a node with a core and 2 GB of memory. The largest has 1 GB."),
        ("auto", 1, [SMALL, replace(NEW, devices=[])], 1, "Waiting for the nodes to be checked."),
        ("cpu", 1, [UNFIT], 1, "No node can take jobs. `unfit`: It has Layersmith 0.0.1."),
    ],
)
def test_what_a_job_asks_for(device, replicas, nodes, workers, expected):
    assert demand_for(device, replicas, REQUIREMENTS, nodes, workers) == expected


def test_a_job_keeps_to_the_gpus_that_have_its_precision():
    assert demand_for("cuda", 1, Requirements("bf16", GB, GB), [NEW, OLD], 1).node_ids == ("new",)


def test_capacity():
    assert [capacity(nodes, 2) for nodes in ([], [SMALL, LARGE], [SMALL, NEW, OLD])] == [1, 10, 3]


def test_devices_are_the_clusters_and_none_is_refused_before_they_are_known():
    devices = ClusterDevices()
    assert devices.backend_for("cuda") == "cuda"
    devices.check_precision("auto", "bf16")
    with pytest.raises(Refusal, match="Ray picks the GPU"):
        devices.backend_for("cuda:1")
    devices.update(ClusterState((SMALL, OLD)))
    with pytest.raises(Refusal, match="on any node"):
        devices.check_precision("auto", "bf16")
    devices.update(ClusterState((SMALL, NEW)))
    devices.update(ClusterState((SMALL,)))
    assert [(each["name"], each["description"], each["precisions"]) for each in devices.offered()] == [
        ("cpu", "processor", ["fp32"]),
        ("cuda", "card of new, card of old", ["fp32", "tf32", "bf16"]),
    ]
    assert devices.backend_for("auto") == "cuda"


@pytest.fixture
def queue(monkeypatch):
    link = SimpleNamespace(state=ClusterState((SMALL, NEW)), now=0)
    link.request = lambda demands: setattr(link, "demands", demands)
    monkeypatch.setattr(executor, "ClusterLink", lambda *_: link)
    monkeypatch.setattr(executor, "requirements_of", lambda *_: REQUIREMENTS)
    monkeypatch.setattr(executor, "time", SimpleNamespace(monotonic=lambda: link.now))
    asker = executor.RayExecutor("127.0.0.1:1", 1, None, None, None)

    def after(seconds, requests, granted=None):
        """The tickets that are wanted, each with the GPUs that it asks for."""
        link.now, link.state = link.now + seconds, ClusterState(link.state.nodes, granted or {})
        assert asker.assign(lambda: requests, {}) == {}
        return {request_id: demand.gpus for request_id, demand in link.demands.items()}

    return SimpleNamespace(after=after, waits_for=asker.waits_for)


def test_like_jobs_ask_in_their_order_and_another_kind_passes_after_a_while(queue):
    requests = {
        1: DeviceRequest("cuda", 9),
        **dict.fromkeys(range(2, 100), ON_CPU),
        100: DeviceRequest("cuda", 1),
    }
    assert queue.after(0, requests) == queue.after(1, requests) == {0: 0}
    assert queue.after(2, requests) == {0: 0, 1: 1}
    assert queue.after(0, requests, {0: Reservation(), 1: Reservation()}) == {0: 0, 1: 1, 2: 0}
    assert [queue.waits_for(job_id) for job_id in (2, 3)] == [
        None,
        "Waiting for 8 cores and 2 GB of memory to be free.",
    ]
    assert queue.after(0, {}) == {}


def test_replicas_that_wait_say_what_each_needs(queue):
    queue.after(0, {1: DeviceRequest("cpu", 2)})
    assert queue.waits_for(1) == ("Waiting for 8 cores and 2 GB of memory to be free for each of 2 replicas.")


def test_a_worker_that_cannot_start_or_be_reached_is_reported_and_tried_again(queue, monkeypatch):
    def refuse(*_):
        raise ConnectionRefusedError(111, "Connection refused")

    monkeypatch.setattr(executor, "RemoteWorker", refuse)
    requests, endpoint = {1: ON_CPU}, Endpoint("small", "127.0.0.1", 5, b"", 0)
    assert queue.after(0, requests) == {0: 0}
    assert queue.after(0, requests, {0: Reservation(failure="no memory")}) == queue.after(5, requests) == {}
    assert queue.waits_for(1) == "A worker could not start: no memory."
    assert queue.after(6, requests) == {1: 0}
    assert queue.after(0, requests, {1: Reservation((endpoint,))}) == {}
    assert "cannot reach its worker on `small`, at 127.0.0.1:5: Connection refused" in queue.waits_for(1)
