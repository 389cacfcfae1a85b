"""Workers and servers killed at seeded random moments. With `-rP`, it prints where the kills fell."""

import os
import random
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest
import safetensors.numpy

from tests.support.client import job_body, until
from tests.support.data import assert_identical, blobs, chain, layer, noisy_model, npz
from tests.support.jobs import PLATEAU
from tests.support.processes import children_of, is_running

UNUSED_CHUNKS = "SELECT count(*) FROM chunks WHERE hash NOT IN (SELECT hash FROM tensor_chunks)"
# The most seconds from the moment to the kill.
MOMENTS = {"starting": 0.5, "training": 0.15, "saving": 0.002}


@pytest.fixture
def variables():
    return {"LAYERSMITH_SAVE_SECONDS": "0.01"}


def images(api):
    """Long epochs, with all the state that a job can have. It stops early."""
    values = np.random.default_rng(0)
    x, y = values.normal(size=(2001, 1, 16, 16)).astype(np.float32), values.integers(3, size=2001)
    model = chain(
        layer("x", "Input"),
        layer("conv", "Conv2d", out_channels=4, kernel_size=3),
        layer("fixed", "BatchNorm2d"),
        layer("flat", "Flatten"),
        *noisy_model(64)["layers"][1:],
    )
    settings = {
        "epochs": 100,
        "batch_size": 4,
        "optimizer": {"type": "AdamW", "weight_decay": 0.1},
        "schedule": PLATEAU,
        "early_stopping": {"patience": 3, "min_delta": 100.0},
        "augmentation": {"flip": "both", "shift": 0.2},
        "freeze": ["conv", "fixed"],
    }
    return job_body(api.model(model), api.dataset(npz(x=x, y=y)), "y", **settings)


def points(api):
    """Epochs so short, and weights so many, that most of its time goes on saving."""
    settings = {
        "epochs": 4,
        "batch_size": 45,
        "optimizer": {"type": "SGD", "lr": 0.01, "momentum": 0.9},
        "schedule": {"type": "OneCycleLR"},
        "clipping": {"max_norm": 1.0},
    }
    dataset = api.dataset(npz(**blobs(150, features=400)))
    return job_body(api.model(noisy_model(2048)), dataset, "y", {"validation": 0}, **settings)


