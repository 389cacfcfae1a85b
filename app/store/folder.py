"""The data folder: what is where in it, and who owns it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from app.errors import Conflict, Refusal

DATABASE, DATASETS, EVALUATIONS = "layersmith.db", "datasets", "evaluations"
FEATURES = "feature-cache"
_LOCK, _WHEREABOUTS = "server.lock", "server.txt"


def check_unowned(folder: Path) -> None:
    """Refuse a folder that another server is using, and make nothing."""
    if (folder / _LOCK).exists():
        with owning(folder):
            pass


def note_address(folder: Path, url: str) -> None:
    """For the owner to call, so that a second server can say where the first is."""
    with suppress(OSError):  # A server starts on a full disk too.
        (folder / _WHEREABOUTS).write_text(f"process {os.getpid()}, at {url}\n", "utf-8")


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """A second server would sweep away what the first is still writing."""
    lock = FileLock(folder / _LOCK, blocking=False, thread_local=False)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # Else the machine's other users need no token.
        lock.acquire()
        (folder / _WHEREABOUTS).unlink(missing_ok=True)  # An earlier server's.
    except Timeout:
        owner = ""
        with suppress(OSError):
            owner = (folder / _WHEREABOUTS).read_text("utf-8", errors="replace").rstrip()
        user = f"Another server is using {folder}{owner and f': it is {owner}'}."
        raise Conflict(f"{user} Stop it, or give another --data-dir.") from None
    except OSError as error:
        raise Refusal(f"Cannot write to {folder}: {error.strerror}. Give another --data-dir.") from error
    try:
        yield
    finally:
        lock.release()
