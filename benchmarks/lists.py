"""A page of each list, with 1,000 and with 10,000 stored jobs: `python -m benchmarks.lists`.

One real job is copied in the database, each copy with its own checkpoint, evaluation, metrics and log.
Every tenth has a new model and a new dataset too.
"""

import sqlite3
import statistics
import time
from contextlib import ExitStack, closing

import typer

from benchmarks.serving import served
from tests.support.client import Client
from tests.support.data import blobs, noisy_model, npz
from tests.support.server import Server

MAX_RATIO = 1.5
ROUTES = (
    "/jobs?",
    "/jobs?offset={last_page}",
    "/jobs?status=succeeded",
    "/jobs?status=running",
    "/jobs?model_id=1",
    "/jobs?dataset_id=1",
    "/jobs/1/log?",
    "/checkpoints?",
    "/checkpoints?offset={last_page}",
    "/checkpoints?job_id=1",
    "/checkpoints?model_id=1",
    "/checkpoints?named=true",
    "/checkpoints?named=false",
    "/checkpoints?search=kept",
    "/evaluations?",
    "/evaluations?status=succeeded",
    "/evaluations?dataset_id=1",
    "/models?",
    "/models/1/versions?",
    "/datasets?",
    "/backbones?",
)
_PAGE = 50
_TURNS = 15


def copy_rows(database: sqlite3.Connection, table: str, key: str, count: int, **changes: str) -> None:
    """Copy the rows whose `key` is 1 for each `n` from 2 to `count`. `changes` are SQL in terms of `n`."""
    columns = [column for _, column, *_ in database.execute(f"PRAGMA table_info({table})")]
    values = ", ".join(({"id": "NULL", key: "n"} | changes).get(column, column) for column in columns)
    numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
    database.execute(f"{numbers} INSERT INTO {table} SELECT {values} FROM numbers, {table} WHERE {key} = 1")


def stocked(stack: ExitStack, jobs: int) -> Client:
    server, api = stack.enter_context(served())
    stock(server, api, jobs)
    return api


def stock(server: Server, api: Client, jobs: int) -> None:
    """Fills an empty server with so many jobs."""
    dataset = api.dataset(npz(**blobs(100)))
    job = api.train(api.model(noisy_model()), dataset, "y", epochs=1)
    api.evaluated(api.queue_evaluation(job["last_checkpoint_id"], dataset))
    owners = {"model_id": "1 + (n - 1) / 10"}
    with closing(sqlite3.connect(server.data_dir / "layersmith.db")) as database, database:
        for table, key in (("models", "id"), ("model_versions", "model_id"), ("datasets", "id")):
            copy_rows(database, table, key, jobs // 10)
        owners["dataset_id"] = owners["model_id"]
        copy_rows(database, "jobs", "id", jobs, **owners, last_checkpoint_id="n", best_checkpoint_id="n")
        copy_rows(
            database, "checkpoints", "id", jobs, **owners, job_id="n", name="iif(n % 10, NULL, 'kept' || n)"
        )
        copy_rows(database, "evaluations", "id", jobs, **owners, job_id="n", checkpoint_id="n")
        for table in ("metrics", "log"):
            copy_rows(database, table, "job_id", jobs)


def milliseconds(api: Client, route: str, jobs: int) -> float:
    start = time.perf_counter()
    api.http.get(f"{route.format(last_page=jobs - _PAGE)}&limit={_PAGE}").raise_for_status()
    return 1e3 * (time.perf_counter() - start)


def main(few: int = 1000, many: int = 10_000) -> None:
    ratios = []
    with ExitStack() as stack:
        servers = {jobs: stocked(stack, jobs) for jobs in (few, many)}
        print(f"| A page of {_PAGE} | {few:,} jobs, ms | {many:,} jobs, ms | Ratio |\n|---|---|---|---|")
        for route in ROUTES:
            turns = [[milliseconds(api, route, jobs) for jobs, api in servers.items()] for _ in range(_TURNS)]
            small, large = map(statistics.median, zip(*turns, strict=True))
            ratios.append(large / small)
            print(f"| `{route.rstrip('?')}` | {small:.1f} | {large:.1f} | {ratios[-1]:.2f} |", flush=True)
    print(f"The worst ratio is {max(ratios):.2f} (limit {MAX_RATIO}).")
    raise typer.Exit(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    typer.run(main)
