"""Recognises a full disk, and reserves room before it is needed."""

import errno
import os
import tempfile
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from app.errors import DiskFull

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite reports a quota, and a lack of room for its index of the log, as failed writes.
_NO_ROOM_IN_SQLITE = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")


def disk_full_behind(error: BaseException | None) -> DiskFull | None:
    """Returns the refusal to give if a full disk caused this error, however it was wrapped since."""
    while error is not None:
        if isinstance(error, DiskFull):
            return error
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            return _refusal(os.strerror(error.errno))
        if getattr(error, "sqlite_errorname", "") in _NO_ROOM_IN_SQLITE:
            return _refusal(str(error))
        error = error.__cause__
    return None


def _refusal(cause: str) -> DiskFull:
    return DiskFull(
        f"The disk is full ({cause}). What was saved before is safe. "
        "Delete datasets, runs or checkpoints, or make room in another way, then try again."
    )


def mapped_array(shape: tuple[int, ...], dtype: DTypeLike, folder: Path) -> NDArray[Any]:
    """Returns an array in a nameless file. Its room is taken now, as a lack of it later is fatal."""
    with tempfile.TemporaryFile(dir=folder) as file:
        reserve(file, max(1, prod(shape) * np.dtype(dtype).itemsize))
        return np.memmap(file, dtype, "w+", shape=shape)


def reserve(file: IO[bytes], size: int) -> None:
    """Makes an empty file so many zeros long, and takes their room on the disk where the system can."""
    if hasattr(os, "posix_fallocate"):  # macOS and Windows lack it.
        os.posix_fallocate(file.fileno(), 0, size)
    file.truncate(size)


def sync(*paths: Path) -> None:
    """Waits until the files are on the disk."""
    for path in paths:
        with path.open("rb+") as written:
            os.fsync(written.fileno())
