"""Cleans up after the driver, as some of Ray's processes would outlive a kill by minutes."""

import os
import subprocess
import sys
from contextlib import suppress
from shutil import rmtree

import psutil

_ROUNDS = 3  # One that is being killed may just have started another.


def start(folder: str) -> subprocess.Popen[bytes]:
    """Starts a process that, once its pipe closes, ends the caller's session and removes the folder."""
    assert os.getsid(0) == os.getpid(), "the session must be the caller's own"
    command = [sys.executable, "-P", "-m", __name__, str(os.getpid()), folder]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _reap(session: int, folder: str) -> None:
    sys.stdin.read()
    for _ in range(_ROUNDS):
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.getsid(process.pid) == session:
                    process.kill()
    rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(int(sys.argv[1]), sys.argv[2])
