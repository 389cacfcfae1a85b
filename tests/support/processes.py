"""Looking at the processes that a test's server started."""

import os
from contextlib import suppress
from pathlib import Path


def is_running(pid):
    # An orphan that has ended stays a zombie where no init process reaps it, as in many containers.
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def _command(pid):
    with suppress(OSError):
        return [Path(f"/proc/{pid}/{name}").read_bytes() for name in ("cmdline", "comm")]


def children_of(pid):
    """Not one that is still a copy of its parent: stopped there, it would hold up the call that starts it."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for each in lists for child in each.read_text().split()]
    return [child for child in children if _command(child) != _command(pid)]
