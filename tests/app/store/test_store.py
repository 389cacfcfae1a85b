import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine

from app.errors import Conflict, Refusal
from app.store import Store
from app.store.backup import back_up, restore
from app.store.chunks import CHUNK_BYTES
from app.store.database import connect
from app.store.tables import Base, Part
from tests.support.server import ROOT
from tests.support.stored import arrays_of

BIG = np.random.default_rng(0).random(5 * CHUNK_BYTES // 8 + 3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd %name?.db"


@pytest.fixture
def store(path):
    with closing(Store(path)) as opened:
        yield opened


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchone()


def first_schema(path):
    engine = connect(path, begin="BEGIN")
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(ROOT / "migrations"))
        command.upgrade(config, "0001")
    engine.dispose()


def chunk_count(path):
    return sql(path, "SELECT count(*) FROM chunks")[0]


def save(store, **arrays):
    with store.chunks.lease() as lease:
        store.chunks.put(lease, Part.WEIGHTS, ((name, array, True) for name, array in arrays.items()))
        store.chunks.reclaim()  # As another thread may, between the chunks and their publication.
        return store.checkpoints.add(store.models.create("model", {}), {}, lease, None, False).id


def test_the_migrations_make_the_schema_that_the_code_declares(store, path):
    engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(path))
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
    engine.dispose()
    settings = [sql(path, f"PRAGMA {name}")[0] for name in ("page_size", "auto_vacuum", "journal_mode")]
    assert settings == [16384, 2, "wal"]


def test_a_job_of_the_first_schema_gains_the_later_settings(path):
    first_schema(path)
    sql(path, "INSERT INTO models VALUES (1, 'm', 1, '')")
    sql(path, "INSERT INTO model_versions VALUES (1, 1, '{}', '')")
    sql(path, "INSERT INTO datasets VALUES (1, 'd', 'd', 0, '{}', '[]', '[]', '')")
    sql(
        path,
        "INSERT INTO jobs (model_id, model_version, dataset_id, spec, recipe, status, warnings, epoch, step, "
        "steps_per_epoch, backend, created_at) "
        """VALUES (1, 1, 1, '{"epochs": 3}', '{}', 'paused', '[]', 0, 0, 1, 'cpu', '')""",
    )
    with closing(Store(path)) as store:
        job, dataset = store.jobs.get(1), store.datasets.get(1)
    assert (dataset.status, dataset.progress) == ("ready", 1)
    assert job.spec == {"epochs": 3, "freeze": [], "precision": "fp32"} | dict.fromkeys(
        ("schedule", "clipping", "early_stopping", "augmentation")
    )
    assert job.stopped_early is False


def test_a_model_of_the_first_schema_gains_a_start_which_backups_carry(tmp_path):
    (tmp_path / "data").mkdir()
    path = tmp_path / "data" / "layersmith.db"
    first_schema(path)
    sql(path, "INSERT INTO models VALUES (1, 'm', 1, '')")
    sql(path, "INSERT INTO model_versions VALUES (1, 1, '{}', '')")
    chosen = {"checkpoint": 7, "strict": False}
    with closing(Store(path)) as store:
        assert store.starts.get(1).init_from is None
        store.starts.choose(1, chosen)
    back_up(path.parent, tmp_path / "backup.zip")
    restore(tmp_path / "backup.zip", tmp_path / "restored")
    with closing(Store(tmp_path / "restored" / path.name)) as store:
        assert store.starts.get(1).init_from == chosen


def test_a_newer_database_or_another_file_is_refused_untouched(path):
    Store(path).close()
    sql(path, "UPDATE alembic_version SET version_num = '9999'")
    for content, cause in [(path.read_bytes(), "newer Layersmith"), (b"notes" * 999, "not a database")]:
        path.write_bytes(content)
        with pytest.raises(Refusal, match=cause):
            Store(path)
        assert path.read_bytes() == content


