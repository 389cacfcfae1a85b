"""A real job over HTTP beside stock PyTorch: `python -m benchmarks.fashion_mnist [FOLDER]`.

The folder holds Fashion-MNIST's four gzipped IDX files. Both sides train `cnn.json` on them.
"""

import sys
import time
from pathlib import Path

from benchmarks.images import read_fashion_mnist
from benchmarks.peer import Peer, accuracy_of, exported_module
from benchmarks.serving import served
from benchmarks.workloads import document
from tests.support.client import Client

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
EPOCHS, BATCH_SIZE = 3, 128


def run_job(api: Client, folder: Path) -> tuple[float, float, int]:
    """Seconds from submitting to success, test accuracy, and training rows."""
    model, dataset = api.model(document("cnn")), api.dataset(*folder.glob("*.gz"))
    start = time.perf_counter()
    job = api.submit(model, dataset, "label", {"validation": 0}, epochs=EPOCHS, batch_size=BATCH_SIZE)
    while api.get(f"/jobs/{job['id']}")["status"] in ("queued", "running"):
        time.sleep(0.25)  # Asking more often would take a core from the job.
    seconds = time.perf_counter() - start
    scores = api.evaluate(api.finish(job)["last_checkpoint_id"], dataset)
    return seconds, scores["metrics"]["accuracy"], dataset["splits"]["train"]


def run_peer(folder: Path) -> tuple[float, float]:
    """Seconds in its training loop alone, and test accuracy."""
    train, test = read_fashion_mnist(folder)
    peer = Peer(exported_module(document("cnn")), *train, BATCH_SIZE)
    start = time.perf_counter()
    for _ in range(EPOCHS):
        peer.train_epoch()
    return time.perf_counter() - start, accuracy_of(peer.model, *test)


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else DEBIAN_FOLDER
    if len(list(folder.glob("*-ubyte.gz"))) != 4:
        sys.exit(f"{folder} does not hold Fashion-MNIST's four gzipped IDX files. Name a folder that does.")
    with served() as (_, api):
        ours, our_accuracy, rows = run_job(api, folder)
    theirs, their_accuracy = run_peer(folder)
    print("| | Samples a second | Test accuracy |\n|---|---|---|")
    print(f"| Layersmith, from submitting to success | {EPOCHS * rows / ours:,.0f} | {our_accuracy:.4f} |")
    print(f"| PyTorch, its training loop alone | {EPOCHS * rows / theirs:,.0f} | {their_accuracy:.4f} |")
    print(f"\nRatio: {theirs / ours:.2f}×")


if __name__ == "__main__":
    main()