class Ordeal:
    """Submits one job again and again, and compares each that ends with the first, which was left alone."""

    def __init__(self, server, api, body):
        self.server, self.api, self.body = server, api, body
        self.tally = Counter()
        self.twin = self.outcome(api.finish(api.create("/jobs", body)))
        self.job, self.killed = api.create("/jobs", body), {None}

    def outcome(self, job):
        facts = {key: job[key] for key in ("epoch", "step", "stopped_early")} | {
            "metrics": self.api.metrics(job),
            "losses": self.api.get(f"/jobs/{job['id']}/steps", points=1_000_000),
            "best": job["best_metrics"]["epoch"],
        }
        return facts, [self.api.weights(job[f"{key}_checkpoint_id"]) for key in ("last", "best")]

    def compare(self):
        job = self.api.finish(self.job)
        facts, weights = self.outcome(job)
        assert facts == self.twin[0]
        for ours, theirs in zip(weights, self.twin[1], strict=True):
            assert_identical(ours, theirs)
        self.tally["jobs compared"] += 1
        for line in self.api.get(f"/jobs/{job['id']}/log", limit=1000)["items"]:
            if line["message"].startswith("Training on"):
                step = int(line["message"].split()[5].replace(",", ""))
                self.tally["workers that went on within an epoch"] += step % job["steps_per_epoch"] > 0
        self.api.delete(f"/jobs/{job['id']}")

    def database(self):
        path = self.server.data_dir / "layersmith.db"
        return closing(sqlite3.connect(path, timeout=0, isolation_level=None))

    def reach(self, moment):
        """Gives the worker's pid, or nothing if the job ended first."""
        query = "SELECT status = 'succeeded', worker_pid, step FROM jobs WHERE id = ?"
        first_step, deadline = None, time.monotonic() + 180
        with self.database() as database:
            while True:
                assert time.monotonic() < deadline, self.api.get(f"/jobs/{self.job['id']}")
                with suppress(sqlite3.OperationalError):  # It is locked while its log is truncated.
                    has_ended, worker, step = database.execute(query, [self.job["id"]]).fetchone()
                    if has_ended:
                        return None
                    if worker not in self.killed:
                        first_step = step if first_step is None else first_step
                        if moment == "starting" or (
                            step > first_step and (moment == "training" or is_saving(database))
                        ):
                            return worker
                time.sleep(0.002)

    def kill(self, victim, moment, delay):
        while not self.try_to_kill(victim, moment, delay):
            self.compare()
            self.job, delay = self.api.create("/jobs", self.body), delay / 2  # It ended first.
        self.check_store()

    def try_to_kill(self, victim, moment, delay):
        if (worker := self.reach(moment)) is None:
            return False
        time.sleep(delay)
        server = psutil.Process(self.server.process.pid)
        server.suspend()  # To see what it was doing.
        until(lambda: server.status() == psutil.STATUS_STOPPED, "the server to stop")
        try:
            if (place := self.place(worker)) is None:
                return False
            children = children_of(server.pid)
            os.kill(worker if victim == "worker" else server.pid, signal.SIGKILL)
        finally:
            with suppress(psutil.NoSuchProcess):  # If it was the victim, it may be gone already.
                server.resume()
        self.killed.add(worker)
        self.tally[f"{victim} killed {place}"] += 1
        if victim == "server":
            self.server.kill()
            until(lambda: not any(map(is_running, children)), "the children to end with their server")
            self.server.start()
        return True

    def place(self, worker):
        """Where the job stands, or nothing if it has ended."""
        started = "SELECT count(*) FROM log WHERE message LIKE ?"
        with self.database() as database:
            try:
                query = "SELECT worker_pid FROM jobs WHERE id = ?"
                if database.execute(query, [self.job["id"]]).fetchone() != (worker,):
                    return None
                if not database.execute(started, [f"% in process {worker}."]).fetchone()[0]:
                    return "before training"
                return "within a save" if is_saving(database) else "between saves"
            except sqlite3.OperationalError:
                return "within a commit"

    def check_store(self):
        for checkpoint in self.api.get("/checkpoints")["items"]:
            download = self.api.http.get(f"/checkpoints/{checkpoint['id']}/download")
            if download.status_code == 404:  # The job has gone on, and pruned it.
                assert checkpoint not in self.api.get("/checkpoints")["items"]
                continue
            weights = safetensors.numpy.load(download.content)
            assert sum(array.nbytes for array in weights.values()) == checkpoint["size"]
            self.tally["checkpoints loaded"] += 1
        with closing(sqlite3.connect(self.server.data_dir / "layersmith.db", timeout=60)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def is_saving(database):
    """Chunks are stored that belong to no checkpoint yet, or no longer."""
    return database.execute(UNUSED_CHUNKS).fetchone()[0] > 0


def plan(kills, seed):
    """Every victim at every moment in turn, shuffled. Three deaths with no progress would fail the job."""
    chance, kinds = random.Random(seed), [(whom, when) for whom in ("worker", "server") for when in MOMENTS]
    chosen = []
    while len(chosen) < kills:
        more = chance.sample(kinds, len(kinds))
        chosen += more if chosen[-1:] != more[:1] else []
    return [(whom, when, chance.uniform(0, MOMENTS[when])) for whom, when in chosen[:kills]]


@pytest.mark.parametrize(
    ("body", "kills"),
    [
        (images, [("server", "saving", 0), ("worker", "training", 0.02), ("worker", "starting", 0.1)]),
        pytest.param(images, plan(50, seed=1), marks=pytest.mark.full),
        pytest.param(points, plan(50, seed=2), marks=pytest.mark.full),
    ],
    ids=["a few", "50 in long epochs", "50 in large saves"],
)
def test_every_job_ends_as_its_undisturbed_twin(server, api, body, kills):
    ordeal = Ordeal(server, api, body(api))
    for kill in kills:
        ordeal.kill(*kill)
    ordeal.compare()
    print(*(f"{count:4} {what}" for what, count in sorted(ordeal.tally.items())), sep="\n")
    with ordeal.database() as database:
        until(lambda: not is_saving(database), "what the kills left behind to be removed")
