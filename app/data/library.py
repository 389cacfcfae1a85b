"""The server's datasets: a folder of files for each, and a row in the store."""

import logging
import threading
import uuid
from collections.abc import Generator, Iterator
from concurrent import futures
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from shutil import rmtree
from typing import Any

from app.background.process import Child, ChildDiedError
from app.common.folder_cache import FolderCache
from app.common.memo import Memo
from app.data.dataset import Dataset
from app.data.importing import Retyped, Source, run_import
from app.data.samples import SAMPLES, Sample, SampleSource
from app.errors import Busy, Conflict, DiskFull, NotFound, Refusal
from app.limits import QUEUE
from app.store import Store
from app.store.folder import FEATURES
from app.store.tables import DatasetRow, ImportStatus

logger = logging.getLogger(__name__)

_UPLOAD_PREFIX = "dataset-"
_SCRATCH_PREFIX = "importing-"
_IMPORTS_AT_ONCE = 3
_INTERRUPTED = "The server stopped before the import had ended. Import it again."


class _Import:
    """One import's process, which any thread may stop."""

    outcome: futures.Future[Refusal | None]
    """Why it failed, if it did."""

    def __init__(self, row: DatasetRow, source: Source, folder: Path, scratch: Path) -> None:
        self.row, self.source, self.folder, self.scratch = row, source, folder, scratch
        self.stopped_because: str | None = None
        self.has_read = False
        self._child: Child | None = None

    def messages(self) -> Generator[Any]:
        try:
            with closing(Child(run_import)) as self._child:
                self._child.send((self.source, self.folder, self.scratch))
                while not self.stopped_because:
                    yield self._child.receive()
        finally:
            self.has_read = True

    def stop(self, reason: str) -> None:
        self.stopped_because = reason
        if self.outcome.cancel():
            rmtree(self.scratch, ignore_errors=True)
            return
        if self._child:
            self._child.kill()
        futures.wait([self.outcome])


