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


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]
