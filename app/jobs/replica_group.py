"""Makes several workers that train one job look like one to the supervisor."""

import itertools
import queue
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from app.background.process import ChildDiedError
from app.jobs.executor import Worker
from app.jobs.messages import Assignment, Commands, Ended, Listening, Notice, PeerLost, ReplicaIdentity
from engine.backends.mesh import Address, new_secret

_SECONDS_FOR_THE_CAUSE = 2


class ReplicaGroup:
    """The first member leads, and its events are the group's. When any member is lost, so is the group.

    An assignment's device is for every member, or is a list such as `cuda:0,cuda:1`.
    """

    def __init__(self, members: Sequence[Worker]) -> None:
        self.members = members
        self._commands, self._addresses = Commands(), tuple[Address, ...]()
        self._sending = threading.Lock()
        self._watchers: list[threading.Thread] = []
        self._notices: queue.SimpleQueue[Notice] = queue.SimpleQueue()
        self._failures: queue.SimpleQueue[Ended | ChildDiedError] = queue.SimpleQueue()
        self._is_killed = False

    @property
    def pid(self) -> int:
        return self.members[0].pid

    def send(self, message: object) -> None:
        if isinstance(message, Assignment):
            self._assign(message)
        else:
            assert isinstance(message, Commands)
            self._command(message)

    def receive(self, usual_seconds: float | None = None) -> Any:
        if not self._addresses and (failure := self._introduce()):
            return failure
        if not self._notices.empty():
            return self._notices.get()
        try:
            event = self.members[0].receive(usual_seconds)
        except ChildDiedError as death:
            return self._cause(death, seconds=0)
        if isinstance(event, PeerLost):
            return self._cause(
                ChildDiedError(event.message), 0 if self._is_killed else _SECONDS_FOR_THE_CAUSE
            )
        return event

    def kill(self) -> None:
        self._is_killed = True
        for member in self.members:
            member.kill()

    def close(self) -> None:
        self.kill()
        for watcher in self._watchers:
            watcher.join()
        for member in self.members:
            member.close()

    def _assign(self, assignment: Assignment) -> None:
        secret, devices = new_secret(), itertools.cycle(assignment.settings.device.split(","))
        for rank, (member, device) in enumerate(zip(self.members, devices, strict=False)):
            settings = assignment.settings.replace(device=device)
            own = replace(assignment, settings=settings, replica=ReplicaIdentity(rank, secret))
            member.send(replace(own, weights={}, state={}) if rank else own)

    def _command(self, commands: Commands | None = None) -> None:
        with self._sending:
            self._commands = replace(commands or self._commands, replicas=self._addresses)
            for member in self.members:
                member.send(self._commands)

    def _introduce(self) -> Ended | None:
        """Tells each member where the others listen, or returns the last event of one that failed."""
        addresses = []
        for member in self.members:
            event: Listening | Ended = member.receive()
            if isinstance(event, Ended):
                return event
            addresses.append(event.address)
        self._addresses = tuple(addresses)
        self._command()
        for rank in range(1, len(self.members)):
            self._watchers.append(threading.Thread(target=self._watch, args=(rank,), daemon=True))
            self._watchers[-1].start()
        return None

    def _watch(self, rank: int) -> None:
        """Relays a follower's notices, and kills the leader if it fails, which might wait for ever."""
        try:
            while isinstance(event := self.members[rank].receive(), Notice):
                self._notices.put(Notice(f"Replica {rank + 1}: {event.message}"))
            if isinstance(event, PeerLost) or event.error is None:
                return  # The cause, if there is one, lies with another member.
            self._failures.put(event)
        except ChildDiedError as death:
            self._failures.put(death)
        self.members[0].kill()

    def _cause(self, symptom: ChildDiedError, seconds: float) -> Ended:
        """Returns or raises the follower's failure that explains the leader's, else raises the leader's."""
        try:
            failure = self._failures.get(timeout=seconds)
        except queue.Empty:
            raise symptom from None
        if isinstance(failure, ChildDiedError):
            raise failure
        return failure
