"""Talks to Ray, in a process of its own, because Ray ends a driver that loses its cluster."""

import logging
import os
import re
import secrets
import signal
import tempfile
import time
from pathlib import Path

from app.background.process import Channel
from app.cluster import reaper
from app.cluster.messages import LOCAL, ClusterConfig, ClusterState, Demands
from engine.backends.cores import core_count

_POLL_SECONDS = 0.05
_SECONDS_BETWEEN_REPORTS = 0.5
_OBJECT_STORE_BYTES = 80 << 20  # About the least that Ray takes. Neither data nor weights pass through it.

# With statistics off, Ray would still ask cloud metadata services where it runs, unless its home has that
# file, and look up a route to a public address to learn its own, unless it is told that it has no cluster.
_NO_CLOUD = "ray_bootstrap_config.yaml"
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "none:",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def serve(channel: Channel) -> None:
    config: ClusterConfig = channel.receive()
    # Not in the data folder: Ray's sockets are below it, and their paths must be short.
    folder = tempfile.mkdtemp(prefix="layersmith-", dir="/tmp")
    os.chdir(folder)  # Ray puts the driver's folder on every worker's path.
    with reaper.start(folder):
        try:
            if config.address == LOCAL:
                _start_cluster(Path(folder))
            else:
                _join_cluster(config.address)
        except Exception as error:
            channel.send(ClusterState(problem=_explained(config.address, error)))
            return
        # A service manager sends this to all at once, and the workers must outlast it to save.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            _follow(channel, config)
        except Exception as error:
            channel.send(ClusterState(problem=f"The cluster has failed: {_sentence(error)}"))


def quiet_variables(home: Path) -> dict[str, str]:
    """Returns variables that keep Ray's processes on loopback. Ray reads them as it is imported."""
    (home / _NO_CLOUD).write_text("{}")
    return {**_QUIET, "HOME": str(home)}


def _start_cluster(folder: Path) -> None:
    os.environ.pop("RAY_REDIS_ADDRESS", None)
    os.environ.update(quiet_variables(folder), RAY_TMPDIR=str(folder))
    # Other users of this machine reach loopback too.
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())
    import ray

    ray.init(
        LOCAL,
        num_cpus=core_count(),
        object_store_memory=_OBJECT_STORE_BYTES,
        include_dashboard=False,
        logging_level=logging.ERROR,
    )


def _join_cluster(address: str) -> None:
    # For so long it looks for a node on this machine. Its own minute is long to wait for that news.
    os.environ.setdefault("RAY_gcs_server_request_timeout_seconds", "20")
    import ray

    ray.init(address, logging_level=logging.ERROR)


def _sentence(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error} {error.__cause__ or ''}".split())[:500]


def _explained(address: str, error: Exception) -> str:
    text = _sentence(error)
    if address == LOCAL:
        return f"Ray did not start on this machine: {text}"
    if "Version mismatch" in text and len(found := re.findall(r"Ray: (\S+) Python: (\S+)", text)) == 2:
        theirs, ours = (f"Ray {ray} on Python {python}" for ray, python in found)
        return f"The cluster at {address} runs {theirs}, but the server has {ours}. Install the same on both."
    if "No node info found" in text:
        return (
            f"The server's machine is not a node of the cluster at {address}. "
            f"Run `ray start --address {address} --num-cpus 0` on it."
        )
    return f"The cluster at {address} cannot be joined: {text}"


def _follow(channel: Channel, config: ClusterConfig) -> None:
    """Holds what the server asks for, and reports often, as the server takes silence for a lost cluster."""
    from app.cluster.compatibility import identity
    from app.cluster.discovery import NodeDiscovery
    from app.cluster.reservation import PlacementGroupHandle

    discovery = NodeDiscovery(own_identity := identity())
    held: dict[int, PlacementGroupHandle] = {}
    demands: Demands = {}
    state, report_due = ClusterState(), 0.0
    while True:
        demands = [demands, *channel.waiting()][-1]
        for request_id in held.keys() - demands.keys():
            if (group := held.pop(request_id)).reservation and group.reservation.failure:
                discovery.recheck(group.demand.node_ids)
            group.release()
        for request_id, demand in demands.items():
            if request_id not in held:
                held[request_id] = PlacementGroupHandle(demand, config, own_identity)
            held[request_id].advance()
        granted = {request_id: each.reservation for request_id, each in held.items() if each.reservation}
        if time.monotonic() >= report_due or granted != state.granted:
            channel.send(state := ClusterState(discovery.nodes(), granted))
            report_due = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        time.sleep(_POLL_SECONDS)
