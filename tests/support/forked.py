"""A server that starts quickly: it is forked from a process that has only imported its code."""

import multiprocessing
import os
import sys

from tests.support.server import Server


class ForkedServer(Server):
    def launch(self, command, variables):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["app.cli.main", "app.server", __name__])
        return _Process(context, command[command.index("serve") :], variables, self._log)


class _Process:
    """What `Server` uses of a `Popen`."""

    def __init__(self, context, *arguments):
        reading, writing = context.Pipe(duplex=False)
        with reading, writing:
            self._process = context.Process(target=_serve, args=(writing, *arguments))
            self._process.start()
            self.stdout = os.fdopen(os.dup(reading.fileno()), "rb")
        self.pid, self.kill, self.wait = self._process.pid, self._process.kill, self._process.join

    def send_signal(self, how):
        if self._process.is_alive():
            os.kill(self.pid, how)


def _serve(stdout, arguments, variables, log):
    from app.cli.main import main

    os.dup2(stdout.fileno(), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv[1:] = arguments
    main()
