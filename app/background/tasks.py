"""Runs imports, evaluations, baselines, downloads, ONNX conversions and quantising as one kind of task.

A task waits in a queue, runs in a child process, reports its progress, and can be cancelled. When the server
or the child dies, it starts over if all that it needs is stored, and fails if it came with an upload.
"""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from shutil import rmtree
from typing import Any, Protocol, TypeVar, cast

from app.background.process import Channel, Child, ChildDiedError, answer, refusal_for
from app.errors import Busy, Conflict, Refusal
from app.limits import QUEUE

logger = logging.getLogger(__name__)

T = TypeVar("T")

_MAX_DEATHS = 3


class TaskRecords(Protocol):
    """Keeps the status that outlasts a queue's tasks. Each task records its own success."""

    def unfinished(self) -> Iterable[Any]:
        """Returns the keys of the tasks that have not ended, the oldest first."""

    def note_progress(self, key: Any, share: float, /) -> None: ...

    def fail(self, key: Any, error: str, /) -> None: ...


class Task:
    """Runs `work(task)` in a thread of the server. The `folders` are removed unless it succeeds."""

    def __init__(self, key: Hashable, work: Callable[["Task"], None], folders: Sequence[Path] = ()) -> None:
        self.key, self.work, self.folders = key, work, folders
        self.records: TaskRecords | None = None
        self.stopped_by: Refusal | None = None
        self._fault: Exception | None = None
        self._child: Child | None = None
        self._ended = threading.Event()

    def call(
        self, function: Callable[..., T], *args: Any, memory_advice: str = "", report_seconds: float = 0.2
    ) -> T:
        """Returns `function(*args, progress)` from a child process. `progress` takes the share done."""
        with closing(Child(partial(_run_in_child, memory_advice, report_seconds))) as self._child:
            if self.stopped_by:  # There was no child to kill at the time.
                raise self.stopped_by
            self._child.send(partial(function, *args))
            while isinstance(message := self._child.receive(), _Progress):
                if self.records:
                    self.records.note_progress(self.key, float(message))
        if isinstance(message, Refusal):
            raise message
        return cast(T, message)

    def stop(self, reason: Refusal) -> None:
        """Kills the task's process. Whoever waits for the task gets the `reason`."""
        self.stopped_by = reason
        if self._child:
            self._child.kill()

    def wait(self, seconds: float | None = None) -> None:
        """Waits for the task to end, or for `seconds`, and raises what stopped it or made it fail."""
        self._ended.wait(seconds)
        if error := self.stopped_by or self._fault:
            raise error

    def remove_folders(self) -> None:
        for folder in self.folders:
            rmtree(folder, ignore_errors=True)


class TaskQueue:
    """Runs tasks of one kind in order, a few at once. `redo` makes a task anew from its key alone."""

    def __init__(
        self,
        kind: str,
        at_once: int,
        records: TaskRecords | None = None,
        redo: Callable[[Any], Task] | None = None,
    ) -> None:
        self._kind, self._at_once, self._records, self._redo = kind, at_once, records, redo
        self._interrupted = f"The server stopped before the {kind} had ended. Start it again."
        self._threads = ThreadPoolExecutor(at_once, kind)
        self._lock = threading.RLock()
        self._tasks: dict[Hashable, Task] = {}
        self._started = set[Task]()
        if records:
            for key in records.unfinished():
                if redo:
                    self.submit(redo(key))
                else:
                    records.fail(key, self._interrupted)

    @contextmanager
    def room(self) -> Iterator[None]:
        """Holds a place while a task is recorded and submitted, or refuses if the queue is full."""
        with self._lock:
            if len(self._tasks) >= self._at_once + QUEUE.maximum:
                subject = f"Another {self._kind} would take the queue"
                raise Busy(QUEUE.passed(subject, "Wait for some, or cancel them."))
            yield

    def submit(self, task: Task) -> Task:
        task.records = self._records
        with self._lock:
            self._threads.submit(self._run, task)
            self._tasks[task.key] = task
        return task

    def tasks(self) -> dict[Any, Task]:
        """Returns the tasks that wait or run, by their keys."""
        with self._lock:
            return dict(self._tasks)

    def cancel(self, key: Hashable) -> None:
        """Ends a task, if it has not ended, and waits for that. Its record is the caller's to remove."""
        self._stop([key], f"The {self._kind} was cancelled.")

    def close(self) -> None:
        """Ends every task. Their records stay unfinished, as after a kill, for the next start to take up."""
        self._stop(self.tasks(), self._interrupted)
        self._threads.shutdown()

    def explain(self, fault: Exception) -> Refusal:
        """Returns what the user is told about a task that failed with this exception."""
        if isinstance(fault, ChildDiedError):
            return Refusal(f"The process of this {self._kind} {fault}.")
        bug = f"The server failed with {type(fault).__name__}. Its log has the details."
        return refusal_for(fault) or Refusal(bug)

    def _stop(self, keys: Iterable[Hashable], reason: str) -> None:
        with self._lock:
            tasks = [self._tasks[key] for key in keys if key in self._tasks]
            for task in tasks:
                task.stop(Conflict(reason))
            waiting = set(tasks) - self._started
        for task in waiting:
            task.remove_folders()
            self._end(task)
        for task in tasks:
            task._ended.wait()

    def _run(self, task: Task) -> None:
        with self._lock:
            if task.stopped_by:
                return
            self._started.add(task)
        try:
            self._attempt(task)
        except Exception as fault:
            if not (isinstance(fault, ChildDiedError) or refusal_for(fault)):
                logger.exception("The %s %s failed.", self._kind, task.key)
            task.remove_folders()
            try:
                if self._records and not task.stopped_by:
                    self._records.fail(task.key, str(self.explain(fault)))
            finally:
                task._fault = fault
        finally:
            self._end(task)

    def _attempt(self, task: Task) -> None:
        for _ in range(_MAX_DEATHS - 1 if self._redo else 0):
            try:
                return task.work(task)
            except ChildDiedError as death:
                if task.stopped_by:
                    raise
                logger.warning("The process of %s %s %s. It starts over.", self._kind, task.key, death)
        return task.work(task)

    def _end(self, task: Task) -> None:
        with self._lock:
            self._started.discard(task)
            if self._tasks.get(task.key) is task:  # One that failed may have been submitted again.
                del self._tasks[task.key]
        task._ended.set()


class _Progress(float):
    """Carries the share of a task that is done from its child to the server."""


def _run_in_child(memory_advice: str, report_seconds: float, channel: Channel) -> None:
    due = 0.0

    def progress(share: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + report_seconds
            channel.send(_Progress(share))

    answer(channel, partial(channel.receive(), progress), memory_advice)
