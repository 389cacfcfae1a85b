import os
import signal
import subprocess
import sys
import threading
from dataclasses import astuple

import pytest

from engine.backends.cpu import compiler, compiler_pool
from engine.backends.cpu.compiler_pool import compile_all
from engine.backends.cpu.processor import host

SOURCES = {f"k{n}": f"define i64 @k{n}() {{ ret i64 {n} }}" for n in range(6)}
EXPECTED = {name: compiler.object_code(source, *astuple(host())) for name, source in SOURCES.items()}


@pytest.fixture
def started(monkeypatch):
    """Lists the processes. This one compiles nothing until one of them has been sent a source."""
    processes, has_sent, popen = [], threading.Event(), subprocess.Popen
    object_code, send = compiler.object_code, compiler.send
    monkeypatch.setattr(compiler_pool, "SOURCE_PER_PROCESS", 1)
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: processes.append(popen(*a, **k)) or processes[-1]
    )
    monkeypatch.setattr(compiler, "send", lambda *args: (has_sent.set(), send(*args)))
    monkeypatch.setattr(compiler, "object_code", lambda *args: has_sent.wait(60) and object_code(*args))
    yield processes
    assert has_sent.is_set()
    assert all(process.returncode is not None for process in processes)


def test_processes_give_the_code_that_this_one_would_and_then_end(started, monkeypatch):
    received, receive = [], compiler.receive
    monkeypatch.setattr(compiler, "receive", lambda pipe: received.append(receive(pipe)) or received[-1])
    assert compile_all(SOURCES.items(), host(), 3) == EXPECTED
    assert len(started) == 2
    assert received


def test_the_sources_of_a_process_that_dies_are_compiled_here(started, monkeypatch):
    send = compiler.send
    monkeypatch.setattr(compiler, "send", lambda *args: (started[0].kill(), started[0].wait(), send(*args)))
    assert compile_all(SOURCES.items(), host(), 2) == EXPECTED


def test_an_error_in_a_source_is_raised_wherever_it_was_met(started):
    with pytest.raises(RuntimeError, match="LLVM IR parsing error"):
        compile_all([("first", SOURCES["k0"]), ("second", "nonsense")], host(), 2)


def test_a_little_source_or_one_core_starts_no_process(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("started"))
    assert compile_all(SOURCES.items(), host(), 8) == EXPECTED
    monkeypatch.setattr(compiler_pool, "SOURCE_PER_PROCESS", 1)
    assert compile_all(SOURCES.items(), host(), 1) == EXPECTED


@pytest.mark.parametrize("executable", ["/nowhere/python", "/bin/false"])
def test_processes_that_cannot_start_are_done_without(executable, monkeypatch):
    monkeypatch.setattr(compiler_pool, "SOURCE_PER_PROCESS", 1)
    monkeypatch.setattr(sys, "executable", executable)
    assert compile_all(SOURCES.items(), host(), 3) == EXPECTED


UNGUARDED = """
import multiprocessing, os, subprocess, sys, threading
from engine.backends.cpu import compiler, compiler_pool, processor

print("running", flush=True)
multiprocessing.current_process().daemon = True
compiler_pool.SOURCE_PER_PROCESS, popen, receive = 1, subprocess.Popen, compiler.receive
# The compiling process gets a copy of this one's stdout, which so stays open until both have ended.
subprocess.Popen = lambda *args, **options: popen(*args, **options, pass_fds=[os.dup(1)])
compiler.object_code = lambda *_: threading.Event().wait()
compiler.receive = lambda pipe: (receive(pipe), print("compiled", flush=True))
compiler_pool.compile_all([("k", "define void @k() { ret void }")] * 2, processor.host(), 2)
"""


def test_a_script_needs_no_main_guard_and_leaves_no_process_when_it_is_killed(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, env=variables) as process:
        lines = [process.stdout.readline() for _ in range(2)]
        process.send_signal(signal.SIGKILL)
        assert (lines, process.communicate(timeout=60)[0]) == ([b"running\n", b"compiled\n"], b"")
