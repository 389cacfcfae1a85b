"""Keeps a driver running for the server, and remembers the cluster's state as that last saw it."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from app.background.process import Child, ChildDiedError
from app.background.watchdog import Watchdog
from app.cluster import driver
from app.cluster.address import host_and_port
from app.cluster.messages import LOCAL, ClusterConfig, ClusterState, Demands
from app.limits import LIMITS

logger = logging.getLogger(__name__)

_SECONDS_TO_CONNECT = 3
_SECONDS_BETWEEN_RETRIES = 1
_SECONDS_BETWEEN_DRIVERS = 10  # that could not join, since each imports Ray
_SECONDS_OF_SILENCE = 15


class ClusterLink:
    def __init__(self, address: str, on_change: Callable[[], None]) -> None:
        self.address, self._on_change = address, on_change
        self._state = ClusterState(
            problem="Ray is starting." if address == LOCAL else f"Joining the cluster at {address}."
        )
        self._last_heard = 0.0
        self._demands: Demands = {}
        self._driver: Child | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="cluster", daemon=True)
        self._thread.start()

    @property
    def state(self) -> ClusterState:
        """Returns the last known state. Running jobs need no driver, so a silent one's nodes still count."""
        state = self._state
        if not state.problem and time.monotonic() - self._last_heard > _SECONDS_OF_SILENCE:
            return replace(state, problem=f"The cluster at {self.address} has stopped answering.")
        return state

    def request(self, demands: Demands) -> None:
        with self._lock:
            if demands != self._demands and self._driver:
                self._driver.send(demands)
                self._demands = demands

    def close(self) -> None:
        """Ends the driver. Ray then takes back what it held, and a cluster that it started ends too."""
        with self._lock:
            self._closed.set()
            if self._driver:
                self._driver.kill()
        self._thread.join()

    def _keep_connected(self) -> None:
        pause = 0
        while not self._closed.wait(pause):
            if problem := self._unreachable():
                self._update(ClusterState(problem=problem))
                pause = _SECONDS_BETWEEN_RETRIES
                continue
            try:
                self._drive()
                pause = _SECONDS_BETWEEN_DRIVERS
            except (ChildDiedError, OSError) as death:
                if not self._closed.is_set():
                    self._update(ClusterState(problem=f"The connection to Ray ended: its process {death}."))
                pause = _SECONDS_BETWEEN_RETRIES

    def _unreachable(self) -> str | None:
        """Returns why the head cannot be reached, if so. Ray itself would take minutes to say."""
        try:
            if self.address != LOCAL:
                socket.create_connection(host_and_port(self.address), _SECONDS_TO_CONNECT).close()
        except OSError as error:
            return (
                f"The cluster at {self.address} cannot be reached: {error.strerror or error}. "
                "Check that its head is running. Jobs wait, and start once it answers."
            )
        return None

    def _drive(self) -> None:
        with closing(Child(driver.serve)) as child:
            child.send(ClusterConfig(self.address, Watchdog.hang_seconds, self._variables()))
            with self._lock:
                if self._closed.is_set():
                    return
                self._driver, self._demands = child, {}
            try:
                while not (state := child.receive(usual_seconds=1)).problem:
                    self._update(state)
                self._update(state)
            finally:
                with self._lock:
                    self._driver = None

    def _variables(self) -> dict[str, str]:
        limits = {
            limit.variable: os.environ[limit.variable] for limit in LIMITS if limit.variable in os.environ
        }
        # A cluster that the driver starts has a home of its own, but compiled kernels are kept in the user's.
        return limits | ({"HOME": str(Path.home())} if self.address == LOCAL else {})

    def _update(self, state: ClusterState) -> None:
        self._last_heard = time.monotonic()
        before, self._state = self._state, state
        if state != before:
            _log_changes(before, state)
            self._on_change()


def _log_changes(before: ClusterState, state: ClusterState) -> None:
    if state.problem and state.problem != before.problem:
        logger.warning("%s", state.problem)
    known = {node.id: node for node in before.nodes}
    for node in state.nodes:
        earlier = known.pop(node.id, None)
        if node.problem and not (earlier and earlier.problem == node.problem):
            logger.warning("The node `%s`: %s", node.name, node.problem)
        if node.devices and not (earlier and earlier.devices):
            logger.info("The node `%s` takes jobs. Cores: %d, GPUs: %d.", node.name, node.cores, node.gpus)
    for node in known.values():
        logger.warning("The node `%s` is gone.", node.name)
