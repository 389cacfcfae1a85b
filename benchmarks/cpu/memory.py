"""A process's memory, as Linux counts it."""

import re
from pathlib import Path


def peak_bytes(pid: int) -> int:
    """The most that it has had resident, with its libraries and mapped files."""
    (kilobytes,) = re.findall(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) << 10
