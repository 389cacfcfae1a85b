"""Declares the commands to time, each from the start of its interpreter."""

import json
import subprocess
import sys
from functools import partial

from benchmarks.editor import long_model
from benchmarks.features import made_data
from benchmarks.features.workshop import JOBS, ROWS, WEIGHTS, Group, Work, Workshop
from tests.support.client import Client

FEATURES = Group("terminal")


def command(*arguments: object) -> Work:
    line = [sys.executable, "-m", "app", *map(str, arguments)]
    return partial(subprocess.run, line, check=True, stdout=subprocess.DEVNULL)


@FEATURES.add(name="help")
def show_help(shop: Workshop, _: int) -> Work:
    return command("--help")


@FEATURES.add()
def doctor(shop: Workshop, _: int) -> Work:
    return command("doctor")


@FEATURES.add(10, "layers")
def plan(shop: Workshop, layers: int) -> Work:
    (path := shop.folder / "long.json").write_text(json.dumps(long_model(layers)))
    return command("plan", path)


@FEATURES.add()
def profile(shop: Workshop, _: int) -> Work:
    return command("profile", "table-mlp")


@FEATURES.add(ROWS // 4)
def train(shop: Workshop, rows: int) -> Work:
    data, out = made_data.table(shop.folder / "train.parquet", rows), shop.folder / "trained.safetensors"
    return command("train", "table-mlp", data, "--target", "bought", "--epochs", 1, "--out", out)


@FEATURES.add(JOBS, "jobs")
def serve(shop: Workshop, _: int) -> Work:
    """Returns the work of starting a server and getting its first reply."""
    server = shop.crowded
    server.stop()

    def start() -> None:
        server.start()
        with Client(server.url) as api:
            api.get("/jobs", limit=1)

    return start


@FEATURES.add(WEIGHTS, "weights")
def backup(shop: Workshop, _: int) -> Work:
    assert shop.heavy and shop.table
    return command("backup", shop.folder / "backup.zip", "--data-dir", shop.serving[0].data_dir)


@FEATURES.add(WEIGHTS, "weights")
def restore(shop: Workshop, _: int) -> Work:
    assert shop.heavy and shop.table
    if not (file := shop.folder / "backup.zip").exists():
        command("backup", file, "--data-dir", shop.serving[0].data_dir)()
    return command("restore", file, "--data-dir", shop.folder / "restored")
