"""Preview and profile a table of 20,000 columns over HTTP: `python -m benchmarks.wide_table`.

Memory is read from /proc, so this runs on Linux alone.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import httpx
import numpy as np
import typer

from benchmarks.large_table import Json, checked, import_table, measured
from benchmarks.serving import served

MAX_SECONDS = 2


def write_table(path: Path, rows: int, columns: int) -> None:
    """Measurements, skewed amounts, and counts that are mostly 0, in turn."""
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, columns))
    values[:, 1::3] = np.exp(values[:, 1::3])
    values[:, 2::3] = random.poisson(0.5, values[:, 2::3].shape)
    header = ",".join(f"gene_{index}" for index in range(columns))
    np.savetxt(path, values.round(3), "%g", ",", header=header, comments="")


def timed(what: str, pid: int, request: Callable[[], httpx.Response]) -> float:
    def ask() -> Json:
        checked(response := request())
        return {"bytes": len(response.content)}

    reply, seconds, peak = measured(pid, ask)
    print(f"{what:<24}{seconds:6.2f} s{peak / 1e6:6.0f} MB at most, a reply of {reply['bytes'] / 1e6:.2f} MB")
    return seconds


def main(rows: int = 200, columns: int = 20_000) -> None:
    with tempfile.TemporaryDirectory() as name, served() as (server, api):
        assert server.process is not None
        path, pid, client = Path(name, "genes.csv"), server.process.pid, api.http
        client.timeout = httpx.Timeout(600)
        write_table(path, rows, columns)
        files, target = {"file": (path.name, path.read_bytes())}, {"target": "gene_0"}
        route = f"datasets/{import_table(client, path)['id']}/profile"
        last = {"column_offset": columns - 36}
        slowest = max(
            timed("preview", pid, lambda: client.post("datasets/preview", files=files)),
            timed("profile, with a target", pid, lambda: client.get(route, params=target)),
            timed("its last 36 columns", pid, lambda: client.get(route, params=target | last)),
        )
    print(f"The slowest took {slowest / MAX_SECONDS:.2f} times the limit of {MAX_SECONDS} s.")
    raise typer.Exit(slowest > MAX_SECONDS)


if __name__ == "__main__":
    typer.run(main)
