"""Tokens, restarts, lost replies, Ctrl-C, and the server that the client starts."""

import os
import signal
import socket
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

import layersmith
from layersmith import LayersmithError
from tests.client.test_fitting import LINEAR
from tests.support.client import until
from tests.support.customers import customers, save_customers
from tests.support.jobs import ENDLESS
from tests.support.server import ROOT, Server

TOKEN = "a-token-of-a-decent-length"


def lose_the_reply(monkeypatch, path):
    """The first POST to this path arrives, and its reply does not."""
    send, lost = httpx.Client.send, []

    def lossy(client, request, **options):
        reply = send(client, request, **options)
        if (request.method, request.url.path) == ("POST", path) and not lost:
            lost.append(reply)
            raise httpx.ReadError("lost")
        return reply

    monkeypatch.setattr(httpx.Client, "send", lossy)
    return lost


def test_a_job_whose_reply_is_lost_is_made_once(bench, table, monkeypatch):
    lost = lose_the_reply(monkeypatch, "/api/jobs")
    job = bench.submit(table, "churn", model=LINEAR, epochs=1)
    assert [job.id] == [reply.json()["id"] for reply in lost]
    assert bench.jobs(model_id=job.model_id) == [job]


def test_a_sweep_whose_reply_is_lost_is_not_sent_again(bench, table, monkeypatch):
    lost = lose_the_reply(monkeypatch, "/api/sweeps")
    with pytest.raises(LayersmithError, match="may have done it"):
        bench.sweep(table, "churn", model=LINEAR, epochs=1, space={"batch_size": [8, 16]}, trials=1)
    (sweep,) = bench.sweeps(model_id=lost[0].json()["model_id"])
    sweep.wait()


def test_an_address_with_no_server_is_refused_at_once():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(LayersmithError, match=r"No server answers at http://127\.0\.0\.1"):
            layersmith.connect(f"127.0.0.1:{unused.getsockname()[1]}")


def test_it_takes_a_token_and_outlasts_a_restart(tmp_path, monkeypatch):
    with Server(tmp_path / "data", options=("--token", TOKEN)) as server, ThreadPoolExecutor() as pool:
        with pytest.raises(LayersmithError) as refusal:
            layersmith.connect(server.url)
        assert refusal.value.status == 401
        layersmith.connect(f"{server.url}/#token={TOKEN}").close()
        with monkeypatch.context() as patched:
            patched.setenv("LAYERSMITH_TOKEN", TOKEN)
            layersmith.connect(f"{server.url}/api/").close()

        with layersmith.connect(server.url, token=TOKEN, progress=False) as bench:
            table = bench.upload(customers())
            # The only worker is taken, so the other job cannot end before the restart.
            blocker = bench.submit(table, "churn", model=LINEAR, epochs=ENDLESS)
            fitting = pool.submit(bench.fit, table, "churn", model=LINEAR, epochs=2)
            until(lambda: len(bench.jobs) == 2, "the second job")
            server.kill()
            uploading = pool.submit(bench.upload, save_customers(tmp_path))
            server.start()
            blocker.cancel()
            assert bench.jobs[fitting.result().job_id].epoch == 2
            assert uploading.result().rows == table.rows


def server_process(folder):
    return psutil.Process(int((folder / "server.txt").read_text().split()[1].rstrip(",")))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_ctrl_c_leaves_the_job_running_in_a_server_that_stops_once_unused(tmp_path):
    for name in ("app.py", "engine.py", "duckdb.py"):
        (tmp_path / name).write_text("raise SystemExit('imported from the current folder')")
    save_customers(tmp_path)
    script = f"""
        import signal, sys, layersmith
        signal.signal(signal.SIGINT, signal.default_int_handler)
        assert not {{"numpy", "pandas", "sklearn"}} & sys.modules.keys()
        layersmith.connect(data_dir="data").fit("customers.csv", "churn", model={LINEAR}, epochs={ENDLESS})
    """
    # An editor puts the project's folder on the PYTHONPATH.
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
    options = {"cwd": tmp_path, "env": variables, "stderr": subprocess.PIPE, "text": True, "process_group": 0}
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(script)], **options) as program:
        assert next(line for line in program.stderr if "/#/runs/1" in line or "Error" in line).startswith(
            "Job 1"
        )
        os.killpg(program.pid, signal.SIGINT)
        assert "`bench.jobs[1]` opens it" in program.stderr.read()

    first = server_process(tmp_path / "data")
    with layersmith.connect(data_dir=tmp_path / "data", progress=False) as bench:
        job = bench.jobs[1]
        try:
            epoch = job.epoch
            until(lambda: job.refresh().epoch > epoch, "another epoch")
            assert server_process(tmp_path / "data") == first
        finally:
            job.cancel()
        first.kill()
        until(lambda: has_ended(first), "the kill")
        assert job.refresh().status == "cancelled"
        second = server_process(tmp_path / "data")
        assert not has_ended(second)
    until(lambda: has_ended(second), "the server to stop")


def test_a_server_that_was_started_by_hand_is_found_and_left_running(server, api):
    with layersmith.connect(data_dir=server.data_dir) as bench:
        assert bench.url == server.url
    assert api.get("/health")["version"]


def test_a_local_server_that_cannot_start_says_why(tmp_path):
    (tmp_path / "layersmith.db").write_text("This is not a database. " * 100)
    with pytest.raises(LayersmithError, match=r"(?s)did not start.*layersmith\.db"):
        layersmith.connect(data_dir=tmp_path)
