"""Our side: a job on a real server, timed by the clock from one stored epoch to another."""

import math
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks.cpu.cases import Case
from benchmarks.cpu.memory import peak_bytes
from benchmarks.serving import served
from tests.support.client import Client, job_body
from tests.support.data import npz
from tests.support.jobs import ENDLESS


@dataclass(frozen=True)
class Site:
    api: Client
    scratch: Path

    def empty_cache(self) -> None:
        shutil.rmtree(self.scratch / "kernels", ignore_errors=True)

    def request_for(self, case: Case) -> dict[str, Any]:
        """Uploads the model and its data. PyTorch is given no validation rows, so neither is the job."""
        network = case.network()
        inputs, targets = case.data(network, case.steps_per_epoch * case.batch_size)
        model, dataset = self.api.model(case.graph), self.api.dataset(npz(y=targets, **inputs))
        data = {"inputs": {name: name for name in inputs}, "task": case.task, "validation": 0}
        return dict(job_body(model, dataset, "y", data, batch_size=case.batch_size, epochs=ENDLESS))


@contextmanager
def site(env: Mapping[str, str], workers: int = 1) -> Iterator[Site]:
    with (
        tempfile.TemporaryDirectory() as name,
        served(workers, {**env, "LAYERSMITH_CACHE_DIR": str(Path(name, "kernels"))}) as (_, api),
    ):
        yield Site(api, Path(name))


class Job:
    """It never ends. It takes turns with others by having its worker stopped, and its clock stops too."""

    def __init__(self, api: Client, request: dict[str, Any]) -> None:
        start, self._api = time.perf_counter(), api
        self._path = f"/jobs/{api.create('/jobs', request)['id']}"
        while not (job := self._running())["step"]:
            time.sleep(0.04)
        self.first_step_seconds = time.perf_counter() - start
        self._pid, self._steps_per_epoch = job["worker_pid"], job["steps_per_epoch"]
        self._stops: list[tuple[float, float]] = []
        self._lines_read = 0
        self._epoch_ends: list[float] = []

    def train_for(self, seconds: float) -> float:
        """At least so long, and to an epoch's end. Gives the seconds a step has taken since the last call."""
        start, before = time.perf_counter(), len(self._epoch_ends)
        time.sleep(seconds)
        while self._read_log() == before:
            self._running()
            time.sleep(max(0.15, (time.perf_counter() - start) / 20))  # Asking takes a core from the job.
        if not before:
            return math.nan  # The first epoch has no start, as it includes compiling.
        first, *ends = self._epoch_ends[before - 1 :]
        stopped = sum(max(0, min(until, ends[-1]) - max(since, first)) for since, until in self._stops)
        return float((ends[-1] - first - stopped) / (len(ends) * self._steps_per_epoch))

    @contextmanager
    def stopped(self) -> Iterator[None]:
        os.kill(self._pid, signal.SIGSTOP)
        since = time.time()
        try:
            yield
        finally:
            self._stops.append((since, time.time()))
            os.kill(self._pid, signal.SIGCONT)

    def peak_bytes(self) -> int:
        return peak_bytes(self._pid)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the weights in its last checkpoint."""
        path = f"/checkpoints/{self._api.get(self._path)['last_checkpoint_id']}/parameters"
        return {each["name"]: tuple(each["shape"]) for each in self._api.get(path)["items"]}

    def cancel(self) -> None:
        self._api.post(f"{self._path}/cancel")

    def close(self) -> None:
        self.cancel()
        self._api.delete(self._path)

    def _running(self) -> Any:
        if (job := self._api.get(self._path))["status"] not in ("queued", "running"):
            raise SystemExit(f"The job is {job['status']}: {job['error']}")
        return job

    def _read_log(self) -> int:
        """An epoch's line is written with its checkpoint. Gives how many there are."""
        lines = self._api.get(f"{self._path}/log", offset=self._lines_read, limit=1000)["items"]
        self._lines_read += len(lines)
        ends = (line["time"] for line in lines if line["message"].startswith("Epoch "))
        self._epoch_ends += (datetime.fromisoformat(end).timestamp() for end in ends)
        return len(self._epoch_ends)
