import socket
from pathlib import Path

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.cluster import address
from tests.support.data import blobs, linear_model, npz
from tests.support.jobs import ENDLESS, after_another_epoch


def test_the_one_node_is_this_machine_and_ray_is_never_loaded(api, server):
    job = api.submit(api.model(linear_model()), api.dataset(npz(**blobs(30))), "y", epochs=ENDLESS)
    try:
        job, overview = after_another_epoch(api, job), api.get("/nodes")
        for pid in (server.process.pid, job["worker_pid"]):
            loaded = Path(f"/proc/{pid}/maps").read_text()
            assert ("/numpy/" in loaded, "/ray/" in loaded) == (True, False)
    finally:
        cancelled = api.post(f"/jobs/{job['id']}/cancel")
    assert (job["nodes"], job["waiting_for"], cancelled["nodes"]) == ([socket.gethostname()], None, [])
    assert (overview["cluster"], overview["problem"], overview["total"]) == (None, None, 1)
    assert overview["items"][0]["devices"] == api.get("/health")["devices"]
    assert overview["items"][0]["jobs"] == [{"id": job["id"], "device": "cpu"}]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("local", "the extra `ray`"),
        ("head.example:6379", "the extra `ray`"),
        ("[::1]:6379", "the extra `ray`"),
        *((bad, "HOST:PORT") for bad in ("head", "ray://head:10001", "head:70000", "auto", "a..b:1")),
    ],
)
def test_a_wrong_address_or_a_missing_extra_is_refused_at_once(monkeypatch, tmp_path, given, said):
    monkeypatch.setattr(address, "find_spec", lambda name: None)
    result = CliRunner().invoke(cli, ["serve", "--data-dir", str(tmp_path / "data"), "--ray", given])
    assert (result.exit_code, said in result.output) == (1, True)
    assert not (tmp_path / "data").exists()
