"""The cores that this process may use. Apart from the `cpu` backend, so that asking needs no llvmlite."""

import math
import os
from pathlib import Path

# In a container, its own group is the root.
QUOTA = Path("/sys/fs/cgroup/cpu.max")


def core_count() -> int:
    """A container may see every core of its host, but be stopped whenever it has used up its quota."""
    seen = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = map(int, QUOTA.read_text().split())
    except (OSError, ValueError):  # There is no such file, or it says `max`.
        return seen
    return min(seen, math.ceil(quota / period))
