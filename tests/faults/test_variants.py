"""An int8 variant outlasts its server, is backed up, and goes with its checkpoint."""

import sqlite3
from contextlib import closing, contextmanager

import pytest

from app.store.backup import back_up, restore
from tests.app.exporting.test_downloads import csv_file
from tests.app.quantizing.test_variants import INPUTS, OLD, WIDE, trained, why_no_file
from tests.support.client import Client, until
from tests.support.data import chain, layer
from tests.support.disks import SimulatedDisk
from tests.support.server import ROOT, Server

# This holds a variant's process at its start for as long as a test likes.
GATE = """
import os, sys, time

class Gate:
    def find_spec(self, name, *_):
        while name == "app.quantizing.making" and os.path.exists({gate!r}):
            time.sleep(0.02)

sys.meta_path.insert(0, Gate())
"""
WITHOUT_THE_EXTRA = "import sys; sys.modules['onnxruntime'] = None"


@contextmanager
def served(folder, start_up):
    """A server whose processes each run this code first."""
    (site := folder.with_name("site")).mkdir(exist_ok=True)
    (site / "sitecustomize.py").write_text(start_up)
    with Server(folder, env={"PYTHONPATH": f"{site}:{ROOT}"}) as server, Client(server.url) as api:
        yield server, api
    assert "Traceback" not in server.log


def stored(folder, table):
    with closing(sqlite3.connect(folder / "layersmith.db")) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_a_backup_holds_the_file_and_a_server_without_the_extra_says_what_to_install(server, api, tmp_path):
    ref = trained(api, api.dataset(csv_file(OLD)), "sold")
    variant, content = api.quantized(ref), api.download(ref, format="onnx-int8")
    back_up(server.data_dir, tmp_path / "backup.zip")
    restore(tmp_path / "backup.zip", tmp_path / "restored")
    with served(tmp_path / "restored", WITHOUT_THE_EXTRA) as (_, other):
        path = f"/checkpoints/{ref}/int8"
        assert (other.get(path), other.download(ref, format="onnx-int8")) == (variant, content)
        other.delete(path)
        assert stored(tmp_path / "restored", "tensors WHERE part = 'int8'") == 0
        # A download holds its chunks until it has ended.
        unused = "chunks WHERE hash NOT IN (SELECT hash FROM tensor_chunks)"
        until(lambda: stored(tmp_path / "restored", unused) == 0, "the file's space to be freed")
        for sentence in (other.get(path)["error"], other.refusal("POST", path), why_no_file(other, ref)):
            assert 'pip install ".[int8]"' in sentence
        assert other.download(ref, format="onnx-raw")
    api.request("DELETE", "/models/1", 204, params={"cascade": True})
    assert stored(server.data_dir, "variants") == 0
    until(lambda: stored(server.data_dir, "chunks") == 0, "the checkpoint's space to be freed")


@pytest.mark.full
def test_a_variant_starts_over_after_a_kill_and_ends_with_what_it_needs(server, api, tmp_path):
    dataset, other = (api.dataset(csv_file(rows)) for rows in (OLD[:300], OLD[300:]))
    cancelled, deleted, orphaned, kept = (trained(api, dataset, "sold", seed=seed) for seed in range(4))
    server.stop()
    (gate := tmp_path / "gate").touch()
    with served(server.data_dir, GATE.format(gate=str(gate))) as (gated, api):

        def wait_for(ref):
            until(lambda: api.get(f"/checkpoints/{ref}/int8")["status"] == "running", "a variant to start")

        for ref in (cancelled, deleted, orphaned, kept):
            api.post(f"/checkpoints/{ref}/int8", {"dataset_id": other["id"]} if ref == orphaned else None)
        wait_for(cancelled)
        assert "is not scored yet" in why_no_file(api, kept)
        gated.kill()
        gated.start()
        api.delete(f"/checkpoints/{cancelled}/int8")
        wait_for(deleted)
        api.delete(f"/checkpoints/{deleted}")
        api.delete(f"/datasets/{other['id']}")
        gate.unlink()
        assert api.variant(kept)["comparison"]["rows"]
        assert f"no dataset {other['id']}" in api.variant(orphaned, "failed")["error"]
        assert "could not be made" in why_no_file(api, orphaned)
        assert api.get(f"/checkpoints/{cancelled}/int8")["status"] == "absent"
        until(lambda: not list(server.data_dir.glob(".layersmith-scratch/int8-*")), "its files to go")


@pytest.mark.full
def test_a_full_disk_fails_a_variant_with_the_cause(tmp_path):
    disk = SimulatedDisk(tmp_path)
    (disk.folder / "data").mkdir()
    (link := tmp_path / "data").symlink_to(disk.folder / "data")
    with Server(link, env=disk.env) as server, Client(server.url) as api:
        wide = chain(
            layer("x", "Input"),
            *(layer(name, "Linear", out_features=1024) for name in "ab"),
            WIDE["layers"][-1],
        )
        job = api.train(api.model(wide), api.dataset(csv_file(OLD)), "sold", INPUTS, epochs=1)
        until(lambda: api.get(f"/jobs/{job['id']}")["worker_pid"] is None, "the worker to leave")
        disk.fill(leaving=2 << 20)
        assert "The disk is full" in api.quantized(job["last_checkpoint_id"], "failed")["error"]
        disk.free()
        assert api.quantized(job["last_checkpoint_id"])["comparison"]
    assert "Traceback" not in server.log
