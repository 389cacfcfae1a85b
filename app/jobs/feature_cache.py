"""Keeps a frozen prefix's features on disk, by row. Several workers may fill an entry at once."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from shutil import disk_usage, rmtree
from typing import IO, Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from app.common.disk import reserve
from app.common.folder_cache import FolderCache
from app.data.dataset import Rows
from app.limits import FEATURE_CACHE
from engine.kernels.dtypes import FLOAT32, Shape
from engine.limits import show_size

Compute = Callable[[Rows], Sequence[NDArray[Any]]]

MIN_FREE_BYTES = 512 << 20  # The cache leaves so much of the disk to checkpoints.
_FILLED = "filled"
_LOCKS = 64
_SECONDS_BETWEEN_LOOKS = 0.02


class CacheFullError(Exception):
    """The features do not fit in the cache. The message is a sentence that says why."""


class CachedFeatures:
    """A cache entry has a file of rows for each feature, and a byte for each row that marks it as filled.

    It is not evicted until `held` is closed, or the process ends.
    """

    def __init__(
        self, cache: FolderCache, name: str, rows: int, shapes: Sequence[Shape], held: ExitStack
    ) -> None:
        self._cache = cache
        self._folder = folder = held.enter_context(cache.using(name))
        sizes = {str(n): rows * math.prod(shape) * FLOAT32.itemsize for n, shape in enumerate(shapes)}
        sizes[_FILLED] = rows
        with cache.exclusive():
            if _sizes_in(folder) != sizes:
                self._create(folder, sizes)
            *self._files, self._flags = (held.enter_context((folder / each).open("r+b")) for each in sizes)
        self._filled = np.memmap(self._flags, np.bool_, "r")
        self.tables = [
            np.asarray(np.memmap(file, FLOAT32, "r", shape=(rows, *shape)))
            for file, shape in zip(self._files, shapes, strict=True)
        ]
        """`tables` has each feature for all the dataset's rows. Only filled rows may be read."""

    def missing(self, rows: Rows) -> Rows:
        return rows[~self._filled[rows]]

    def fill(self, rows: Rows, compute: Compute, block_rows: int) -> Iterator[int]:
        """Computes what is missing of some sorted rows, and yields how many it did after each block.

        A block that another process is computing is left to it. This waits for that, and yields 0 meanwhile.
        """
        while len(missing := self.missing(rows)):
            is_idle = True
            for block in np.split(missing, np.flatnonzero(np.diff(missing // block_rows)) + 1):
                if count := self._fill_block(block, compute, int(block[0]) // block_rows):
                    is_idle = False
                    yield count
            if is_idle:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
                yield 0

    def _fill_block(self, block: Rows, compute: Compute, number: int) -> int:
        with suppress(Timeout), FileLock(self._folder / f"{number % _LOCKS}.lock", blocking=False):
            if len(rows := self.missing(block)):
                for file, values in zip(self._files, compute(rows), strict=True):
                    _write_rows(file, rows, values)
                    os.fsync(file.fileno())  # No row counts as filled before it would outlast a power cut.
                _write_rows(self._flags, rows, np.ones(len(rows), np.bool_))
            return len(rows)
        return 0

    def _create(self, folder: Path, sizes: dict[str, int]) -> None:
        rmtree(folder, ignore_errors=True)
        self._make_room(sum(sizes.values()))
        try:
            folder.mkdir(0o700)
            for name, size in sizes.items():
                with (folder / name).open("wb") as file:
                    reserve(file, size)
        except OSError:
            rmtree(folder, ignore_errors=True)
            raise

    def _make_room(self, needed: int) -> None:
        """Evicts other entries to free `needed` bytes, unless that would not be enough."""
        cache, subject = self._cache, f"Their features would take {show_size(needed)},"
        in_use, on_disk = cache.size(in_use=True), disk_usage(cache.root).free + cache.size() - MIN_FREE_BYTES
        if needed + in_use > FEATURE_CACHE.maximum:
            others = " which with those of the jobs that are running is" if in_use else ""
            raise CacheFullError(FEATURE_CACHE.passed(subject + others))
        if needed + in_use > on_disk:
            raise CacheFullError(f"{subject} and the disk has too little room.")
        cache.shrink(min(FEATURE_CACHE.maximum, on_disk) - needed)


def _sizes_in(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in folder.glob("*") if file.suffix != ".lock"}


def _write_rows(file: IO[bytes], rows: Rows, values: NDArray[Any]) -> None:
    """Writes through the file and not through its mapping, where a full disk would kill the process."""
    for row, value in zip(rows.tolist(), values, strict=True):
        file.seek(row * value.nbytes)
        file.write(value.tobytes())
    file.flush()
