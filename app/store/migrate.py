"""Migrates a database to the current schema, all or nothing, after keeping a copy of it."""

import logging
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection
from sqlalchemy.exc import DatabaseError

from app.common.disk import disk_full_behind
from app.errors import DiskFull, Refusal
from app.store.database import connect

logger = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parent.parent
# Inside the package once installed, beside it in a checkout.
_SCRIPTS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parent / "migrations"


def check_openable(path: Path) -> None:
    """Refuses a file that is not ours, or is from a newer version, without writing a byte."""
    if not path.exists() or path.stat().st_size == 0:
        return
    # A writer would fold a log into the file as it closed, and a mere reader would leave a new log behind.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as driver:
            check_version(driver, path)
    except sqlite3.DatabaseError as error:
        raise disk_full_behind(error) or Refusal(f"Cannot open the database {path}: {error}.") from error


def check_version(driver: sqlite3.Connection, name: Path) -> None:
    tables = {table for (table,) in driver.execute("SELECT name FROM sqlite_master")}
    if not tables:
        return
    if "alembic_version" not in tables:
        raise Refusal(f"{name} is not a Layersmith database.")
    known = {script.revision for script in ScriptDirectory(_SCRIPTS).walk_revisions()}
    if any(found not in known for (found,) in driver.execute("SELECT version_num FROM alembic_version")):
        raise Refusal(f"{name} was written by a newer Layersmith. Upgrade Layersmith to open it.")


def migrate(path: Path) -> None:
    # With foreign keys on, rebuilding a table would delete every row that cascades from it.
    engine = connect(path, begin="BEGIN IMMEDIATE", foreign_keys=False)
    try:
        with engine.begin() as connection:
            _upgrade(connection, path)
    except (DatabaseError, sqlite3.DatabaseError, OSError) as error:
        if disk_full_behind(error):
            raise DiskFull(
                f"The disk is too full to set up {path}, so it was left as it was. "
                "An upgrade needs room for a copy of it."
            ) from error
        cause = getattr(error, "orig", error)
        raise Refusal(
            f"Cannot open or upgrade the database {path}: {cause}. It was left as it was."
        ) from error
    finally:
        engine.dispose()


def copy_database(source: sqlite3.Connection, path: Path) -> None:
    """Copies a database as of one moment. The copy gets its name once it is whole."""
    partial = path.with_name(f"{path.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(partial)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            source.backup(copy)
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _upgrade(connection: Connection, path: Path) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    current = MigrationContext.configure(connection).get_current_revision()
    if current == ScriptDirectory.from_config(config).get_current_head():
        return
    counters = []
    if current is not None:
        copy = path.with_name(f"{path.name}.{current}.bak")
        logger.info("Upgrading the database. A copy of it as it was goes to %s.", copy)
        with closing(sqlite3.connect(path)) as source:
            copy_database(source, copy)
        counters = [tuple(row) for row in connection.exec_driver_sql("SELECT name, seq FROM sqlite_sequence")]
    command.upgrade(config, "head")
    for table, last_id in counters:
        _restore_counter(connection, table, last_id)
    if connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        raise Refusal(f"Upgrading {path} would break links between its rows, so it was left as it was.")


def _restore_counter(connection: Connection, table: str, last_id: int) -> None:
    """Restores a rebuilt table's id counter, which would otherwise give deleted ids out again."""
    run = connection.exec_driver_sql
    highest = max([last_id, *run("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,)).scalars()])
    run("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
    run("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, highest))
