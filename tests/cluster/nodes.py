"""Real Ray nodes on loopback, each with a process tree and folders of its own."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.cluster.namespace import require_isolation
from tests.support.server import ROOT

HEAD = "head"
PORT = 6379
ADDRESS = f"127.0.0.1:{PORT}"
# A dead node is noticed within seconds, since its port refuses at once. A slow one still has half a minute.
HEALTH = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 300,
    "health_check_failure_threshold": 3,
    "gcs_rpc_server_reconnect_timeout_s": 10,
}


class Cluster:
    """Use it in `with`. Its `variables` are for a server that is to join it."""

    def __init__(self):
        from app.cluster.driver import quiet_variables  # A node may lack Layersmith.

        require_isolation()
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")  # The paths of Ray's sockets must be short.
        self.folder = Path(self._folder.name)
        self.variables = quiet_variables(self.folder) | {"RAY_AUTH_MODE": "disabled"}
        self._nodes = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill(*self._nodes)
        self._folder.cleanup()

    def cache(self, name):
        return self.folder / name / "cache"

    def start(self, name, env=None, **settings):
        """The node that is called `head` is the head."""
        own = self.folder / name
        own.mkdir(exist_ok=True)
        settings = {"node_name": name, "temp_dir": str(own), "num_cpus": 1, "num_gpus": 0, **settings}
        variables = os.environ | self.variables | {"LAYERSMITH_CACHE_DIR": str(self.cache(name))}
        with (own / "log").open("ab") as log:
            node = self._nodes[name] = subprocess.Popen(
                [sys.executable, "-m", __name__, json.dumps(settings)],
                env=variables | {"RAY_TMPDIR": str(own), "PYTHONPATH": str(ROOT), **(env or {})},
                cwd=own,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        assert b"up\n" in node.stdout, (own / "log").read_text()

    def processes(self, name):
        node = psutil.Process(self._nodes[name].pid)
        return [node, *node.children(recursive=True)]

    def kill(self, *names):
        """As a power cut would."""
        for name in names:
            for process in self.processes(name):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            with self._nodes.pop(name):
                pass


def _be_node(settings):
    """As `ray.cluster_utils.Cluster` does it. `ray start --address` refuses to keep to loopback."""
    require_isolation()
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    is_head = settings["node_name"] == HEAD
    role = {"gcs_server_port": PORT, "_system_config": HEALTH} if is_head else {"gcs_address": ADDRESS}
    parameters = RayParams(
        node_ip_address="127.0.0.1",
        include_dashboard=False,
        no_monitor=True,
        object_store_memory=80 << 20,
        min_worker_port=0,
        max_worker_port=0,
        node_manager_port=0,
        **{"memory": 2 << 30, **role, **settings},
    )
    Node(parameters, head=is_head, shutdown_at_exit=False, spawn_reaper=True)
    print("up", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _be_node(json.loads(sys.argv[1]))
