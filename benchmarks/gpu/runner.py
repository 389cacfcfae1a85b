"""Runs checks in child processes, each replaced after a failure, because a fault poisons a CUDA context."""

import gc
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from benchmarks.gpu.without_pytorch import hide_pytorch

Result = dict[str, Any]


class Check(NamedTuple):
    """`run` returns its figures, which pass unless they hold another `status`, or it raises."""

    name: str
    run: Callable[[], Result]
    uses_pytorch: bool = False  # No other check can import it.
    max_seconds: float = 150


def failed(reason: str) -> Result:
    return {"status": "failed", "reason": reason}


def not_run(reason: str) -> Result:
    return {"status": "not run", "reason": reason}


def run_checks(checks: Sequence[Check], seconds: float, jobs: int = 1) -> Iterator[Result]:
    """Yields each check's result as it ends. Whatever has not ended after `seconds` fails."""
    deadline, waiting = time.monotonic() + seconds, deque(checks)
    workers = [_Worker() for _ in range(jobs)]
    try:
        while True:
            for worker in workers:
                if waiting and not worker.check and time.monotonic() < deadline:
                    worker.start(waiting.popleft(), deadline)
            if not (busy := [worker for worker in workers if worker.check]):
                break
            wait([worker.pipe for worker in busy], min(worker.deadline for worker in busy) - time.monotonic())
            yield from filter(None, (worker.result() for worker in busy))
    finally:
        for worker in workers:
            worker.stop()
    for check in waiting:
        yield {"name": check.name, **failed("There was no time left to run it.")}


class _Worker:
    pipe: Connection

    def __init__(self) -> None:
        self.check: Check | None = None
        self.deadline = self._started = 0.0
        self._process: multiprocessing.process.BaseProcess | None = None
        self._has_pytorch = False

    def start(self, check: Check, deadline: float) -> None:
        self.check, self._started = check, time.monotonic()
        self.deadline = min(deadline, self._started + check.max_seconds)
        if not (self._process and self._process.is_alive() and self._has_pytorch == check.uses_pytorch):
            self.stop()
            context, self._has_pytorch = multiprocessing.get_context("spawn"), check.uses_pytorch
            self.pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, check.uses_pytorch))
            self._process.start()
            theirs.close()
        self.pipe.send(check.run)

    def result(self) -> Result | None:
        """Returns None while the check still runs and has time left."""
        assert self.check
        if self.pipe.poll():
            try:
                result = self.pipe.recv()
            except (EOFError, ConnectionResetError):
                result = failed("Its process died.")
        elif time.monotonic() < self.deadline:
            return None
        else:
            result = failed("It ran out of time.")
        if result["status"] == "failed":
            self.stop()
        name, self.check = self.check.name, None
        return {"name": name, **result, "seconds": round(time.monotonic() - self._started, 2)}

    def stop(self) -> None:
        if self._process and self._process.pid:
            self._process.kill()
            with suppress(ProcessLookupError):  # It may not have made its group yet.
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.join()
            self.pipe.close()
        self._process = None


def _serve(pipe: Connection, has_pytorch: bool) -> None:
    # With a group of its own, what it starts ends with it, and cannot keep the GPU busy under a timing.
    os.setpgid(0, 0)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if not has_pytorch:
        hide_pytorch()
    while True:
        run = pipe.recv()
        try:
            pipe.send({"status": "passed", **run()})
        except Exception as error:
            pipe.send({**failed(f"{type(error).__name__}: {error}"), "traceback": traceback.format_exc()})
        gc.collect()  # Cycles hold device memory, which the next check needs.


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.killpg(0, signal.SIGKILL)
