"""Predict a large file and download an evaluation, beside DuckDB: `python -m benchmarks.predicting`.

DuckDB reads the same file on its defaults and writes it as Parquet. Memory is that of the server and all its
processes, besides mapped files. It is read from /proc, so this runs on Linux alone.
"""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import httpx
import typer

from benchmarks.large_table import Json, import_table, measured, write_table
from benchmarks.serving import served
from tests.support.client import Client

MAX_RATIO = 6
MAX_BYTES = 500 * 10**6

_MODEL = Path(__file__).with_name("models") / "table.json"
_TRAINING_BYTES = 10**6
_REPEATS = 3


def duckdb_seconds(path: Path, out: Path) -> float:
    start = time.perf_counter()
    with duckdb.connect() as database:
        database.read_csv(str(path)).write_parquet(str(out))
    return time.perf_counter() - start


def train(api: Client, dataset: Json, target: str, *, ensemble: bool) -> int:
    """Gives a checkpoint of a plain network, or else of the suggested one."""
    if ensemble:
        suggested = api.post("/suggestions", {"dataset_id": dataset["id"], "target": target})
        model = api.model(suggested["graph"])
        job = api.finish(api.create("/jobs", suggested["job"] | {"model_id": model["id"], "epochs": 1}))
    else:
        job = api.train(api.model(json.loads(_MODEL.read_text())), dataset, target, epochs=1)
    return int(job["last_checkpoint_id"])


def download(client: httpx.Client, method: str, route: str, **request: Any) -> Json:
    with client.stream(method, route, **request) as response:
        if response.is_error:
            raise SystemExit(f"{route}: {response.read().decode()}")
        return {"lines": sum(chunk.count(b"\n") for chunk in response.iter_raw())}


def predict(client: httpx.Client, checkpoint: int, path: Path) -> Json:
    with path.open("rb") as file:
        route = f"checkpoints/{checkpoint}/predict"
        return download(client, "POST", route, files={"file": file}, data={"download": "true"})


def report(what: str, pid: int, work: Callable[[], Json], rows: int, peer: float) -> bool:
    """Prints the median of a few runs, and gives whether that is within the limits."""
    runs = [measured(pid, work) for _ in range(_REPEATS)]
    if any(run.reply["lines"] != rows + 1 for run in runs):
        raise SystemExit(f"{what}: of {rows:,} rows, {runs[0].reply['lines'] - 1:,} came back.")
    seconds, peak = statistics.median(run.seconds for run in runs), max(run.peak_bytes for run in runs)
    figures = f"{seconds:6.2f} s{seconds / peer:6.1f}× DuckDB{peak / 1e6:6.0f} MB at most"
    print(f"{what:<28}{figures}; the first run took {runs[0].seconds:.2f} s", flush=True)
    return seconds <= MAX_RATIO * peer and peak < MAX_BYTES


def main(megabytes: int = 91, target: str = "revenue") -> None:
    """Try `--target region` for classes."""
    with tempfile.TemporaryDirectory() as name, served() as (server, api):
        assert server.process is not None
        small, large = Path(name, "training.csv"), Path(name, "sales.csv")
        write_table(small, _TRAINING_BYTES)
        rows, pid, client = write_table(large, megabytes * 10**6), server.process.pid, api.http
        client.timeout = httpx.Timeout(600)
        training = import_table(client, small)
        plain, ensemble = (train(api, training, target, ensemble=flag) for flag in (False, True))
        peer = statistics.median(duckdb_seconds(large, Path(name, "out")) for _ in range(_REPEATS))
        print(f"DuckDB reads and writes {rows:,} rows in {peer:.2f} s.")
        met = report("predicting", pid, partial(predict, client, plain, large), rows, peer)
        evaluation = api.evaluated(api.queue_evaluation(plain, import_table(client, large)))
        route = f"evaluations/{evaluation['id']}/download"
        export = partial(download, client, "GET", route)
        met &= report("an evaluation's CSV", pid, export, evaluation["rows"], peer)
        report("the suggested ensemble", pid, partial(predict, client, ensemble, large), rows, peer)
    print(f"The limits for the first two are {MAX_RATIO}× and {MAX_BYTES / 1e6:.0f} MB.")
    raise typer.Exit(not met)


if __name__ == "__main__":
    typer.run(main)
