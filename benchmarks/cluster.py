"""What jobs on a cluster cost the one server.

    python -m tests.cluster.namespace python -m benchmarks.cluster

It starts a head and a second node of one core each, where the only network is loopback.
"""

import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from tests.cluster.nodes import ADDRESS, HEAD, Cluster
from tests.support.client import Client, until
from tests.support.data import blobs, chain, layer, npz
from tests.support.jobs import ENDLESS
from tests.support.server import Server

SECONDS = 20
DATASET_MB = 400
WIDE = 300_000
WIDE_MB = 3 * 4 * 10 * WIDE / 1e6  # Ten weights a unit, each with Adam's two means.
STARTS = 5
ETHERNET_MB = 115
# The MB of a snapshot with Adam's state, and the seconds between two.
JOBS = {
    "A small table model": (0.1, 0.2),
    "resnet20": (3.3, 60),
    "resnet18": (134, 60),
    "resnet18, with short epochs": (134, 10),
}

Json = dict[str, Any]


def dense(width: int) -> Json:
    hidden = layer("fc", "Linear", out_features=width), layer("act", "Tanh")
    graph: Json = chain(layer("x", "Input"), *hidden, layer("head", "Linear", out_features="$outputs"))
    return graph


class Meter:
    """The server is not asked anything while it is measured, since a request costs more than an event."""

    def __init__(self, server: Server, api: Client) -> None:
        assert server.process is not None
        self._server, self.api, self._process = server, api, psutil.Process(server.process.pid)

    def spent(self) -> float:
        return sum(self._process.cpu_times()[:2])

    def share(self) -> float:
        """Of a core."""
        before = self.spent()
        time.sleep(SECONDS)
        return (self.spent() - before) / SECONDS

    def started(self, job: Json) -> None:
        until(lambda: f"Job {job['id']}: Training on" in self._server.log, "the job to start")

    def steady(self, width: int, rows: int) -> tuple[float, float]:
        """The server's share of a core while one job trains, and that job's epochs a second."""
        model, dataset = self.api.model(dense(width)), self.api.dataset(npz(**blobs(rows)))
        job = self.api.submit(model, dataset, "y", {"validation": 0}, epochs=ENDLESS, batch_size=4)
        first = self.api.wait(job, lambda now: now["step"] > 100 or now["epoch"] > 2)["epoch"]
        share = self.share()
        last = self.api.get(f"/jobs/{job['id']}")["epoch"]
        self.api.post(f"/jobs/{job['id']}/cancel")
        return share, (last - first) / SECONDS

    def starts(self, dataset: Json, count: int, epochs: int) -> list[tuple[Json, float, float]]:
        """Each job, with the seconds until it trains, and the server's processor seconds meanwhile."""
        model, found = self.api.model(dense(4)), []
        for _ in range(count):
            job = self.api.submit(model, dataset, "y", {"normalize": False}, epochs=epochs)
            before = self.spent()
            self.started(job)
            spent = self.spent() - before
            lines = self.api.get(f"/jobs/{job['id']}/log")["items"]
            queued, training = (
                next(
                    datetime.fromisoformat(line["time"])
                    for line in lines
                    if line["message"].startswith(start)
                )
                for start in ("Queued", "Training on")
            )
            found.append((job, (training - queued).total_seconds(), spent))
            if epochs == ENDLESS:  # It keeps its node, and costs nothing more.
                psutil.Process(self.api.get(f"/jobs/{job['id']}")["worker_pid"]).suspend()
            else:
                self.api.finish(job)
        return found


def measure(meter: Meter) -> None:
    def row(what: str, figure: str) -> None:
        print(f"| {what} | {figure} |", flush=True)

    api = meter.api
    print("| Cost to the server | Figure |\n|---|---|")
    row("Idle", f"{(idle := meter.share()):.1%} of a core")
    share, epochs = meter.steady(20_000, 1_000_000)
    assert not epochs, "an epoch ended, so this is not the cost of events alone"
    row("A job's events within an epoch", f"{(events := share - idle):.2%} of a core")
    share, saves = meter.steady(4, 4)
    small = (share - idle) / saves
    row("An epoch's events, and a snapshot of 1 kB", f"{1e3 * small:.1f} ms; {saves:.0f} stored a second")
    share, epochs = meter.steady(WIDE, 4)
    each = ((share - idle) / epochs - small) / WIDE_MB
    row(
        f"A snapshot of {WIDE_MB:.0f} MB",
        f"{1e3 * each:.1f} ms a MB; {epochs * WIDE_MB:.0f} MB stored a second",
    )
    starts = meter.starts(api.dataset(npz(**blobs(30))), STARTS, epochs=1)
    seconds, base = (statistics.median(each) for each in list(zip(*starts, strict=True))[1:])
    row("Starting a job", f"{1e3 * base:.0f} ms; it trains after {seconds:.1f} s")
    values = np.random.default_rng(0).random((DATASET_MB * 250, 1000), np.float32)
    large = api.dataset(npz(x=values, y=np.arange(len(values)) % 3))
    # The first job keeps its node, so the second goes to the other.
    places = ("hashed and sent to its first node", "sent to each further node")
    for (job, _, spent), place in zip(meter.starts(large, 2, ENDLESS), places, strict=True):
        row(f"A dataset, {place}", f"{(spent - base) * 1e3 / DATASET_MB:.1f} s a GB")
        api.post(f"/jobs/{job['id']}/cancel")
    print("\n| Jobs | `M` | `T` | Half a core serves | The writer serves | Gigabit Ethernet serves |")
    print("|---" * 6 + "|")
    for name, (size, every) in JOBS.items():
        by_core = 0.5 / (events + (small + each * size) / every)
        by_writer = every / (1 / saves + size / (epochs * WIDE_MB))
        limits = (f"{int(jobs):,}" for jobs in (by_core, by_writer, ETHERNET_MB * every / size))
        row(name, " | ".join([f"{size:g}", f"{every:g}", *limits]))


def main() -> None:
    with Cluster() as cluster, tempfile.TemporaryDirectory() as folder:
        cluster.start(HEAD)
        cluster.start("second")
        server = Server(Path(folder, "data"), env=cluster.variables, options=("--ray", ADDRESS))
        with server, Client(server.url) as api:
            until(lambda: server.log.count("takes jobs") == 2, "both nodes")
            measure(Meter(server, api))


if __name__ == "__main__":
    main()
