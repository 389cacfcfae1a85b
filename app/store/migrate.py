"""Bringing a database to the current schema, all or nothing."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection
from sqlalchemy.exc import DatabaseError

from app.errors import Refusal
from app.store.database import connect

_PACKAGE = Path(__file__).parent.parent
# Inside the package once installed, beside it in a checkout.
_SCRIPTS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parent / "migrations"


def migrate(path: Path) -> None:
    # With foreign keys on, rebuilding a table would delete every row that cascades from it.
    engine = connect(path, begin="BEGIN IMMEDIATE", foreign_keys=False)
    try:
        with engine.begin() as connection:
            _upgrade(connection, path)
    except DatabaseError as error:
        raise Refusal(f"Cannot open the database {path}: {error.orig}.") from error
    finally:
        engine.dispose()


def _upgrade(connection: Connection, path: Path) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    scripts = ScriptDirectory.from_config(config)
    current = MigrationContext.configure(connection).get_current_revision()
    if current == scripts.get_current_head():
        return
    if current is not None and current not in {script.revision for script in scripts.walk_revisions()}:
        raise Refusal(f"{path} was written by a newer Layersmith. Upgrade Layersmith to open it.")
    command.upgrade(config, "head")
    if connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        raise Refusal(f"Upgrading {path} would break links between its rows, so it was left as it was.")