class Library:
    def __init__(self, store: Store, root: Path) -> None:
        self._store = store
        self._root = root
        self.feature_cache = FolderCache(root.parent / FEATURES)
        """Jobs keep the features of frozen layers here, under names that begin with a dataset's folder."""
        self._load = lru_cache(maxsize=8)(Dataset.load)
        self.memo = Memo()
        """What has been worked out from datasets. It may hold on to their files."""
        self._imports: dict[int, _Import] = {}
        self._threads = futures.ThreadPoolExecutor(_IMPORTS_AT_ONCE, "import")
        self._lock = threading.RLock()
        root.mkdir(exist_ok=True)
        store.datasets.fail_imports(_INTERRUPTED)
        self._sweep()

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A folder for an import's files. `add` takes it over, and removes it when the import ends."""
        scratch = self._root / f"{_SCRATCH_PREFIX}{uuid.uuid4().hex}"
        scratch.mkdir()
        try:
            yield scratch
        except BaseException:
            rmtree(scratch, ignore_errors=True)
            raise

    def add(self, name: str, source: Source, scratch: Path, wait: float) -> DatasetRow:
        """Import in the background. One that fails within `wait` seconds is refused and leaves no row."""
        return self._await(self._start(_UPLOAD_PREFIX, name, source, scratch), wait)

    def add_sample(self, sample: Sample, wait: float) -> DatasetRow:
        """Datasets never change, so one copy of a sample serves everyone."""
        with self._lock:
            copy = self._store.datasets.with_folder_prefix(_prefix(sample))
            if copy and copy.status == ImportStatus.READY:
                return copy
            if copy and copy.status == ImportStatus.IMPORTING and copy.id in self._imports:
                running = self._imports[copy.id]
            else:
                if copy:
                    self._store.datasets.delete(copy.id)
                with self.staging() as scratch:
                    source = SampleSource(sample, self._root.parent / "downloads")
                    running = self._start(_prefix(sample), sample.title, source, scratch)
        return self._await(running, wait)

    def _start(self, prefix: str, name: str, source: Source, scratch: Path) -> _Import:
        folder = self._root / f"{prefix}{uuid.uuid4().hex}"
        with self._lock:
            try:
                if len(self._imports) >= _IMPORTS_AT_ONCE + QUEUE.most:
                    raise Busy(QUEUE.passed("Another import would take the queue", "Wait for some to end."))
                if (
                    isinstance(source, Retyped)
                    and source.original.name not in self._store.datasets.ready_folders()
                ):
                    raise NotFound("The dataset to retype has been deleted.")
                running = _Import(self._store.datasets.begin(name, folder.name), source, folder, scratch)
            except (Busy, DiskFull, NotFound):
                rmtree(scratch, ignore_errors=True)
                raise
            running.outcome = self._threads.submit(self._run, running)
            self._imports[running.row.id] = running
        running.outcome.add_done_callback(lambda _: self._forget(running))
        return running

    def _forget(self, running: _Import) -> None:
        with self._lock:
            del self._imports[running.row.id]

    def _await(self, running: _Import, wait: float) -> DatasetRow:
        if not wait:
            return running.row
        with suppress(TimeoutError, futures.CancelledError):
            if (error := running.outcome.result(wait)) and not running.stopped_because:
                with suppress(NotFound):
                    self._store.datasets.delete(running.row.id)
                raise error
        if running.stopped_because:
            raise Conflict(running.stopped_because)
        return self._store.datasets.get(running.row.id)

    def _run(self, running: _Import) -> Refusal | None:
        try:
            summary = self._follow(running)
            rmtree(running.scratch, ignore_errors=True)
            self._store.datasets.change(running.row.id, status=ImportStatus.READY, progress=1.0, **summary)
            return None
        except Refusal as refusal:
            error = refusal
        except ChildDiedError as death:
            error = Refusal(running.stopped_because or f"The process that was importing this {death}.")
        except Exception as fault:
            logger.exception("The import of dataset %d failed.", running.row.id)
            error = Refusal(f"The server failed with {type(fault).__name__}. Its log has the details.")
        for folder in (running.folder, running.scratch):
            rmtree(folder, ignore_errors=True)
        self._store.datasets.fail(running.row.id, str(error))
        return error

    def _follow(self, running: _Import) -> dict[str, Any]:
        with closing(running.messages()) as messages:
            for message in messages:
                if isinstance(message, Refusal):
                    raise message
                if isinstance(message, dict):
                    return message
                self._store.datasets.note_progress(running.row.id, message)
        raise Refusal(str(running.stopped_because))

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
        """For work on a dataset's files. If it fails since the dataset was deleted, `NotFound` says so."""
        try:
            yield
        except (Refusal, OSError, ChildDiedError):
            self._store.datasets.get(dataset_id)  # The row goes before the files do.
            raise

    def delete(self, dataset_id: int) -> None:
        """This also cancels an import."""
        with self._lock:
            running = self._imports.get(dataset_id)
        if running:
            running.stop("The import was cancelled.")
        with self._lock:
            self._check_not_retyped(self._store.datasets.get(dataset_id))
            row = self._store.datasets.delete(dataset_id)
        self._load.cache_clear()  # A file that is still mapped keeps its space.
        self.memo.clear()
        rmtree(self._root / row.folder, ignore_errors=True)
        self.feature_cache.remove(lambda name: name.startswith(row.folder))

    def _check_not_retyped(self, row: DatasetRow) -> None:
        """Deleting the original would fail its retype, and then neither would be left."""
        for running in self._imports.values():
            is_original = isinstance(running.source, Retyped) and running.source.original.name == row.folder
            if is_original and not running.has_read:
                raise Conflict(
                    f"`{row.name}` is being retyped as dataset {running.row.id}. "
                    "Wait until that has ended, or delete it first."
                )

    def close(self) -> None:
        with self._lock:
            imports = list(self._imports.values())
        for running in reversed(imports):  # Those that wait go first, or they would start.
            running.stop(_INTERRUPTED)
        self._threads.shutdown()

    def _sweep(self) -> None:
        """Remove what a killed server left half imported or half deleted."""
        known = self._store.datasets.ready_folders()
        self.feature_cache.remove(lambda name: name.rpartition("-")[0] not in known)
        # The pattern is exact: the data folder may be one where the user keeps files of their own.
        for prefix in (_UPLOAD_PREFIX, _SCRATCH_PREFIX, *map(_prefix, SAMPLES)):
            for folder in self._root.glob(prefix + "[0-9a-f]" * 32):
                if folder.name not in known:
                    rmtree(folder, ignore_errors=True)


def _prefix(sample: Sample) -> str:
    """A sample is known by its folder, since an upload may have the same name."""
    return f"sample-{sample.name}-"
