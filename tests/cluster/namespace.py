"""`python -m tests.cluster.namespace COMMAND...` runs a command where the only network is loopback.

Ray calls out on its defaults, so no test or benchmark starts it anywhere else.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

UNSHARE = ["unshare", "--map-root-user", "--net"]
INSIDE = "--inside"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def can_isolate():
    return (
        bool(shutil.which("unshare"))
        and not subprocess.run([*UNSHARE, "true"], capture_output=True).returncode
    )


def isolated(*command):
    return [*UNSHARE, sys.executable, "-m", "tests.cluster.namespace", INSIDE, *map(str, command)]


def require_isolation():
    if (up := [name for name, stats in psutil.net_if_stats().items() if stats.isup]) != ["lo"]:
        raise SystemExit(f"This starts Ray, so run it through tests.cluster.namespace. Networks here: {up}")


def neighbours():
    """The other live processes in this namespace."""
    own, found = Path("/proc/self/ns/net").readlink(), []
    for process in psutil.process_iter():
        with suppress(OSError):
            if process.pid != os.getpid() and Path(f"/proc/{process.pid}/ns/net").readlink() == own:
                found.append(process)
    return found


def _run_inside(command):
    if neighbours():
        raise SystemExit("This namespace is not new.")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    try:
        return subprocess.run(command).returncode
    finally:
        psutil.wait_procs(neighbours(), timeout=3)  # Some are still clearing up.
        for process in neighbours():  # The namespace was empty, so the command started them all.
            with suppress(psutil.NoSuchProcess):
                process.kill()


if __name__ == "__main__":
    if sys.argv[1] == INSIDE:
        sys.exit(_run_inside(sys.argv[2:]))
    os.execvp("unshare", isolated(*sys.argv[1:]))
