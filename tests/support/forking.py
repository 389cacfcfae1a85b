"""Starts a server, and each of its children, as a fork of a process that has only imported their code.

The tests start about a thousand processes, and most of them would spend longer on imports than on work.
"""

import ctypes
import inspect
import multiprocessing
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
import traceback

_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_MAX_REQUEST_BYTES = 1 << 18
_CHILD_COMMAND = [sys.executable, "-P", "-c"]


class ForkedCommand:
    """Runs `layersmith ARGUMENTS`, and has what the tests use of a `Popen`."""

    def __init__(self, arguments, variables, log):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tests.support.preloaded", __name__])
        reading, writing = context.Pipe(duplex=False)
        with reading, writing:
            self._process = context.Process(target=_run_command, args=(arguments, variables, writing, log))
            self._process.start()
            self.stdout = os.fdopen(os.dup(reading.fileno()), "rb")
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("layersmith", timeout)
        return self.poll()

    def send_signal(self, how):
        if self.poll() is None:
            os.kill(self.pid, how)


def _run_command(arguments, variables, stdout, log):
    from app.cli.main import main

    os.dup2(stdout.fileno(), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    stdout.close()
    _set_environment(variables)
    _ForkingPopen.open_forker()
    subprocess.Popen = _ForkingPopen
    sys.argv[1:] = arguments
    main()


class _ForkingPopen(subprocess.Popen):
    """A server has threads and so cannot fork. It asks a copy of itself from before it had any."""

    _lock = threading.Lock()

    @classmethod
    def open_forker(cls):
        # Orphans become the server's own children, so it waits for them and kills them as it always does.
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
        cls._forker, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            _in_fork(_serve_forks, theirs)

    def _execute_child(self, *arguments):
        asked = inspect.signature(super()._execute_child).bind(*arguments).arguments
        if asked["args"][:3] != _CHILD_COMMAND:
            return super()._execute_child(*arguments)
        pipes = {name: asked[name] for name in asked if name.startswith(("p2c", "c2p", "err"))}
        with self._lock:
            request = pickle.dumps((asked["args"][3:], asked["env"], asked["start_new_session"]))
            socket.send_fds(self._forker, [request], [pipes["p2cread"], pipes["c2pwrite"]])
            self.pid, self._child_created = int(self._forker.recv(32)), True
        return self._close_pipe_fds(**pipes)


def _serve_forks(server):
    os.closerange(3, server.fileno())
    os.closerange(server.fileno() + 1, 1024)
    os.dup2(2, 1)
    os.setsid()
    while True:
        request, pipes, *_ = socket.recv_fds(server, _MAX_REQUEST_BYTES, 2)
        if not request:
            return
        os.waitpid(_in_fork(_fork_orphan, server, pipes, *pickle.loads(request)), 0)
        for pipe in pipes:
            os.close(pipe)


def _fork_orphan(*arguments):
    _in_fork(_run_child, os.getpid(), *arguments)


def _run_child(parent, server, pipes, command, variables, has_own_session):
    for standard, pipe in enumerate(pipes):
        os.dup2(pipe, standard)
        os.close(pipe)
    sys.stdin = os.fdopen(0)
    if has_own_session:
        os.setsid()
    _set_environment(variables)
    while os.getppid() == parent:
        time.sleep(0.001)
    _prctl(_PR_SET_NAME, b"child")
    with server:
        server.send(str(os.getpid()).encode())
    code, *sys.argv[1:] = command
    exec(code, {"__name__": "__main__"})


def _in_fork(function, *arguments):
    if pid := os.fork():
        return pid
    try:
        function(*arguments)
    except ConnectionError:  # The server was killed.
        pass
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _set_environment(variables):
    os.environ.clear()
    os.environ.update(variables)


def _prctl(option, value):
    assert ctypes.CDLL(None).prctl(option, value) == 0
