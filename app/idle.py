"""Tells when a server that a Python client started is no longer needed."""

from pathlib import Path

from filelock import FileLock, Timeout

from app.store import Store
from app.store.folder import CLIENTS
from app.store.tables import ACTIVE


def is_in_use(folder: Path, store: Store) -> bool:
    """Returns whether a client holds its lock in the data folder, or a job or a sweep is unfinished."""
    held = [_is_held(path) for path in (folder / CLIENTS).glob("*")]
    jobs = (store.job_views.page({"status": status}, 0, 0).total for status in ACTIVE)
    return any(held) or any(jobs) or bool(store.sweeps.active())


def _is_held(path: Path) -> bool:
    """Returns whether a lock is held, and deletes one that is not."""
    try:
        with FileLock(path, blocking=False):
            pass
    except Timeout:
        return True
    path.unlink(missing_ok=True)
    return False
