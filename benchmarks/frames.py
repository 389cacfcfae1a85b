"""Predict a DataFrame, beside the same rows as a file over REST: `python -m benchmarks.frames`.

The calls take turns, and each is timed by the clock and by the CPU time of this process and the server's.
"""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import psutil
import typer

import layersmith
from benchmarks.features import made_data
from benchmarks.predicting import predict
from benchmarks.serving import served

MAX_RATIO = 2

_MODEL = Path(__file__).with_name("models") / "table.json"
_TRAINING_ROWS = 5000


def cpu_seconds() -> float:
    """Returns the CPU time of this process and of all below it, ended ones included."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return float(sum(sum(each.cpu_times()[:4]) for each in processes))


def compare(title: str, calls: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Prints and returns each call's median seconds, after a first turn that compiles."""
    clocks, cpu = {name: list[float]() for name in calls}, dict.fromkeys(calls, 0.0)
    for turn in range(repeats + 1):
        for name, call in calls.items():
            used, start = cpu_seconds(), time.perf_counter()
            call()
            if turn:
                clocks[name].append(time.perf_counter() - start)
                cpu[name] += (cpu_seconds() - used) / repeats
    medians = {name: statistics.median(seconds) for name, seconds in clocks.items()}
    for name, seconds in medians.items():
        print(f"{title:<28}{name:<12}{seconds:8.3f} s{cpu[name]:8.3f} s of CPU", flush=True)
    return medians


def main(rows: int = 1_000_000, repeats: int = 3) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        served() as (server, api),
        layersmith.connect(server.url, progress=False) as bench,
    ):
        training = made_data.table(Path(folder, "training.csv"), _TRAINING_ROWS)
        model = bench.fit(training, "bought", model=json.loads(_MODEL.read_text()), epochs=1)
        for count in (1, 100, rows):
            files = {kind: made_data.table(Path(folder, f"new.{kind}"), count) for kind in ("csv", "parquet")}
            frame = duckdb.read_parquet(str(files["parquet"])).df()
            calls: dict[str, Callable[[], object]] = {
                kind: partial(predict, api.http, model.id, path) for kind, path in files.items()
            }
            calls["DataFrame"] = partial(model.predict, frame)
            seconds = compare(f"predicting {count:,} rows", calls, repeats if count == rows else 20)
        ratio = seconds["DataFrame"] / min(seconds["csv"], seconds["parquet"])
        sources = files | {"DataFrame": frame}
        compare(f"importing {rows:,} rows", {x: partial(bench.upload, sources[x]) for x in sources}, 1)
    print(f"The DataFrame takes {ratio:.2f}× the time of the quicker file. The limit is {MAX_RATIO}×.")
    raise typer.Exit(ratio > MAX_RATIO)


if __name__ == "__main__":
    typer.run(main)
