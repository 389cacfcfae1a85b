"""Names the parts of the data folder, and locks it for one server."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from app.errors import Conflict, Refusal

DATABASE, DATASETS, EVALUATIONS = "layersmith.db", "datasets", "evaluations"
FEATURES = "feature-cache"
# The Python client, which imports nothing from here, knows these three by their names.
CLIENTS = "clients"
_LOCK, _OWNER_FILE = "server.lock", "server.txt"


def check_unlocked(folder: Path) -> None:
    """Refuses a folder that another server is using, and creates nothing."""
    if (folder / _LOCK).exists():
        with lock_folder(folder):
            pass


def note_address(folder: Path, url: str) -> None:
    """Records the address of the server that holds the lock, so that a second one can name it."""
    with suppress(OSError):  # A server starts on a full disk too.
        (folder / _OWNER_FILE).write_text(f"process {os.getpid()}, at {url}\n", "utf-8")


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Locks the data folder, as a second server would delete what the first is still writing."""
    lock = FileLock(folder / _LOCK, blocking=False, thread_local=False)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # Else the machine's other users need no token.
        lock.acquire()
        (folder / _OWNER_FILE).unlink(missing_ok=True)  # An earlier server's.
    except Timeout:
        owner = ""
        with suppress(OSError):
            owner = (folder / _OWNER_FILE).read_text("utf-8", errors="replace").rstrip()
        user = f"Another server is using {folder}{owner and f': it is {owner}'}."
        raise Conflict(f"{user} Stop it, or give another --data-dir.") from None
    except OSError as error:
        raise Refusal(f"Cannot write to {folder}: {error.strerror}. Give another --data-dir.") from error
    try:
        yield
    finally:
        lock.release()
