"""Import a large CSV over HTTP and train on it for an epoch: `python -m benchmarks.large_table`.

Memory is read from /proc, so this runs on Linux alone. It needs about five times the file's size on the disk.
"""

import json
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import typer

from benchmarks.serving import served

MAX_BYTES = 10**9
MAX_RATIO = 12.5
"""Ten times the time for ten times the rows, and a quarter more for noise."""

_MODEL = Path(__file__).with_name("models") / "table.json"
_HEADER = "day,region,product,hour,units,price,weight,distance,rating,discount,score,revenue\n"
_REGIONS = np.array(["north", "south", "east", "west", '"Zürich, city"'])
_ROWS_AT_ONCE = 20_000
_UNMAPPED = re.compile(r"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+) kB", re.MULTILINE)

Json = dict[str, Any]


class Stage(NamedTuple):
    reply: Json
    seconds: float
    peak_bytes: int


def write_table(path: Path, size: int) -> int:
    """A date, two categories, whole numbers, and decimals with missing values. Gives the number of rows."""
    random, count, rows = np.random.default_rng(0), _ROWS_AT_ONCE, 0
    with path.open("w", encoding="utf-8") as file:
        file.write(_HEADER)
        while file.tell() < size:
            units, price = random.integers(1, 200, count), random.uniform(1, 50, count).round(2)
            columns = [
                (np.datetime64("2015-01-01") + random.integers(3650, size=count)).astype(str),
                random.choice(_REGIONS, count),
                np.char.add("item ", random.integers(20, size=count).astype(str)),
                random.integers(24, size=count),
                units,
                price,
                *random.normal(100, 20, (4, count)).round(5),
                np.where(random.random(count) < 0.05, np.nan, random.random(count).round(6)),
                (units * price + random.normal(0, 100, count)).round(2),
            ]
            cells = (map(str, column.tolist()) for column in columns)
            file.write("\n".join(map(",".join, zip(*cells, strict=True))).replace("nan", "") + "\n")
            rows += count
    return rows


def unmapped_bytes(pid: int) -> int:
    """Of a process and all below it. A page that two of them share counts twice."""
    with suppress(FileNotFoundError, ProcessLookupError):
        own = sum(map(int, _UNMAPPED.findall(Path(f"/proc/{pid}/status").read_text()))) << 10
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return own + sum(unmapped_bytes(int(child)) for each in lists for child in each.read_text().split())
    return 0  # It has just ended.


def measured(pid: int, work: Callable[[], Json]) -> Stage:
    start, peak = time.perf_counter(), 0
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not working.done():
            peak = max(peak, unmapped_bytes(pid))
            time.sleep(0.02)
    return Stage(working.result(), time.perf_counter() - start, peak)


def checked(response: httpx.Response) -> Json:
    if response.is_error:
        raise SystemExit(f"{response.url}: {response.text}")
    return dict(response.json())


def awaited(client: httpx.Client, route: str, status: str) -> Json:
    while (found := checked(client.get(route)))["status"] != status:
        if found["status"] == "failed":
            raise SystemExit(f"{route}: {found['error']}")
        time.sleep(0.25)
    return found


def import_table(client: httpx.Client, path: Path) -> Json:
    with path.open("rb") as file:
        dataset = checked(client.post("datasets", files={"file": file}, data={"wait": "0"}))
    return awaited(client, f"datasets/{dataset['id']}", "ready")


def train(client: httpx.Client, dataset_id: int, batch_size: int) -> Json:
    """Gives the epoch's metrics. The profile is fetched first, as the page does."""
    checked(client.get(f"datasets/{dataset_id}/profile", params={"target": "revenue"}))
    model = checked(client.post("models", json={"name": "table", "graph": json.loads(_MODEL.read_text())}))
    data = {"dataset_id": dataset_id, "target": "revenue"}
    spec = {"model_id": model["id"], "data": data, "epochs": 1, "batch_size": batch_size, "device": "cpu"}
    route = f"jobs/{checked(client.post('jobs', json=spec))['id']}"
    awaited(client, route, "succeeded")
    return dict(checked(client.get(f"{route}/metrics"))["epochs"][0])


def run(megabytes: int, batch_size: int) -> tuple[Stage, Stage]:
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "sales.csv")
        rows = write_table(path, megabytes * 10**6)
        with served() as (server, api):
            assert server.process is not None
            pid, client = server.process.pid, api.http
            client.timeout = httpx.Timeout(600)
            imported = measured(pid, partial(import_table, client, path))
            if imported.reply["rows"] != rows:
                raise SystemExit(f"Of {rows:,} rows, {imported.reply['rows']:,} were imported.")
            trained = measured(pid, partial(train, client, imported.reply["id"], batch_size))
    print(f"{megabytes:,} MB, {rows:,} rows, validation R² {trained.reply['val_r2']:.3f}")
    for what, stage in (("import", imported), ("epoch", trained)):
        print(f"  {what:<8}{stage.seconds:7.1f} s{stage.peak_bytes / 1e6:7.0f} MB at most", flush=True)
    return imported, trained


def main(megabytes: int = 1000, batch_size: int = 256) -> None:
    small, large = run(megabytes // 10, batch_size), run(megabytes, batch_size)
    ratio = sum(stage.seconds for stage in large) / sum(stage.seconds for stage in small)
    peak = max(stage.peak_bytes for stage in (*small, *large))
    print(f"Ten times the rows took {ratio:.1f} times as long (limit {MAX_RATIO}).")
    print(f"Besides mapped files, memory peaked at {peak / 1e6:,.0f} MB (limit {MAX_BYTES / 1e6:,.0f}).")
    raise typer.Exit(ratio > MAX_RATIO or peak >= MAX_BYTES)


if __name__ == "__main__":
    typer.run(main)
