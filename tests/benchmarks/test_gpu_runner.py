"""How `scripts/gpu-check` runs its checks: apart from PyTorch, past failures, and within deadlines."""

import importlib.util
import os
import socket
import subprocess
import sys
from functools import partial

import pytest

from benchmarks.gpu.libraries import check_libraries
from benchmarks.gpu.runner import Check, run_checks
from engine.backends.cuda.toolkit import Toolkit

needs_frontend = pytest.mark.skipif(not importlib.util.find_spec("cudnn"), reason="cuDNN is not installed")


def use_the_frontend():
    """Both its import and the description of a tensor try to import PyTorch."""
    versions, cudnn = check_libraries(), Toolkit().cudnn
    cudnn.pygraph().tensor([1, 8], [8, 1], data_type=cudnn.data_type.FLOAT)
    return versions | {"imported": "torch" in sys.modules, "found": bool(importlib.util.find_spec("torch"))}


@needs_frontend
def test_the_real_frontend_works_but_imports_pytorch_only_where_a_check_uses_it():
    checks = [Check("without", use_the_frontend), Check("with", use_the_frontend, uses_pytorch=True)]
    results = list(run_checks(checks, 300))
    assert [(each["imported"], each["found"]) for each in results] == [(False, False), (True, True)]
    assert results[0]["status"] == "passed"
    assert results[0]["cudnn"] >= 90000


def test_checks_go_on_after_an_error_and_a_crash():
    passes = partial(dict, figure=6)
    works = {"first": passes, "raises": partial(int, "x"), "dies": partial(os._exit, 3), "last": passes}
    results = {each["name"]: each for each in run_checks([Check(*work) for work in works.items()], 300, 2)}
    assert [results[name]["status"] for name in works] == ["passed", "failed", "failed", "passed"]
    assert "ValueError" in results["raises"]["reason"]
    assert "died" in results["dies"]["reason"]
    assert results["last"]["figure"] == 6


def test_the_deadline_fails_the_check_that_runs_and_those_that_wait():
    hangs = partial(subprocess.run, ["sleep", "600"])
    results = run_checks([Check("hangs", hangs), Check("waits", dict)], seconds=0.5)
    assert [each["reason"] for each in results] == [
        "It ran out of time.",
        "There was no time left to run it.",
    ]


def test_what_a_check_started_ends_with_it():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        program = (
            f"import socket, time; s = socket.create_connection({server.getsockname()}); time.sleep(600)"
        )
        starts = Check("starts", partial(subprocess.run, [sys.executable, "-c", program]))
        results = run_checks([starts, Check("passes", dict)], 300, jobs=2)
        assert next(results)["name"] == "passes"
        with server.accept()[0] as connection:
            connection.settimeout(60)
            results.close()
            assert connection.recv(1) == b""
