"""A real job over HTTP beside stock PyTorch: `python -m benchmarks.fashion_mnist [FOLDER]`.

The folder holds Fashion-MNIST's four gzipped IDX files. Both sides train `cnn.json` on them.
"""

import gzip
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import torch

from benchmarks.peer import Peer
from benchmarks.workloads import document
from engine.checks.training import build
from engine.kernels.dtypes import Array

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
EPOCHS, BATCH_SIZE = 3, 128


@contextmanager
def workbench() -> Iterator[httpx.Client]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "app", "serve", "--no-browser", "--port", "0", "--data-dir", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout is not None
            try:
                address = next(word for word in server.stdout.readline().split() if word.startswith("http"))
                with httpx.Client(base_url=f"{address.rstrip('/')}/api", timeout=120) as client:
                    yield client
            finally:
                server.terminate()


def run_job(client: httpx.Client, folder: Path) -> tuple[float, float, int]:
    """Seconds from submitting to success, test accuracy, and training rows."""

    def post(path: str, **request: Any) -> Any:
        return client.post(path, **request).raise_for_status().json()

    def wait(path: str, busy: tuple[str, ...]) -> Any:
        while (resource := client.get(path).json())["status"] in busy:
            time.sleep(0.25)
        assert not resource["error"], resource["error"]
        return resource

    dataset = post(
        "/datasets", files=[("file", (path.name, path.read_bytes())) for path in folder.glob("*.gz")]
    )
    dataset = wait(f"/datasets/{dataset['id']}", ("importing",))
    model = post("/models", json={"name": "cnn", "graph": document("cnn")})
    data = {"dataset_id": dataset["id"], "target": "label", "validation": 0}
    settings = {"epochs": EPOCHS, "batch_size": BATCH_SIZE, "device": "cpu"}
    start = time.perf_counter()
    job = wait(
        f"/jobs/{post('/jobs', json={'model_id': model['id'], 'data': data, **settings})['id']}",
        ("queued", "running"),
    )
    seconds = time.perf_counter() - start
    scores = post(f"/checkpoints/{job['last_checkpoint_id']}/evaluate", json={"dataset_id": dataset["id"]})
    return seconds, scores["metrics"]["accuracy"], dataset["splits"]["train"]


def run_peer(folder: Path) -> tuple[float, float]:
    """Seconds in its training loop alone, and test accuracy."""

    def read(name: str, header: int) -> Array:
        return np.frombuffer(
            gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header
        )

    train, test = (
        read(f"{split}-images-idx3", 16).reshape(-1, 1, 28, 28).astype(np.float32)
        for split in ("train", "t10k")
    )
    train, test = ((images - train.mean()) / train.std() for images in (train, test))
    peer = Peer(build(document("cnn")), train, read("train-labels-idx1", 8).astype(np.int64), BATCH_SIZE)
    start = time.perf_counter()
    for _ in range(EPOCHS):
        peer.train_epoch()
    seconds = time.perf_counter() - start
    with torch.no_grad():
        guesses = torch.cat(
            [peer.model(batch).argmax(1) for batch in torch.split(torch.from_numpy(test), 500)]
        )
    return seconds, float((guesses.numpy() == read("t10k-labels-idx1", 8)).mean())


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else DEBIAN_FOLDER
    if len(list(folder.glob("*-ubyte.gz"))) != 4:
        sys.exit(f"{folder} does not hold Fashion-MNIST's four gzipped IDX files. Name a folder that does.")
    with workbench() as client:
        ours, our_accuracy, rows = run_job(client, folder)
    theirs, their_accuracy = run_peer(folder)
    print("| | Samples a second | Test accuracy |\n|---|---|---|")
    print(f"| Layersmith, from submitting to success | {EPOCHS * rows / ours:,.0f} | {our_accuracy:.4f} |")
    print(f"| PyTorch, its training loop alone | {EPOCHS * rows / theirs:,.0f} | {their_accuracy:.4f} |")
    print(f"\nRatio: {theirs / ours:.2f}×")


if __name__ == "__main__":
    main()
