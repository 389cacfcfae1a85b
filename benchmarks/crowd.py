"""Fifty clients beside a long queue, two jobs and a slow download: `python -m benchmarks.crowd`."""

import json
import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from typing import Any

import numpy as np
import psutil
import safetensors.numpy
import typer

from benchmarks.serving import served
from tests.support.client import Client, job_body
from tests.support.data import assert_identical, blobs, linear_model, noisy_model, npz
from tests.support.jobs import ENDLESS, after_another_epoch

SHARES = {"state": 80, "metrics": 8, "list": 8, "save a model": 3, "submit a job": 1}


class Crowd:
    """Each client keeps a connection of its own. It is the plain kind, which takes little processor time."""

    def __init__(self, url: Any, job: dict[str, Any], job_ids: list[int], pause: float) -> None:
        self._address, self._job, self._pause = url.removeprefix("http://"), job, pause
        self.job_ids = job_ids
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.statuses: list[int] = []

    def client(self, seed: int, shares: dict[str, int], end: float) -> None:
        draw = random.Random(seed)
        with closing(HTTPConnection(self._address, timeout=120)) as connection:
            while time.monotonic() < end:
                time.sleep(draw.uniform(0, 2 * self._pause))
                (kind,) = draw.choices(list(shares), list(shares.values()))
                route, body = self._request(kind, draw)
                start, headers = time.perf_counter(), {"Content-Type": "application/json"}
                connection.request("POST" if body else "GET", route, body and json.dumps(body), headers)
                response = connection.getresponse()
                content = response.read()
                self.seconds[kind].append(time.perf_counter() - start)
                self.statuses.append(response.status)
                if kind == "submit a job" and response.status == 201:
                    self.job_ids.append(json.loads(content)["id"])

    def _request(self, kind: str, draw: random.Random) -> tuple[str, Any]:
        return {
            "state": (f"/api/jobs/{draw.choice(self.job_ids)}", None),
            "metrics": (f"/api/jobs/{draw.choice(self.job_ids[:2])}/metrics", None),
            "list": ("/api/jobs?limit=50", None),
            "save a model": ("/api/models", {"name": "draft", "graph": noisy_model()}),
            "submit a job": ("/api/jobs", self._job),
        }[kind]


def download_slowly(api: Client, checkpoint_id: int, seconds: float) -> bytes:
    with api.http.stream("GET", f"/checkpoints/{checkpoint_id}/download") as response:
        size, content, start = int(response.headers["Content-Length"]), bytearray(), time.monotonic()
        for chunk in response.iter_bytes(1 << 18):
            content += chunk
            time.sleep(max(0, start + seconds * len(content) / size - time.monotonic()))
    return bytes(content)


def processor_seconds(server: Any) -> float:
    return float(sum(psutil.Process(server.process.pid).cpu_times()[:2]))


def row(title: str, seconds: list[float]) -> None:
    median, tail = 1e3 * np.percentile(seconds, [50, 99])
    print(f"| {title} | {len(seconds):,} | {median:.1f} | {tail:.1f} |", flush=True)


def main(clients: int = 50, seconds: float = 60, queued: int = 200, pause: float = 0.5) -> None:
    """`pause` is the mean of the seconds between a client's requests. At 0 they saturate the server."""
    print("| Request | Count | p50, ms | p99, ms |\n|---|---|---|---|")
    with served(workers=2) as (server, api), ThreadPoolExecutor(clients + 1) as threads:
        values = np.random.default_rng(0).random((4096, 4096), np.float32)
        weights = {"head.weight": values, "head.bias": values[0]}
        checkpoint = api.checkpoint(api.model(linear_model()), weights)
        model, dataset = api.model(noisy_model(1024)), api.dataset(npz(**blobs(50_000, 256)))
        job = job_body(model, dataset, "y", epochs=1)
        idle = Crowd(server.url, job, [api.finish(api.create("/jobs", job))["id"]] * 2, pause=0.005)
        idle.client(0, {"state": 1}, time.monotonic() + 5)
        row("State, idle", idle.seconds["state"])

        training = [api.create("/jobs", job | {"epochs": ENDLESS}) for _ in range(2)]
        training = [after_another_epoch(api, each) for each in training]
        waiting = [api.create("/jobs", job) for _ in range(queued)]
        crowd = Crowd(server.url, job, [each["id"] for each in training + waiting], pause)
        download = threads.submit(download_slowly, api, checkpoint["id"], seconds)
        end, before = time.monotonic() + seconds, processor_seconds(server)
        list(threads.map(lambda seed: crowd.client(seed, SHARES, end), range(clients)))
        spent = processor_seconds(server) - before
        for kind in SHARES:
            row(kind.capitalize(), crowd.seconds[kind])

        assert_identical(safetensors.numpy.load(download.result()), weights)
        jobs = [api.http.get(f"/jobs/{job_id}").json() for job_id in crowd.job_ids]
        lost = sum(each.get("status") not in ("queued", "running") for each in jobs)
        for each in jobs[:2]:
            assert [epoch["epoch"] for epoch in api.metrics(each)][: each["epoch"]] == [
                *range(1, each["epoch"] + 1)
            ]
    print(f"Replies by status: {dict(Counter(crowd.statuses))}. Jobs lost: {lost} of {len(jobs)}.")
    print(
        f"The server had {spent / seconds:.0%} of a core: {1e3 * spent / len(crowd.statuses):.1f} ms a reply."
    )
    print(f"The two jobs finished {jobs[0]['epoch']} and {jobs[1]['epoch']} epochs.")
    raise typer.Exit(lost > 0 or max(crowd.statuses) >= 400)


if __name__ == "__main__":
    typer.run(main)
