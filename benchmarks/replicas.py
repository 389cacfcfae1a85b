"""Two one-core replicas against one, and the ways to add up gradients: `python -m benchmarks.replicas`.

It needs Linux, to keep a server to some cores.
"""

import os
import socket
import statistics
import timeit
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from multiprocessing import get_context

import numpy as np

from benchmarks.serving import served
from benchmarks.workloads import document
from engine.backends.mesh import Address, Mesh, listen, new_secret
from tests.support.data import npz

BATCH_SIZE, STEPS, EPOCHS, ROUNDS = 128, 20, 4, 3
GRADIENT_MEGABYTES = (1, 45)  # about those of ResNet-20 and ResNet-18
SETUPS = {
    "One worker on one core": (1, 1),
    "Two replicas, a core each": (2, 2),
    "One worker on two cores": (1, 2),
}


@contextmanager
def _kept_to(cores: int) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def step_seconds(replicas: int, cores: int) -> float:
    """By a real job's own clock, in its quickest epoch."""
    random, rows = np.random.default_rng(0), BATCH_SIZE * STEPS
    file = npz(x=random.standard_normal((rows, 3, 32, 32), np.float32), y=np.arange(rows) % 10)
    with _kept_to(cores), served() as (_, api):
        model, dataset = api.model(document("resnet20")), api.dataset(file)
        settings = {"epochs": EPOCHS, "batch_size": BATCH_SIZE, "replicas": replicas}
        job = api.train(model, dataset, "y", {"validation": 0}, **settings)
        return float(min(each["seconds"] for each in api.get(f"/jobs/{job['id']}/metrics")["epochs"])) / STEPS


def _time_sums(
    rank: int, addresses: Sequence[Address], listener: socket.socket, secret: bytes, shares: bool, count: int
) -> float:
    values = np.zeros(count, np.float32)
    with closing(Mesh(rank, addresses, listener, secret, shares_memory=shares)) as mesh:
        return statistics.median(timeit.repeat(lambda: mesh.all_reduce(values), number=1, repeat=50))


def sum_seconds(megabytes: int, *, shares_memory: bool) -> float:
    listeners, secret = [listen("127.0.0.1") for _ in range(2)], new_secret()
    addresses = [listener.getsockname() for listener in listeners]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        times = [
            pool.submit(_time_sums, rank, addresses, listener, secret, shares_memory, megabytes * 250_000)
            for rank, listener in enumerate(listeners)
        ]
        return max(each.result() for each in times)


def main() -> None:
    print("| Gradients | Shared memory, ms | Socket on loopback, ms |\n|---|---|---|")
    for megabytes in GRADIENT_MEGABYTES:
        memory, sockets = (1e3 * sum_seconds(megabytes, shares_memory=shares) for shares in (True, False))
        print(f"| {megabytes} MB | {memory:.2g} | {sockets:.2g} |", flush=True)
    rounds = [[step_seconds(*setup) for setup in SETUPS.values()] for _ in range(ROUNDS)]
    best = [min(each) for each in zip(*rounds, strict=True)]
    print("\n| ResNet-20 | Step, ms | Speed |\n|---|---|---|")
    for title, seconds in zip(SETUPS, best, strict=True):
        print(f"| {title} | {1e3 * seconds:.0f} | {best[0] / seconds:.2f}× |")


if __name__ == "__main__":
    main()
