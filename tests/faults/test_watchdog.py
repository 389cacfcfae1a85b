"""A child that hangs is ended, one that is slow is not, and none outlives its server."""

import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import psutil
import pytest

from app.background.process import Child, ChildDiedError
from app.background.watchdog import Watchdog
from tests.support.client import until
from tests.support.processes import is_running
from tests.support.server import ROOT

# It never ends, and holds the interpreter's lock, so no other thread of the child runs.
ENDLESS_CALL = (re.fullmatch, ("(a|aa)+", "a" * 200 + "b"), {})


POLL = 5  # seconds between two polls, when `hang_seconds` is 60


class Clock:
    """A watchdog's time, which passes only when a test says so."""

    def __init__(self):
        self._asleep, self._alarm = threading.Event(), threading.Semaphore(0)
        self._sleeper = self._left = None

    def sleep(self, closed, seconds):
        self._sleeper, self._left = threading.current_thread(), seconds
        self._asleep.set()
        self._alarm.acquire()
        return closed.is_set()

    def jump(self, seconds):
        """Lets so much time pass at once, and returns when the watchdog sleeps again or has ended."""
        self._settle()
        self._left -= seconds
        if self._left <= 0:
            self._asleep.clear()
            self._alarm.release()
            self._settle()

    def run(self, seconds):
        for _ in range(seconds):
            self.jump(1)

    def _settle(self):
        while not self._asleep.wait(0.01) and (self._sleeper is None or self._sleeper.is_alive()):
            pass


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(Watchdog, "hang_seconds", 60.0)
    monkeypatch.setattr(Watchdog, "sleep", (clock := Clock()).sleep)
    return clock


@pytest.fixture
def child(clock):
    with closing(Child()) as child:
        child.call(os.getpid)
        yield child
    clock.jump(POLL)  # Its watchdog sees that it is closed.


def begin(child, method, *args):
    """Returns the future of a call in another thread, once the watchdog knows that it waits."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(method, *args)
    pool.shutdown(wait=False)
    until(lambda: child._watchdog._waits, "the wait to begin")
    return future


def stop(child):
    (process := psutil.Process(child.pid)).suspend()
    until(lambda: process.status() == psutil.STATUS_STOPPED, "the child to stop")


def work_a_little(process):
    spent = process.cpu_times().user
    until(lambda: process.cpu_times().user > spent + 0.03, "the child to work")


def is_spared(child):
    return child._watchdog.verdict is None and child.alive


def parent(code):
    """Returns a process that stands for the server, with a `child`. It prints that one's pid first."""
    start = "from app.background.process import *; child = Child(); print(child.call(os.getpid), flush=True)"
    command = [sys.executable, "-c", f"{start}; {code}"]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_a_child_that_waits_for_ever_is_ended_but_an_idle_one_is_not(child, clock):
    clock.run(180)
    assert child.call(os.getpid) == child.pid
    call = begin(child, child.call, signal.pause)
    until(lambda: clock.run(70) or call.done(), "the child to be ended")
    with pytest.raises(ChildDiedError, match=r"hung \(it did nothing for 60 seconds\)"):
        call.result()


@pytest.mark.parametrize("is_sending", [False, True], ids=["receiving", "sending"])
def test_a_stopped_child_is_ended_after_its_time_and_no_sooner(child, clock, is_sending):
    stop(child)
    call = begin(child, child.call, len, bytes(1 << 22)) if is_sending else begin(child, child.receive)
    clock.run(60)  # The first look only notes what it has done so far.
    assert is_spared(child)
    clock.run(POLL)
    with pytest.raises(ChildDiedError, match="hung"):
        call.result(60)


def test_a_busy_child_is_left_alone_though_silent_and_throttled(child, clock):
    child.send(ENDLESS_CALL)
    begin(child, child.receive)
    process = psutil.Process(child.pid)
    for _ in range(13):  # Longer in all than any busy child that had a usual time would get.
        stop(child)
        clock.run(50)
        process.resume()
        work_a_little(process)
    assert is_spared(child)


@pytest.mark.parametrize(("usual", "limit"), [(0.001, 600), (9, 900)])
def test_a_busy_child_is_ended_when_it_takes_far_longer_than_usual(child, clock, monkeypatch, usual, limit):
    # On this clock, a real process would do no measurable work between two looks.
    work = count()
    monkeypatch.setattr("app.background.watchdog._work_done", lambda _: next(work))
    call = begin(child, child.receive, usual)
    clock.run(limit)
    assert is_spared(child)
    clock.run(POLL)
    with pytest.raises(ChildDiedError, match=f"spent {limit} seconds on what had taken {usual}"):
        call.result(60)


def test_nothing_is_ended_because_the_whole_machine_stood_still(child, clock):
    stop(child)
    child.send((os.getpid, (), {}))
    call = begin(child, child.receive, 0.001)
    clock.run(2 * POLL)
    clock.jump(24 * 3600)
    os.kill(child.pid, signal.SIGCONT)
    assert call.result(60) == child.pid


@pytest.mark.parametrize("is_stopped", [False, True], ids=["stuck", "stopped"])
def test_a_child_that_cannot_hear_still_ends_with_its_server(is_stopped):
    with parent(f"import re; child.send((re.fullmatch, {ENDLESS_CALL[1]}, {{}})); input()") as server:
        child = psutil.Process(int(server.stdout.readline()))
        work_a_little(child)
        if is_stopped:
            child.suspend()
        server.kill()
    try:
        until(lambda: not is_running(child.pid), "the child to end", 20)
    except AssertionError:
        child.kill()
        raise


def test_a_child_outlives_the_thread_that_asked_for_it():
    children = []
    thread = threading.Thread(target=lambda: (children.append(Child()), children[0].call(os.getpid)))
    thread.start()
    thread.join()
    until(lambda: not Path(f"/proc/self/task/{thread.native_id}").exists(), "the thread to be gone")
    with closing(children[0]) as child:
        assert child.call(os.getpid) == child.pid
