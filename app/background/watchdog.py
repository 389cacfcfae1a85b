"""Tells a child process that hangs from one that is only slow."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

Clock = Callable[[threading.Event, float], bool]
"""Lets some seconds pass, unless the event is set, and returns whether it is."""

_POLLS = 12  # in the time that a child may stand still

# A busy child is stuck once it has taken this many times as long as before, and as it may stand still.
_TIMES_THE_USUAL = 100
_TIMES_THE_HANG = 10


@dataclass(eq=False)
class _Wait:
    usual_seconds: float | None
    polls: int = 0
    idle_polls: int = 0
    work_done: float | None = None


class Watchdog:
    """Kills a child that hangs. It counts polls and reads no clock, so a machine's sleep costs only one."""

    hang_seconds = 60.0
    """A child that is waited for may use no processor time at all for this many seconds."""
    sleep: Clock = threading.Event.wait

    def __init__(self, pid: int, kill: Callable[[], None]) -> None:
        self.verdict: str | None = None
        """Says why the child was killed, if it was, in words that complete "It ..."."""
        self._pid, self._kill = pid, kill
        self._waits: set[_Wait] = set()
        self._closed = threading.Event()
        threading.Thread(
            target=self._watch, args=[Watchdog.sleep], name=f"watchdog {pid}", daemon=True
        ).start()

    @contextmanager
    def waiting(self, usual_seconds: float | None = None) -> Iterator[None]:
        """Watches the child. Without `usual_seconds`, one that works may take as long as it likes."""
        self._waits.add(wait := _Wait(usual_seconds))
        try:
            yield
        finally:
            self._waits.remove(wait)

    def close(self) -> None:
        self._closed.set()

    def _watch(self, sleep: Clock) -> None:
        while not sleep(self._closed, self.hang_seconds / _POLLS):
            for wait in list(self._waits):
                if verdict := self._poll(wait):
                    self.verdict = verdict
                    self._kill()
                    return

    def _poll(self, wait: _Wait) -> str | None:
        before, wait.work_done = wait.work_done, _work_done(self._pid)
        is_idle = before is not None and wait.work_done == before
        wait.polls += 1
        wait.idle_polls = wait.idle_polls + 1 if is_idle else 0
        if wait.idle_polls >= _POLLS:
            return f"hung (it did nothing for {self.hang_seconds:g} seconds) and was ended"
        if wait.usual_seconds is not None:
            limit = max(_TIMES_THE_USUAL * wait.usual_seconds, _TIMES_THE_HANG * self.hang_seconds)
            if wait.polls * self.hang_seconds / _POLLS > limit:
                return (
                    f"hung (it spent {limit:,.0f} seconds on what had taken {wait.usual_seconds:.2g}) "
                    "and was ended"
                )
        return None


def _work_done(pid: int) -> float | None:
    """Returns processor seconds, or None for a process that has ended or may only lack a core."""
    import psutil  # Here, since every child imports this module and none of them watches.

    try:
        process = psutil.Process(pid)
        # Outside Linux, sleepers are "running" too.
        if process.status() == psutil.STATUS_RUNNING and psutil.LINUX:
            return None
        # On Windows, a virtual environment's python only starts the real one.
        return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))
    except psutil.Error:
        return None
