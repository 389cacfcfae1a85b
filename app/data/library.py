"""Keeps the server's datasets, with a folder of files and a row in the store for each."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from shutil import rmtree

from app.background.process import ChildDiedError
from app.background.tasks import Task, TaskQueue
from app.common.folder_cache import FolderCache
from app.common.memo import Memo
from app.data.dataset import Dataset
from app.data.importing import Derived, ImportSource, build_dataset
from app.data.samples import SAMPLES, Sample, SampleSource
from app.errors import Conflict, NotFound, Refusal
from app.store import Store
from app.store.folder import FEATURES
from app.store.tables import DatasetRow, ImportStatus

_UPLOAD_PREFIX = "dataset-"
_SCRATCH_PREFIX = "importing-"
_IMPORTS_AT_ONCE = 3


class Library:
    def __init__(self, store: Store, root: Path) -> None:
        self._store = store
        self._root = root
        self.feature_cache = FolderCache(root.parent / FEATURES)
        """Jobs keep the features of frozen layers here, under names that begin with a dataset's folder."""
        self._load = lru_cache(maxsize=8)(Dataset.load)
        self.memo = Memo()
        """Caches what has been worked out from datasets. It may hold on to their files."""
        self._originals: dict[int, str] = {}
        """Maps each dataset that is made from another to that one's folder."""
        self._lock = threading.RLock()
        root.mkdir(exist_ok=True)
        self._sweep()
        self._queue = TaskQueue("import", _IMPORTS_AT_ONCE, store.datasets)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yields a folder for an import's files. `add` takes it over, and removes it at the end."""
        scratch = self._root / f"{_SCRATCH_PREFIX}{uuid.uuid4().hex}"
        scratch.mkdir()
        with _removed_on_error(scratch):
            yield scratch

    def add(
        self, name: str, source: ImportSource, scratch: Path, wait: float, parent_id: int | None = None
    ) -> DatasetRow:
        """Imports in the background. One that fails within `wait` seconds is refused and leaves no row."""
        return self._await(*self._start(_UPLOAD_PREFIX, name, source, scratch, parent_id), wait)

    def add_sample(self, sample: Sample, wait: float) -> DatasetRow:
        """Imports a sample unless it is here. Datasets never change, so one copy serves everyone."""
        with self._lock:
            tasks = self._queue.tasks()  # Before the store is read, as the import may end in between.
            row = self._store.datasets.with_folder_prefix(_prefix(sample))
            if row and row.status == ImportStatus.READY:
                return row
            if row and row.status == ImportStatus.IMPORTING and row.id in tasks:
                task = tasks[row.id]
            else:
                if row:
                    self._store.datasets.delete(row.id)
                with self.staging() as scratch:
                    source = SampleSource(sample, self._root.parent / "downloads")
                    row, task = self._start(_prefix(sample), sample.title, source, scratch)
        return self._await(row, task, wait)

    def _start(
        self, prefix: str, name: str, source: ImportSource, scratch: Path, parent_id: int | None = None
    ) -> tuple[DatasetRow, Task]:
        folder = self._root / f"{prefix}{uuid.uuid4().hex}"
        original = source.original.name if isinstance(source, Derived) else None

        def work(task: Task) -> None:
            summary = task.call(build_dataset, source, folder, scratch)
            rmtree(scratch, ignore_errors=True)
            self._store.datasets.change(row.id, status=ImportStatus.READY, progress=1.0, **summary)

        with _removed_on_error(scratch), self._lock, self._queue.room():
            if original and original not in self._store.datasets.ready_folders():
                raise NotFound("The dataset that this one is made from has been deleted.")
            row = self._store.datasets.begin(name, folder.name, parent_id)
            if original:
                self._originals[row.id] = original
            return row, self._queue.submit(Task(row.id, work, [folder, scratch]))

    def _await(self, row: DatasetRow, task: Task, wait: float) -> DatasetRow:
        if not wait:
            return row
        try:
            task.wait(wait)
        except Exception as fault:
            if task.stopped_by:
                raise
            with suppress(NotFound):
                self._store.datasets.delete(row.id)
            raise self._queue.explain(fault) from None
        return self._store.datasets.get(row.id)

    def folder(self, dataset_id: int) -> Path:
        row = self._store.datasets.get(dataset_id)
        if row.status == ImportStatus.IMPORTING:
            raise Conflict(f"`{row.name}` is still being imported. Wait until its `status` is `ready`.")
        if row.status == ImportStatus.FAILED:
            raise Conflict(f"`{row.name}` could not be imported. {row.error}")
        return self._root / row.folder

    def open(self, dataset_id: int) -> Dataset:
        with self.reading(dataset_id):
            return self._load(self.folder(dataset_id))

    @contextmanager
    def reading(self, dataset_id: int) -> Iterator[None]:
        """Wraps work on a dataset's files, and raises `NotFound` if that fails since they were deleted."""
        try:
            yield
        except (Refusal, OSError, ChildDiedError):
            self._store.datasets.get(dataset_id)  # The row goes before the files do.
            raise

    def delete(self, dataset_id: int) -> None:
        """Deletes a dataset, or cancels its import."""
        self._queue.cancel(dataset_id)
        with self._lock:
            self._check_not_read(self._store.datasets.get(dataset_id))
            row = self._store.datasets.delete(dataset_id)
            self._originals.pop(dataset_id, None)
        self._load.cache_clear()  # A file that is still mapped keeps its space.
        self.memo.clear()
        rmtree(self._root / row.folder, ignore_errors=True)
        self.feature_cache.remove(lambda name: name.startswith(row.folder))

    def _check_not_read(self, row: DatasetRow) -> None:
        """Refuses while an import reads the dataset. That would fail, and then neither would be left."""
        for other in self._store.datasets.unfinished():
            if self._originals.get(other) == row.folder:
                raise Conflict(
                    f"`{row.name}` is being made into dataset {other}. "
                    "Wait until that has ended, or delete it first."
                )

    def close(self) -> None:
        self._queue.close()

    def _sweep(self) -> None:
        """Removes what a killed server left half imported or half deleted."""
        known = self._store.datasets.ready_folders()
        self.feature_cache.remove(lambda name: name.rpartition("-")[0] not in known)
        # The pattern is exact: the data folder may be one where the user keeps files of their own.
        for prefix in (_UPLOAD_PREFIX, _SCRATCH_PREFIX, *map(_prefix, SAMPLES)):
            for folder in self._root.glob(prefix + "[0-9a-f]" * 32):
                if folder.name not in known:
                    rmtree(folder, ignore_errors=True)


@contextmanager
def _removed_on_error(folder: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        rmtree(folder, ignore_errors=True)
        raise


def _prefix(sample: Sample) -> str:
    """Returns how a sample's folder is named. Its title would not do, as an upload may have the same."""
    return f"sample-{sample.name}-"