def test_a_newer_database_that_was_left_with_its_log_is_refused_untouched(tmp_path, path):
    Store(path).close()
    with closing(sqlite3.connect(path, isolation_level=None)) as killed:
        killed.execute("UPDATE alembic_version SET version_num = '9999'")
        files = {tmp_path / f"left.db{end}": Path(f"{path}{end}").read_bytes() for end in ("", "-wal")}
    for file, content in files.items():
        file.write_bytes(content)
    with pytest.raises(Refusal, match="newer Layersmith"):
        Store(tmp_path / "left.db")
    assert {file: file.read_bytes() for file in files} == files


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Gives the product one more migration, with these lines."""

    def add(*lines):
        scripts = shutil.copytree(ROOT / "migrations", tmp_path / "migrations")
        head = ScriptDirectory(scripts).get_current_head()
        header = f"from alembic import op\nrevision = 'next'\ndown_revision = '{head}'\ndef upgrade():"
        (scripts / "versions" / "next.py").write_text("\n    ".join([header, *lines]))
        monkeypatch.setattr(sys.modules["app.store.migrate"], "_SCRIPTS", scripts)
        return head

    return add


def test_a_migration_keeps_a_copy_and_rebuilding_a_table_loses_no_row_and_reuses_no_id(
    store, path, next_release
):
    checkpoint = save(store, a=np.ones(3))
    store.models.delete(store.models.create("deleted", {}).id)
    store.close()
    before = dump(path)
    earlier = next_release(
        "options = {'sqlite_autoincrement': True}",
        "with op.batch_alter_table('models', recreate='always', table_kwargs=options): pass",
    )
    with closing(Store(path)) as upgraded:
        assert upgraded.models.get(upgraded.checkpoints.get(checkpoint).model_id).name == "model"
        assert upgraded.models.create("new", {}).id == 3
    assert sql(path, "SELECT * FROM alembic_version") == ("next",)
    assert dump(Path(f"{path}.{earlier}.bak")) == before


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("SELECT nothing FROM", "Cannot open or upgrade"), ("DELETE FROM models", "break links")],
)
def test_a_migration_that_fails_changes_nothing(store, path, next_release, fault, cause):
    save(store, a=np.ones(3))
    store.close()
    before = dump(path)
    next_release("op.drop_table('timings')", f"op.execute({fault!r})")
    with pytest.raises(Refusal, match=cause):
        Store(path)
    assert dump(path) == before


def test_tensors_of_any_size_come_back_whole(store):
    arrays = {
        "big": BIG,
        "scalar": np.array(3),
        "none": np.zeros((0, 2)),
        "strided": np.arange(6).reshape(2, 3).T,
    }
    found = arrays_of(store.checkpoints.open(save(store, **arrays)))
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def test_equal_tensors_are_stored_once_and_deleting_gives_the_space_back(store, path):
    empty = path.stat().st_size
    first, second = save(store, a=BIG), save(store, b=BIG, c=np.ones(1))
    assert chunk_count(path) == 6 + 1
    store.checkpoints.delete(second)
    np.testing.assert_array_equal(arrays_of(store.checkpoints.open(first))["a"], BIG)
    assert path.stat().st_size > BIG.nbytes
    store.checkpoints.delete(first)
    assert sum(file.stat().st_size for file in path.parent.iterdir()) < empty + 100_000


def test_a_download_outlives_the_deletion_of_its_checkpoint(store, path):
    checkpoint = save(store, a=BIG)
    with store.checkpoints.open(checkpoint) as lease:
        store.checkpoints.delete(checkpoint)
        np.testing.assert_array_equal(arrays_of(lease)["a"], BIG)
    store.chunks.reclaim()
    assert chunk_count(path) == 0


def test_chunks_that_were_never_published_are_swept_at_the_next_start(store, path):
    save(store, kept=np.ones(3))
    lease = store.chunks.lease()
    store.chunks.put(lease, Part.WEIGHTS, [("orphan", BIG, True)])
    assert chunk_count(path) == 1 + 6
    store.close()
    Store(path).close()
    assert chunk_count(path) == 1


def test_a_damaged_chunk_is_never_given_as_weights(store, path):
    checkpoint = save(store, a=np.ones(4))
    sql(path, "UPDATE chunks SET data = zeroblob(32)")
    with pytest.raises(Conflict, match="`a` are damaged"):
        arrays_of(store.checkpoints.open(checkpoint))
