"""A real server in a process of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.forking import ForkedCommand

ROOT = Path(__file__).resolve().parents[2]
ANNOUNCEMENT = "Layersmith is at "
# A fork would not heed these.
_READ_AT_STARTUP = ("LANG", "LC_", "LD_", "PYTHON", "TMPDIR", "TZ")
_OUR_VARIABLES = dict(os.environ)


def serve_command(*options):
    return [sys.executable, "-m", "app", "serve", "--no-browser", *map(str, options)]


class Server:
    """Use it in `with`. After `stop` or `kill`, `start` brings it back on the same folder and port.

    Under pytest, it and its children are forks. With `fresh` they are new interpreters, as a user's are: each
    has its own hash seed and has only what it imports in its memory.
    """

    may_fork = False

    def __init__(self, data_dir, *, workers=1, env=None, options=(), fresh=False):
        self.data_dir = Path(data_dir)
        self.url = None
        self.process = None
        self._forks = self.may_fork and not fresh
        self._workers = workers
        self._options = options
        # No address and no Hub, so that a download fails before it reaches any network, or the user's cache.
        no_hub = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": f"{self.data_dir}-hub"}
        self._env = {"LAYERSMITH_SAMPLES_URL": "nowhere", **no_hub, **(env or {})}
        self._log = self.data_dir.with_name(f"{self.data_dir.name}.log")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def start(self):
        port = self.url.rpartition(":")[2] if self.url else 0
        options = (
            "--host",
            "127.0.0.1",
            "--port",
            port,
            "--data-dir",
            self.data_dir,
            "--workers",
            self._workers,
        )
        self.process = self.launch(serve_command(*options, *self._options), os.environ | self._env)
        line = self.process.stdout.readline().decode()
        if not line.startswith(ANNOUNCEMENT):
            self.kill()
            raise RuntimeError(f"The server did not start:\n{line}{self.log}")
        self.url = line.removeprefix(ANNOUNCEMENT).strip()

    def launch(self, command, variables):
        changed = (name for name, _ in variables.items() ^ _OUR_VARIABLES.items())
        if self._forks and not any(name.startswith(_READ_AT_STARTUP) for name in changed):
            return ForkedCommand(command[command.index("serve") :], variables, self._log)
        with self._log.open("ab") as log:
            return subprocess.Popen(command, cwd=ROOT, env=variables, stdout=subprocess.PIPE, stderr=log)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()

    def kill(self):
        self.stop(signal.SIGKILL)
