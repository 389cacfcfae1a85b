"""Starts child processes that exchange Python objects with the server and end when it does.

Both ends of each pipe are our own code; no byte that a user sent is ever unpickled.
"""

import ctypes
import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import IO, Any, ParamSpec, TypeVar, cast

from app.background.piping import read_exactly, read_streaming, read_whole, write_message
from app.background.watchdog import Watchdog
from app.common.disk import disk_full_behind
from app.errors import Refusal
from engine.errors import EngineError

P = ParamSpec("P")
T = TypeVar("T")

# The engine runs its own threads; a BLAS pool beside them would only spin.
_ONE_BLAS_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# On a core that they share, the server then gets three quarters of the time.
YIELDING_NICENESS = 5
# Imports make little garbage, and looking for it would take a tenth of a child's start.
_CHILD_CODE = "import gc; gc.disable(); from app.background.process import run_child; run_child()"
_PR_SET_PDEATHSIG = 1
_KILLED = "was killed (SIGKILL), as happens when the machine runs out of memory"

# Linux ends a child with the thread that started it, so all are started by one that lasts.
_STARTER = ThreadPoolExecutor(1, "starter")


class ChildDiedError(Exception):
    """The process is gone. The message completes "It ..."."""

    @property
    def may_lack_memory(self) -> bool:
        return str(self) == _KILLED


class Channel:
    """Sends and receives messages at the child's end of the pipes."""

    def __init__(self) -> None:
        self._outgoing = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # A stray print must not land among the messages.
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: object) -> None:
        write_message(self._outgoing, message)

    def receive(self) -> Any:
        return self._inbox.get()

    def waiting(self) -> Iterator[Any]:
        """Yields the messages that have already arrived."""
        while not self._inbox.empty():
            yield self._inbox.get()

    def _listen(self) -> None:
        try:
            while True:
                self._inbox.put(read_whole(sys.stdin.buffer))
        except (EOFError, pickle.UnpicklingError):
            pass  # The pipe closes however the server ends, kill -9 included.
        except BaseException:
            traceback.print_exc()
        os._exit(1)


def answer_calls(channel: Channel) -> None:
    """Serves `Child.call`, as a child's main function."""
    # A table's rows are many short-lived lists, and each collection would walk through its long columns.
    gc.set_threshold(50_000)
    while True:
        function, args, kwargs = channel.receive()
        answer(channel, partial(function, *args, **kwargs))


def refusal_for(error: Exception, memory_advice: str = "") -> Refusal | None:
    """Returns what to tell the user, in a form that a pipe can carry, or None if the error is a bug."""
    if full := disk_full_behind(error):
        return full
    if isinstance(error, Refusal | EngineError):
        return Refusal(str(error))
    if isinstance(error, MemoryError):
        return Refusal(f"There is not enough memory for this. {memory_advice}".rstrip())
    if isinstance(error, OSError):  # Its whole text would name a path on the server.
        return Refusal(f"Data could not be read or written: {error.strerror or error}.")
    return None


def answer(channel: Channel, call: Callable[[], object], memory_advice: str = "") -> None:
    """Sends what the call returns, or its refusal. A bug ends the child, with a traceback in the log."""
    try:
        channel.send(call())
    except Exception as error:
        if not (refusal := refusal_for(error, memory_advice)):
            raise
        channel.send(refusal)


class Child:
    """Starts a fresh interpreter that runs `main(channel)` and imports only what that needs.

    One that hangs while it is waited for is killed, and then counts as having died. One that `yields` has a
    lower priority than the server, for work that keeps every core busy for long.
    """

    def __init__(self, main: Callable[[Channel], None] = answer_calls, *, yields: bool = False) -> None:
        self._process = _STARTER.submit(
            subprocess.Popen,
            [sys.executable, "-P", "-c", _CHILD_CODE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **_ONE_BLAS_THREAD, "PYTHONPATH": os.pathsep.join(sys.path)},
            # Either keeps Ctrl-C for the server, which then lets its workers save. But Linux may share the
            # cores out by session, and then priorities count only within one.
            start_new_session=not yields,
            process_group=0 if yields else None,
        ).result()
        self._outgoing = cast(IO[bytes], self._process.stdin)
        self._incoming = cast(IO[bytes], self._process.stdout)
        self.pid = self._process.pid
        if yields:
            _lower_priority(self.pid)
        self._watchdog = Watchdog(self.pid, self.kill)
        self.send(main)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: object) -> None:
        """Sends a message, unless the child is gone: `receive` is what reports that."""
        try:
            with suppress(BrokenPipeError), self._watchdog.waiting():
                write_message(self._outgoing, message)
        except Refusal:  # A tensor was damaged, and the child is left with half a message.
            self.kill()
            self._process.wait()
            raise

    def receive(self, usual_seconds: float | None = None) -> Any:
        """Returns the next message. With `usual_seconds`, a child in an endless loop is ended too."""
        with self._reading(usual_seconds):
            return read_streaming(self._incoming, self._read)

    def _read(self, size: int) -> bytes:
        with self._reading():
            return read_exactly(self._incoming, size)

    @contextmanager
    def _reading(self, usual_seconds: float | None = None) -> Iterator[None]:
        with self._watchdog.waiting(usual_seconds):
            try:
                yield
            except (EOFError, pickle.UnpicklingError):
                code = self._process.wait()
                raise ChildDiedError(self._watchdog.verdict or _describe_exit(code)) from None

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a module-level function in the child."""
        self.send((function, args, kwargs))
        if isinstance(reply := self.receive(), Refusal):
            raise reply
        return cast(T, reply)

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._watchdog.close()
        self.kill()
        self._process.wait()
        self._incoming.close()
        with suppress(BrokenPipeError):
            self._outgoing.close()


def _lower_priority(pid: int) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError):  # `receive` reports a child that has died.
            os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, 0) + YIELDING_NICENESS)


def call_in_child(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs one call in a process of its own, so that its time and memory are not the server's."""
    with closing(Child()) as child:
        return child.call(function, *args, **kwargs)


def run_child() -> None:
    if sys.platform == "linux":
        # The closing pipe is not heard by a child that is stopped, or stuck with the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    channel = Channel()
    try:
        main = channel.receive()
        gc.freeze()
        gc.enable()
        main(channel)
    except BrokenPipeError:
        pass
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # A normal exit would wait for the lock that the listening thread holds on stdin.


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"stopped with exit code {code} (the server's log has the details)"
    if -code == signal.SIGKILL:
        return _KILLED
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"
