"""The server's datasets: a folder of files for each, and a row in the store."""

import threading
import uuid
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from shutil import rmtree

from app.data.dataset import Dataset
from app.data.importing import Source, build_dataset
from app.data.samples import SAMPLES, Sample, read_sample
from app.process import call_in_child
from app.store import Store
from app.store.tables import DatasetRow

_UPLOAD_PREFIX = "dataset-"


class Library:
    def __init__(self, store: Store, root: Path) -> None:
        self._store = store
        self._root = root
        self._load = lru_cache(maxsize=8)(Dataset.load)
        self._adding_sample = threading.Lock()
        root.mkdir(exist_ok=True)
        self._sweep()

    def add(self, name: str, read: Callable[[Source], Dataset], source: Source) -> DatasetRow:
        """Import `read(source)`. The row is written last, so a failure leaves nothing."""
        return self._import(_UPLOAD_PREFIX, name, read, source)

    def add_sample(self, sample: Sample) -> DatasetRow:
        """Datasets never change, so one copy of a sample serves everyone."""
        with self._adding_sample:
            copy = self._store.datasets.with_folder_prefix(_prefix(sample))
            return copy or self._import(_prefix(sample), sample.title, read_sample, sample)

    def _import(
        self, prefix: str, name: str, read: Callable[[Source], Dataset], source: Source
    ) -> DatasetRow:
        folder = self._root / f"{prefix}{uuid.uuid4().hex}"
        try:
            summary = call_in_child(build_dataset, read, source, folder)
            return self._store.datasets.add(DatasetRow(name=name, folder=folder.name, **summary))
        except BaseException:
            rmtree(folder, ignore_errors=True)
            raise

    def folder(self, dataset_id: int) -> Path:
        return self._root / self._store.datasets.get(dataset_id).folder

    def open(self, dataset_id: int) -> Dataset:
        return self._load(self.folder(dataset_id))

    def delete(self, dataset_id: int) -> None:
        row = self._store.datasets.delete(dataset_id)
        self._load.cache_clear()  # A file that is still mapped keeps its space.
        rmtree(self._root / row.folder, ignore_errors=True)

    def _sweep(self) -> None:
        """Remove what a killed server left half imported or half deleted."""
        known = self._store.datasets.folders()
        # The pattern is exact: the data folder may be one where the user keeps files of their own.
        for prefix in (_UPLOAD_PREFIX, *map(_prefix, SAMPLES)):
            for folder in self._root.glob(prefix + "[0-9a-f]" * 32):
                if folder.name not in known:
                    rmtree(folder, ignore_errors=True)


def _prefix(sample: Sample) -> str:
    """A sample is known by its folder, since an upload may have the same name."""
    return f"sample-{sample.name}-"
