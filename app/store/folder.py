"""The data folder: what is where in it, and who owns it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from app.errors import Conflict, Refusal

DATABASE, DATASETS, EVALUATIONS = "layersmith.db", "datasets", "evaluations"
_LOCK = "server.lock"


def check_unowned(folder: Path) -> None:
    """Refuse a folder that another server is using, and make nothing."""
    if (folder / _LOCK).exists():
        with owning(folder):
            pass


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """A second server would sweep away what the first is still writing."""
    lock = FileLock(folder / _LOCK, blocking=False, thread_local=False)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # Else the machine's other users need no token.
        lock.acquire()
    except Timeout:
        raise Conflict(f"Another server is using {folder}. Stop it, or give another --data-dir.") from None
    except OSError as error:
        raise Refusal(f"Cannot write to {folder}: {error.strerror}. Give another --data-dir.") from error
    try:
        yield
    finally:
        lock.release()
