"""The time and memory that a profile and findings take: `python -m benchmarks.dataset_profile`."""

import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import typer

from app.data.dataset import Column, Dataset
from app.data.findings import findings
from app.data.profile import load_profile, save_profile
from app.data.uploads import no_progress


def write_table(rows: int, folder: Path) -> None:
    """An id, a category, a text, four measurements and the sum of two of them."""
    random = np.random.default_rng(0)
    numbers = {name: random.normal(size=rows) for name in "abcd"}
    numbers |= {"id": np.arange(rows, dtype=np.float64), "total": numbers["a"] + numbers["b"]}
    starts = np.arange(rows) * 12
    columns = [
        *(Column(name, "number", values) for name, values in numbers.items()),
        Column("kind", "category", random.integers(3, size=rows, dtype=np.int32), ("x", "y", "z")),
        Column(
            "note",
            "text",
            np.stack([starts, starts + 12], 1),
            blob=random.integers(97, 123, 12 * rows, np.uint8),
        ),
    ]
    Dataset(columns, {"train": rows - rows // 10, "test": rows // 10}).save(folder)


def report(what: str, work: Callable[[], object]) -> None:
    start = time.process_time()
    work()
    seconds = time.process_time() - start
    tracemalloc.start()  # In a run of its own, as tracing is slow.
    work()
    print(f"{what:<24}{seconds:7.3f} s of CPU{tracemalloc.get_traced_memory()[1] / 1e6:7.0f} MB at most")
    tracemalloc.stop()


def main(rows: int = 10_000_000) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_table(rows, folder)
        dataset = Dataset.load(folder)
        report("profile, at import", lambda: save_profile(dataset, folder, no_progress))
        report("profile, served", lambda: load_profile(dataset, folder, dataset.names))
        report("findings for a number", lambda: findings(dataset, ["total"]))
        report("findings for a class", lambda: findings(dataset, ["kind"]))


if __name__ == "__main__":
    typer.run(main)
