"""The server's memory while a 1 GB checkpoint comes and goes: `python -m benchmarks.large_checkpoint`.

Memory is read from /proc, so this runs on Linux alone. It needs four times the checkpoint's size on the disk.
"""

import math
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks.serving import served
from tests.support.client import Client
from tests.support.data import blobs, chain, layer, npz

MAX_GROWTH = 300e6


def resident_bytes(pid: int, key: str) -> int:
    return int(re.findall(rf"{key}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) << 10


class Meter:
    """Runs each stage while another client reads a list and saves a model, by turns."""

    def __init__(self, api: Client, pid: int) -> None:
        self._api, self._pid = api, pid
        self._at_rest = resident_bytes(pid, "VmRSS")
        self.growth = 0

    def stage(self, title: str, work: Callable[[], Any]) -> Any:
        Path(f"/proc/{self._pid}/clear_refs").write_text("5")  # The kernel's peak starts afresh.
        reads: list[float] = []
        writes: list[float] = []
        start = time.perf_counter()
        with ThreadPoolExecutor(1) as thread:
            working = thread.submit(work)
            while not (reads and working.done()):
                reads.append(_timed(partial(self._api.get, "/jobs")))
                writes.append(_timed(partial(self._api.model, {})))
                time.sleep(0.05)
        growth = resident_bytes(self._pid, "VmHWM") - self._at_rest
        self.growth = max(self.growth, growth)
        others = " | ".join(f"{np.median(each):.0f} / {max(each):.0f}" for each in (reads, writes))
        print(f"| {title} | {time.perf_counter() - start:.1f} | {growth / 1e6:.0f} | {others} |", flush=True)
        return working.result()


def _timed(request: Callable[[], Any]) -> float:
    start = time.perf_counter()
    request()
    return 1e3 * (time.perf_counter() - start)


def download(api: Client, checkpoint_id: int, file_format: str, path: Path) -> None:
    route = f"/checkpoints/{checkpoint_id}/download?format={file_format}"
    with api.http.stream("GET", route) as response, path.open("wb") as file:
        file.writelines(response.raise_for_status().iter_bytes())


def upload(api: Client, path: Path) -> Any:
    with path.open("rb") as file:
        return api.create("/models/import", files={"file": file})["checkpoint"]


def main(megabytes: int = 1000, every_format: bool = False) -> None:
    """Nearly all of the checkpoint is one tensor, which is the hardest case."""
    width = math.isqrt(megabytes * 10**6 // 4)
    wide, head = layer("wide", "Linear", out_features=width), layer("head", "Linear", out_features="$outputs")
    with served() as (server, api):
        assert server.process is not None
        model, dataset = (
            api.model(chain(layer("x", "Input"), wide, head)),
            api.dataset(npz(**blobs(6, width))),
        )
        meter, path = Meter(api, server.process.pid), server.data_dir.with_name("large.safetensors")
        print("| Stage | Seconds | More memory, MB | Other reads, ms: median / slowest | Other writes |")
        print("|---|---|---|---|---|")
        settings = {"epochs": 1, "optimizer": {"type": "SGD", "lr": 1e-6}}  # It has no state to save.
        job = meter.stage(
            "Train and save", lambda: api.train(model, dataset, "y", {"validation": 0}, **settings)
        )
        for each in ("npz", "onnx", "pytorch", "safetensors") if every_format else ("safetensors",):
            meter.stage(f"Download {each}", partial(download, api, job["last_checkpoint_id"], each, path))
        # Or the upload would find all its chunks there.
        meter.stage("Delete", partial(api.delete, f"/jobs/{job['id']}"))
        checkpoint = meter.stage("Upload", partial(upload, api, path))
        meter.stage("Load and predict", partial(api.predict, checkpoint["id"], rows=[{"x": [0] * width}]))
    size, growth = checkpoint["size"] / 1e6, meter.growth / 1e6
    print(f"{size:,.0f} MB took {growth:.0f} MB more memory at most (limit {MAX_GROWTH / 1e6:.0f}).")
    raise typer.Exit(meter.growth > MAX_GROWTH)


if __name__ == "__main__":
    typer.run(main)
