"""What imports, evaluations, downloads and conversions all get from their queue."""

import errno
import signal
import threading
from contextlib import closing

import pytest

from app.background.process import ChildDiedError, refusal_for
from app.background.tasks import Task, TaskQueue
from app.errors import Busy, Conflict, DiskFull, NotFound, Refusal
from app.limits import QUEUE
from engine.errors import ConfigError


class Records:
    def __init__(self, *unfinished):
        self.unfinished = lambda: unfinished
        self.errors, self.shares, self.has_progress = {}, [], threading.Event()

    def note_progress(self, key, share):
        self.shares.append(share)
        self.has_progress.set()

    def fail(self, key, error):
        self.errors[key] = error


def stall(progress):
    progress(0.5)
    signal.pause()


def test_cancelling_ends_a_task_and_its_files_and_makes_room(monkeypatch, tmp_path):
    monkeypatch.setenv(QUEUE.variable, "1")
    records, started = Records(), []

    def submit(key):
        with queue.room():
            (tmp_path / key).mkdir()
            return queue.submit(
                Task(key, lambda task: (started.append(key), task.call(stall)), [tmp_path / key])
            )

    with closing(TaskQueue("import", 1, records)) as queue:
        running, waiting = submit("running"), submit("waiting")
        with pytest.raises(Busy, match="Another import would take the queue past the limit of 1"):
            submit("refused")
        assert records.has_progress.wait(60)
        queue.cancel("waiting")
        left = submit("left")
        assert sorted(each.name for each in tmp_path.iterdir()) == ["left", "running"]
    assert (started, records.shares, records.errors, [*tmp_path.iterdir()]) == (["running"], [0.5], {}, [])
    for task, reason in ((waiting, "was cancelled"), (running, "server stopped"), (left, "server stopped")):
        with pytest.raises(Conflict, match=reason):
            task.wait()


@pytest.mark.parametrize("can_redo", [True, False])
def test_a_task_starts_over_after_a_restart_only_if_it_can_be_made_anew(can_redo):
    records, done = Records(1, 2), []
    redo = (lambda key: Task(key, lambda _: done.append(key))) if can_redo else None
    with closing(TaskQueue("import", 1, records, redo)) as queue:
        queue.submit(Task(3, lambda _: done.append(3))).wait()
    assert (done, list(records.errors)) == (([1, 2, 3], []) if can_redo else ([3], [1, 2]))


@pytest.mark.parametrize(
    ("fault", "can_redo", "attempts", "error"),
    [
        (ChildDiedError("hung"), True, 3, "The process of this import hung."),
        (ChildDiedError("hung"), False, 1, "The process of this import hung."),
        (Refusal("No."), True, 1, "No."),
        (KeyError("secret"), True, 1, "The server failed with KeyError. Its log has the details."),
    ],
)
def test_a_failure_is_recorded_and_only_a_death_is_tried_again(fault, can_redo, attempts, error):
    records, calls = Records(), []

    def work(task):
        calls.append(task)
        raise fault

    with closing(TaskQueue("import", 1, records, print if can_redo else None)) as queue:
        with pytest.raises(type(fault)):
            queue.submit(Task(1, work)).wait()
        assert (len(calls), records.errors, queue.tasks()) == (attempts, {1: error}, {})


@pytest.mark.parametrize(
    ("error", "kind", "text"),
    [
        (NotFound("Gone."), Refusal, "Gone."),
        (ConfigError("Too wide."), Refusal, "Too wide."),
        (MemoryError(), Refusal, "There is not enough memory for this. Use less."),
        (OSError(errno.ENOSPC, "No space", "/secret"), DiskFull, "The disk is full"),
        (OSError(errno.EIO, "Bad disk", "/secret"), Refusal, "Data could not be read or written: Bad disk."),
    ],
)
def test_what_is_no_bug_becomes_a_refusal(error, kind, text):
    refusal = refusal_for(error, "Use less.")
    assert type(refusal) is kind and str(refusal).startswith(text) and "secret" not in str(refusal)
