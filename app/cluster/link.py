"""The server's hold on the cluster: it keeps a driver running, and knows what that last saw."""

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
from app.cluster.messages import LOCAL, Terms, View, Wanted
from app.limits import LIMITS

logger = logging.getLogger(__name__)

_SECONDS_TO_CONNECT = 3
_SECONDS_BETWEEN_KNOCKS = 1
_SECONDS_BETWEEN_DRIVERS = 10  # that could not join, since each imports Ray
_SECONDS_OF_SILENCE = 15


class Link:
    def __init__(self, address: str, on_change: Callable[[], None]) -> None:
        self.address, self._on_change = address, on_change
        self._view = View(
            problem="Ray is starting." if address == LOCAL else f"Joining the cluster at {address}."
        )
        self._heard = 0.0
        self._wanted: Wanted = {}
        self._driver: Child | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="cluster", daemon=True)
        self._thread.start()

    @property
    def view(self) -> View:
        """A silent driver waits for the head. Jobs that run need neither, so its nodes still count."""
        view = self._view
        if not view.problem and time.monotonic() - self._heard > _SECONDS_OF_SILENCE:
            return replace(view, problem=f"The cluster at {self.address} has stopped answering.")
        return view

    def want(self, wanted: Wanted) -> None:
        with self._lock:
            if wanted != self._wanted and self._driver:
                self._driver.send(wanted)
                self._wanted = wanted

    def close(self) -> None:
        """Ray takes back what a driver held, and a cluster that it started ends with it."""
        with self._lock:
            self._closed.set()
            if self._driver:
                self._driver.kill()
        self._thread.join()

    def _keep(self) -> None:
        pause = 0
        while not self._closed.wait(pause):
            if problem := self._unreachable():
                self._see(View(problem=problem))
                pause = _SECONDS_BETWEEN_KNOCKS
                continue
            try:
                self._drive()
                pause = _SECONDS_BETWEEN_DRIVERS
            except (ChildDiedError, OSError) as death:
                if not self._closed.is_set():
                    self._see(View(problem=f"The connection to Ray ended: its process {death}."))
                pause = _SECONDS_BETWEEN_KNOCKS

    def _unreachable(self) -> str | None:
        """Ray itself would try for minutes before it said so."""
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
            child.send(Terms(self.address, Watchdog.patience, self._variables()))
            with self._lock:
                if self._closed.is_set():
                    return
                self._driver, self._wanted = child, {}
            try:
                while not (view := child.receive(usual_seconds=1)).problem:
                    self._see(view)
                self._see(view)
            finally:
                with self._lock:
                    self._driver = None

    def _variables(self) -> dict[str, str]:
        limits = {
            limit.variable: os.environ[limit.variable] for limit in LIMITS if limit.variable in os.environ
        }
        # A cluster that the driver starts has a home of its own, but compiled kernels are kept in the user's.
        return limits | ({"HOME": str(Path.home())} if self.address == LOCAL else {})

    def _see(self, view: View) -> None:
        self._heard = time.monotonic()
        before, self._view = self._view, view
        if view != before:
            _log_changes(before, view)
            self._on_change()


def _log_changes(before: View, view: View) -> None:
    if view.problem and view.problem != before.problem:
        logger.warning("%s", view.problem)
    known = {node.id: node for node in before.nodes}
    for node in view.nodes:
        earlier = known.pop(node.id, None)
        if node.problem and not (earlier and earlier.problem == node.problem):
            logger.warning("The node `%s`: %s", node.name, node.problem)
        if node.devices and not (earlier and earlier.devices):
            logger.info("The node `%s` takes jobs. Cores: %d, GPUs: %d.", node.name, node.cores, node.gpus)
    for node in known.values():
        logger.warning("The node `%s` is gone.", node.name)
