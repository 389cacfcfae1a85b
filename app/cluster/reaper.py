"""A process that clears up after the driver. Some of Ray's processes would outlive a kill by minutes."""

import os
import subprocess
import sys
from contextlib import suppress
from shutil import rmtree

import psutil

_ROUNDS = 3  # One that is being killed may just have started another.


def engage(folder: str) -> subprocess.Popen[bytes]:
    """Once its pipe closes, it ends every process of the caller's session and removes the folder."""
    assert os.getsid(0) == os.getpid(), "the session must be the caller's own"
    command = [sys.executable, "-P", "-m", __name__, str(os.getpid()), folder]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _clear_up(session: int, folder: str) -> None:
    sys.stdin.read()
    for _ in range(_ROUNDS):
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.getsid(process.pid) == session:
                    process.kill()
    rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _clear_up(int(sys.argv[1]), sys.argv[2])
