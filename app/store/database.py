"""Opens connections to SQLite, and runs transactions and paged queries on them."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from sqlalchemy import URL, Engine, Select, bindparam, create_engine, event, func, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from app.common.disk import disk_full_behind
from app.errors import DiskFull, NotFound
from app.store.reserve import DiskReserve
from app.store.tables import Base

Item = TypeVar("Item")
P = ParamSpec("P")
Row = TypeVar("Row", bound=Base)

# The first three only take effect in this order, and before any table exists.
_NEW_FILE = "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
_PAGES_PER_VACUUM = 256
# A reader that stays, such as a backup, makes the log grow. Afterwards it is cut back to this.
_LOG_BYTES_KEPT = 32 << 20
# A new connection parses the whole schema, which takes longer than most requests do.
_KEPT_CONNECTIONS = 16


def connect(path: Path, *, begin: str | None, foreign_keys: bool = True, synchronous: str = "FULL") -> Engine:
    """Returns an engine whose transactions start with `begin`, as the driver's own would not cover DDL.

    With None, each statement is a transaction of its own.
    """
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, pool_size=_KEPT_CONNECTIONS, max_overflow=-1, pool_use_lifo=True)

    @event.listens_for(engine, "connect")
    def configure(driver: sqlite3.Connection, _: object) -> None:
        driver.isolation_level = None
        if path.stat().st_size == 0:
            driver.executescript(_NEW_FILE)
        driver.executescript(
            f"PRAGMA synchronous = {synchronous}; PRAGMA foreign_keys = {int(foreign_keys)};"
        )
        # Some builds write zeros over all that is deleted, which is a whole checkpoint in each epoch.
        driver.execute("PRAGMA secure_delete = FAST")
        driver.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES_KEPT}")

    if begin:
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin))
    return engine


class Database:
    def __init__(self, path: Path, reserve: DiskReserve) -> None:
        self._path, self._reserve = path, reserve
        self._readers = connect(path, begin="BEGIN")
        self._statements = connect(path, begin=None)
        self._writer = connect(path, begin="BEGIN IMMEDIATE")
        self._quick_writer = connect(path, begin="BEGIN IMMEDIATE", synchronous="NORMAL")
        # Writers queue here, so none ever meets "database is locked".
        self._write_lock = threading.RLock()
        self._is_spending = False

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self._readers) as session:
            yield session

    def first(self, query: Select[Any], values: Mapping[str, Any]) -> Any:
        """Returns a query's first row or None, without the cost of a session and its transaction."""
        with self._statements.connect() as connection:
            return connection.execute(query, values).first()

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Session]:
        """Yields a write transaction. Unless durable, it reaches the disk only with the next durable one."""
        writer = self._writer if durable else self._quick_writer
        with self._writing(), Session(writer, expire_on_commit=False) as session, session.begin():
            yield session

    def keep_reserve(self) -> None:
        with self._write_lock:
            self._reserve.keep()

    def urgently(self, write: Callable[[], Item]) -> Item:
        """Runs a write, and on a full disk retries it with the reserve, which no other writer gets."""
        try:
            return write()
        except DiskFull:
            with self._write_lock:
                if self._is_spending:
                    raise
                with self._spending():
                    return write()

    def shrink(self) -> None:
        """Gives free pages back to the disk, a few at a time so that other writers get their turn."""
        with self.read() as session:
            free_pages = session.connection().exec_driver_sql("PRAGMA freelist_count").scalar_one()
        with suppress(DiskFull):  # Free pages are used again, and a later call gives them back.
            for _ in range(0, free_pages, _PAGES_PER_VACUUM):
                self.urgently(partial(self._run, f"PRAGMA incremental_vacuum({_PAGES_PER_VACUUM})"))
            self.urgently(self._empty_log)

    @contextmanager
    def _spending(self) -> Iterator[None]:
        with self._reserve.spent():
            self._is_spending = True
            try:
                yield
                with suppress(DiskFull):  # What was urgent is done.
                    self._empty_log()
            finally:
                self._is_spending = False

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._write_lock:
            if not self._is_spending:
                self._reserve.refill()
            try:
                yield
            except (OperationalError, sqlite3.OperationalError) as error:
                if full := disk_full_behind(error):
                    raise full from error
                raise

    def _empty_log(self) -> None:
        self._run("PRAGMA wal_checkpoint(TRUNCATE)")

    def _run(self, pragma: str) -> None:
        with self._writing(), closing(sqlite3.connect(self._path, timeout=1, isolation_level=None)) as driver:
            driver.executescript(pragma)  # Through `execute`, a vacuum would free a single page.

    def close(self) -> None:
        for engine in (self._readers, self._statements, self._writer, self._quick_writer):
            engine.dispose()


class _Part(Protocol):
    _database: Database


Owner = TypeVar("Owner", bound=_Part)


def urgent(method: Callable[Concatenate[Owner, P], Item]) -> Callable[Concatenate[Owner, P], Item]:
    """Lets a method use the disk reserve, as deleting, stopping and failing must work on a full disk."""

    @wraps(method)
    def run(owner: Owner, /, *args: P.args, **kwargs: P.kwargs) -> Item:
        return owner._database.urgently(lambda: method(owner, *args, **kwargs))

    return run


@dataclass(frozen=True)
class RowPage(Generic[Item]):
    """Holds one page of a query's rows, and the count of all of them."""

    items: list[Item]
    total: int


def page(session: Session, query: Select[Any], limit: int, offset: int) -> RowPage[Any]:
    total = session.scalar(select(func.count()).select_from(query.order_by(None).subquery()))
    return RowPage(list(session.scalars(query.limit(limit).offset(offset))), total or 0)


def newest_first(session: Session, table: Any, query: Select[Any], limit: int, offset: int) -> RowPage[Any]:
    """Returns a page of rows, the newest first. The rows before it are skipped in an index, unread."""
    ids = page(session, query.with_only_columns(table.id).order_by(table.id.desc()), limit, offset)
    rows = session.scalars(select(table).where(table.id.in_(ids.items)).order_by(table.id.desc()))
    return RowPage(list(rows), ids.total)


def names(session: Session, table: Any, ids: Iterable[int | None]) -> dict[int | None, str]:
    """Returns the names of the rows with these ids, in one query."""
    return dict(session.connection().execute(_names_query(table), {"ids": list(ids)}).all())


@cache  # Making a query takes longer than running it.
def _names_query(table: Any) -> Select[int, str]:
    return select(table.id, table.name).where(table.id.in_(bindparam("ids", expanding=True)))


def require(session: Session, table: type[Row], row_id: int) -> Row:
    if (row := session.get(table, row_id)) is None:
        raise NotFound(f"There is no {table.__tablename__.removesuffix('s')} {row_id}.")
    return row
