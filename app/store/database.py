"""Connections and transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from sqlalchemy import URL, Connection, Engine, Select, create_engine, event, func, select
from sqlalchemy.orm import Session

from app.errors import NotFound
from app.store.tables import Base

Item = TypeVar("Item")
Row = TypeVar("Row", bound=Base)

# The first three only take effect in this order, and before any table exists.
_NEW_FILE = "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
_PAGES_PER_VACUUM = 1000


def connect(path: Path, *, begin: str, foreign_keys: bool = True, synchronous: str = "FULL") -> Engine:
    """An engine whose transactions start with `begin`; the driver's own would not cover DDL."""
    engine = create_engine(URL.create("sqlite", database=str(path)), max_overflow=-1)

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

    @event.listens_for(engine, "begin")
    def start(connection: Connection) -> None:
        connection.exec_driver_sql(begin)

    return engine


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._readers = connect(path, begin="BEGIN")
        self._writer = connect(path, begin="BEGIN IMMEDIATE")
        self._quick_writer = connect(path, begin="BEGIN IMMEDIATE", synchronous="NORMAL")
        # Writers queue here, so none ever meets "database is locked".
        self._write_lock = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self._readers) as session:
            yield session

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Session]:
        """A write that is not durable does not wait for the disk. The next durable one takes it there."""
        writer = self._writer if durable else self._quick_writer
        with self._write_lock, Session(writer, expire_on_commit=False) as session, session.begin():
            yield session

    def shrink(self) -> None:
        """Give free pages back to the disk, a few at a time so that other writers get their turn."""
        with closing(sqlite3.connect(self._path, timeout=1, isolation_level=None)) as driver:
            (free_pages,) = driver.execute("PRAGMA freelist_count").fetchone()
            for _ in range(0, free_pages, _PAGES_PER_VACUUM):
                with self._write_lock:
                    # Through `execute` this would free a single page.
                    driver.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_VACUUM})")
            with self._write_lock:
                driver.executescript("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        for engine in (self._readers, self._writer, self._quick_writer):
            engine.dispose()


@dataclass(frozen=True)
class Slice(Generic[Item]):
    """One page of a query's rows."""

    items: list[Item]
    total: int


def page(session: Session, query: Select[Any], limit: int, offset: int) -> Slice[Any]:
    total = session.scalar(select(func.count()).select_from(query.order_by(None).subquery()))
    return Slice(list(session.scalars(query.limit(limit).offset(offset))), total or 0)


def require(session: Session, table: type[Row], row_id: int) -> Row:
    if (row := session.get(table, row_id)) is None:
        raise NotFound(f"There is no {table.__tablename__.removesuffix('s')} {row_id}.")
    return row
