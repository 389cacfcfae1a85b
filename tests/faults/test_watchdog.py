"""A child that hangs is ended, one that is slow is not, and none outlives its server."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from itertools import repeat

import psutil
import pytest

from app.background.process import Child, ChildDiedError
from app.background.watchdog import Watchdog
from tests.support.client import until
from tests.support.processes import is_running
from tests.support.server import ROOT

# It never ends, and holds the interpreter's lock, so no other thread of the child runs.
ENDLESS_CALL = (re.fullmatch, ("(a|aa)+", "a" * 200 + "b"), {})


@pytest.fixture
def child(monkeypatch):
    monkeypatch.setattr(Watchdog, "patience", 0.24)
    with closing(Child()) as child:
        child.call(os.getpid)
        yield child


def parent(code):
    """A process that stands for the server, with a `child`. It prints that one's pid first."""
    start = "from app.background.process import *; child = Child(); print(child.call(os.getpid), flush=True)"
    command = [
        sys.executable,
        "-c",
        f"from app.background.watchdog import *; Watchdog.patience = 1; {start}; {code}",
    ]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_a_child_that_waits_for_ever_is_ended_but_an_idle_one_is_not(child):
    time.sleep(3 * Watchdog.patience)
    assert child.call(os.getpid) == child.pid
    with pytest.raises(ChildDiedError, match=r"hung \(it did nothing for 0.24 seconds\)"):
        child.call(signal.pause)


@pytest.mark.parametrize("size", [1, 1 << 22], ids=["receiving", "sending"])
def test_a_stopped_child_is_ended(child, size):
    os.kill(child.pid, signal.SIGSTOP)
    with pytest.raises(ChildDiedError, match="hung"):
        child.call(len, bytes(size))


def test_a_busy_child_is_left_alone_though_silent_and_throttled(child):
    done = threading.Event()

    def throttle():
        while not done.is_set():
            for how, seconds in ((signal.SIGSTOP, 0.06), (signal.SIGCONT, 0.03)):
                os.kill(child.pid, how)
                time.sleep(seconds)

    child.send((sum, (repeat(0, 1 << 62),), {}))
    throttling = threading.Thread(target=throttle)
    throttling.start()
    threading.Timer(12 * Watchdog.patience, lambda: (done.set(), throttling.join(), child.kill())).start()
    with pytest.raises(ChildDiedError, match="SIGKILL"):
        child.receive()


def test_a_busy_child_is_ended_when_it_takes_far_longer_than_usual(child):
    child.send(ENDLESS_CALL)
    with pytest.raises(ChildDiedError, match=r"spent 2 seconds on what had taken 0\.001"):
        child.receive(usual_seconds=0.001)


def test_nothing_is_ended_because_the_whole_machine_stood_still():
    with parent("print(child.call(os.kill, child.pid, signal.SIGSTOP), flush=True); child.close()") as server:
        child = psutil.Process(int(server.stdout.readline()))
        until(lambda: child.status() == psutil.STATUS_STOPPED, "the child to stop")
        time.sleep(0.2)  # The watchdog has seen it so.
        server.send_signal(signal.SIGSTOP)
        time.sleep(2)
        server.send_signal(signal.SIGCONT)
        time.sleep(0.1)  # The watchdog wakes first.
        child.resume()
        assert server.stdout.readline() == "None\n"


@pytest.mark.parametrize("is_stopped", [False, True], ids=["stuck", "stopped"])
def test_a_child_that_cannot_hear_still_ends_with_its_server(is_stopped):
    with parent(f"import re; child.send((re.fullmatch, {ENDLESS_CALL[1]}, {{}})); input()") as server:
        child = psutil.Process(int(server.stdout.readline()))
        spent = child.cpu_times().user
        until(lambda: child.cpu_times().user > spent + 0.03, "the call to start")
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
    with closing(children[0]) as child:
        assert child.call(time.sleep, 0.1) is None
