"""Compiles many sources at once. That takes processes, since llvmlite holds one lock over all its calls.

They run a script of their own, so unlike those of `multiprocessing` they never import the user's program.
"""

import os
import queue
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import astuple
from typing import IO, cast

from engine.backends.cpu import compiler
from engine.backends.cpu.processor import Processor

# Characters of source. So many take about twice as long to compile as a process takes to start.
SOURCE_PER_PROCESS = 300_000


def compile_all(sources: Iterable[tuple[str, str]], processor: Processor, cores: int) -> dict[str, bytes]:
    """Returns the object code of each named source. The first ones compile while the next are written."""
    waiting: queue.SimpleQueue[tuple[str, str] | None] = queue.SimpleQueue()
    objects: dict[str, bytes] = {}
    machine = astuple(processor)

    def work(compile_: Callable[[str], bytes]) -> None:
        while job := waiting.get():
            objects[job[0]] = compile_(job[1])

    def compile_here(source: str) -> bytes:
        return compiler.object_code(source, *machine)

    def work_in(process: _Process) -> None:
        if process.wait_until_ready():
            # If the process has died, this one compiles the source, and raises any error that it holds.
            work(lambda source: process.compile(source) or compile_here(source))

    processes: list[_Process] = []
    # In a frozen application, `sys.executable` would start that application again.
    spare_cores = cores - 1 if sys.executable and not hasattr(sys, "frozen") else 0
    with ExitStack() as started, ThreadPoolExecutor(cores, "compiler") as threads:
        workers, length = [threads.submit(work, compile_here)], 0
        try:
            for job in sources:
                waiting.put(job)
                length += len(job[1])
                if len(processes) < min(spare_cores, length // SOURCE_PER_PROCESS):
                    try:
                        processes.append(started.enter_context(closing(_Process(machine))))
                    except OSError:  # The system allows no more.
                        spare_cores = 0
                    else:
                        workers.append(threads.submit(work_in, processes[-1]))
        finally:
            for _ in workers:
                waiting.put(None)
            workers[0].exception()
            for process in processes:
                process.end_if_starting()  # No source is left for it.
        for worker in workers:
            worker.result()
    return objects


class _Process:
    def __init__(self, machine: tuple[str, str, str]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", compiler.__file__, *machine],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        self._outgoing = cast(IO[bytes], self._process.stdin)
        self._incoming = cast(IO[bytes], self._process.stdout)
        self._is_ready = False

    def wait_until_ready(self) -> bool:
        """Returns whether the process has started, and compiles just as this one does."""
        expected = compiler.settings().encode()
        self._is_ready = self._incoming.read(len(expected)) == expected
        return self._is_ready

    def compile(self, source: str) -> bytes | None:
        with suppress(OSError, EOFError):
            compiler.send(self._outgoing, source.encode())
            return compiler.receive(self._incoming)
        return None

    def end_if_starting(self) -> None:
        if not self._is_ready:
            self._process.kill()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._incoming.close()
        with suppress(OSError):
            self._outgoing.close()
