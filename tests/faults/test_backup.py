import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.store import Store, backup
from tests.support.client import Client, until
from tests.support.data import blobs, noisy_model, npz
from tests.support.jobs import ENDLESS, after_another_epoch, assert_as_if_undisturbed
from tests.support.server import Server
from tests.support.stored import arrays_of


def run(command, file, folder, code=0):
    result = CliRunner().invoke(cli, [command, str(file), "--data-dir", str(folder)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def add_dataset(folder, name):
    (folder / "datasets" / name).mkdir(parents=True)
    (folder / "datasets" / name / "columns.bin").write_text(name)
    with closing(Store(folder / "layersmith.db")) as store:
        store.datasets.change(store.datasets.begin(name, name).id, status="ready")


@pytest.fixture
def folder(tmp_path):
    add_dataset(tmp_path / "original", "first")
    return tmp_path / "original"


@pytest.fixture
def file(tmp_path, folder):
    run("backup", tmp_path / "backup.zip", folder)
    return tmp_path / "backup.zip"


def changed(file, members):
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | members
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def refused(file):
    """The sentence. Nothing may be left, in the folder or beside it."""
    before = set(file.parent.rglob("*"))
    sentence = run("restore", file, file.parent / "deep" / "copy", code=1)
    assert {path.name for path in set(file.parent.rglob("*")) - before} <= {"deep", "copy", "server.lock"}
    return sentence


def test_a_backup_taken_while_a_job_saves_and_prunes_has_whole_checkpoints(tmp_path, server, api):
    job = after_another_epoch(
        api, api.submit(api.model(noisy_model()), api.dataset(npz(**blobs(200))), "y", epochs=ENDLESS)
    )
    request = {key: job[key] for key in ("model_id", "data")}
    sweep = api.sweep(request, {"batch_size": [0, 8]}, 1, sampler="grid")
    until(lambda: api.get(f"/sweeps/{sweep['id']}")["job_ids"], "a trial")
    run("backup", tmp_path / "backup.zip", server.data_dir)
    after_another_epoch(api, job)
    assert "Warning" not in run("restore", tmp_path / "backup.zip", tmp_path / "copy")
    with closing(Store(tmp_path / "copy" / "layersmith.db")) as store:
        copy, epochs = store.jobs.history(job["id"])
        trials = [(each.values, each.status, each.job_id) for each in store.sweeps.state(sweep["id"]).trials]
        assert trials == [(each["values"], each["status"], each["job_id"]) for each in api.trials(sweep)]
        assert len(epochs) == copy.epoch >= job["epoch"]
        for checkpoint in (copy.last_checkpoint_id, copy.best_checkpoint_id):
            assert "head.weight" in arrays_of(store.checkpoints.open(checkpoint))


@pytest.mark.full
def test_a_restored_copy_serves_the_same_and_its_job_goes_on_bit_for_bit(tmp_path, server, api):
    model, dataset = api.model(noisy_model(512)), api.dataset(npz(**blobs(100)))
    checkpoint = api.train(model, dataset, "y", epochs=1)["last_checkpoint_id"]
    evaluation = api.evaluated(api.queue_evaluation(checkpoint, dataset))
    routes = [f"/datasets/{dataset['id']}/{view}" for view in ("rows", "profile")]
    routes += [f"/evaluations/{evaluation['id']}/download", f"/checkpoints/{checkpoint}/download"]
    expected = [api.http.get(route).raise_for_status().content for route in routes]
    job = after_another_epoch(api, api.submit(model, dataset, "y", epochs=ENDLESS))

    assert "1 model, 1 dataset, 0 sweeps, 2 jobs" in run("backup", tmp_path / "backup.zip", server.data_dir)
    assert "is using" in run("restore", tmp_path / "backup.zip", server.data_dir, code=1)
    after_another_epoch(api, job)
    server.kill()
    run("restore", tmp_path / "backup.zip", tmp_path / "copy")
    with Server(tmp_path / "copy") as copy, Client(copy.url) as other:
        assert [other.http.get(route).content for route in routes] == expected
        assert_as_if_undisturbed(other, job)


def test_datasets_that_come_and_go_during_a_backup_are_whole_or_absent(tmp_path, folder, monkeypatch):
    def pack_late(*arguments, pack=backup._pack_folder):
        if (folder / "datasets" / "first").exists():
            with closing(Store(folder / "layersmith.db")) as store:
                store.datasets.delete(1)
            shutil.rmtree(folder / "datasets" / "first")
            add_dataset(folder, "second")
        pack(*arguments)

    monkeypatch.setattr(backup, "_pack_folder", pack_late)
    assert "Warning" not in run("backup", tmp_path / "backup.zip", folder)
    run("restore", tmp_path / "backup.zip", tmp_path / "copy")
    with closing(Store(tmp_path / "copy" / "layersmith.db")) as store:
        assert store.datasets.ready_folders() == {"second"}
    assert (tmp_path / "copy" / "datasets" / "second" / "columns.bin").read_text() == "second"


def test_files_that_are_lost_are_named_and_the_rest_is_saved(tmp_path, folder):
    shutil.rmtree(folder / "datasets")
    assert "`datasets/first`" in run("backup", tmp_path / "backup.zip", folder)
    assert "`datasets/first`" in run("restore", tmp_path / "backup.zip", tmp_path / "copy")


def test_sweeps_are_counted_unless_the_schema_is_from_before_them(tmp_path, folder):
    assert "1 dataset, 0 sweeps, 0 jobs" in run("backup", tmp_path / "new.zip", folder)
    with closing(sqlite3.connect(folder / "layersmith.db", isolation_level=None)) as database:
        database.execute("DROP TABLE sweeps")
        database.execute("UPDATE alembic_version SET version_num = '0008'")
    assert "1 dataset, 0 jobs" in run("backup", tmp_path / "backup.zip", folder)
    assert "1 dataset, 0 jobs" in run("restore", tmp_path / "backup.zip", tmp_path / "copy")


def test_nothing_is_overwritten(tmp_path, folder, file):
    before = {path: path.read_bytes() for path in (file, folder / "layersmith.db")}
    assert "never overwrites" in run("backup", file, folder, code=1)
    assert "never overwrites" in run("restore", file, folder, code=1)
    assert {path: path.read_bytes() for path in before} == before
    assert "no Layersmith data" in run("backup", tmp_path / "other.zip", tmp_path / "nowhere", code=1)


@pytest.mark.parametrize(
    "name", ["../out", "{}/out", "datasets/../../out", "datasets/a/..", "datasets/a/..\\..\\..\\out", "token"]
)
def test_a_member_cannot_reach_outside_its_place(file, name):
    changed(file, {name.format(file.parent): b"x"})
    assert "has no place in a data folder" in refused(file)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE datasets SET folder = '../../original'", "has no place in a data folder"),
        ("UPDATE alembic_version SET version_num = '9999'", "newer Layersmith"),
    ],
)
def test_a_backup_s_database_is_checked(folder, file, statement, cause):
    with closing(sqlite3.connect(folder / "layersmith.db", isolation_level=None)) as database:
        database.execute(statement)
    changed(file, {"layersmith.db": (folder / "layersmith.db").read_bytes()})
    assert cause in refused(file)


def test_a_damaged_or_newer_backup_is_refused(file):
    whole = file.read_bytes()
    middle = len(whole) // 2
    for content in (b"", whole[:middle], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]):
        file.write_bytes(content)
        assert "damaged or cut short" in refused(file)
    file.write_bytes(whole)
    changed(file, {"layersmith-backup.json": json.dumps({"format": 2})})
    assert "newer Layersmith" in refused(file)
