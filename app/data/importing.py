"""What the importing process runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from app.data.dataset import Dataset

Source = TypeVar("Source")


def build_dataset(read: Callable[[Source], Dataset], source: Source, folder: Path) -> dict[str, Any]:
    """Read and save a dataset. Gives what the store keeps about it."""
    dataset = read(source)
    dataset.save(folder)
    return {
        "rows": len(dataset),
        "splits": dataset.splits,
        "columns": [column.describe() for column in dataset.columns],
        "warnings": dataset.warnings,
    }
