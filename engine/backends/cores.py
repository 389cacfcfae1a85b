"""Counts the cores that this process may use. It is outside the `cpu` backend, so it needs no llvmlite."""

import math
import os
from pathlib import Path

# In a container, its own group is the root.
QUOTA = Path("/sys/fs/cgroup/cpu.max")


def core_count() -> int:
    """Returns the number of usable cores. A container may see all of its host's, but have a smaller quota."""
    seen = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = map(int, QUOTA.read_text().split())
    except (OSError, ValueError):  # There is no such file, or it says `max`.
        return seen
    return min(seen, math.ceil(quota / period))
