"""Gives names to checkpoints, and keeps the history of each name."""

from typing import NamedTuple

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.errors import Conflict, NotFound
from app.store.database import Database
from app.store.tables import CheckpointRow, NameHistoryRow, now


class NameEntry(NamedTuple):
    checkpoint_id: int
    since: str
    until: str | None
    checkpoint: CheckpointRow | None


class Names:
    def __init__(self, database: Database) -> None:
        self._database = database

    def history(self, name: str) -> list[NameEntry]:
        """Returns the checkpoints that have had a name, the latest first."""
        with self._database.read() as session:
            return _history(session, name)

    def move_back(self, name: str, checkpoint_id: int | None) -> list[NameEntry]:
        """Gives a name to a checkpoint that had it, by default the last one, and returns its history."""
        with self._database.write() as session:
            entries = _history(session, name)
            if checkpoint_id is None:
                entry = next((each for each in entries if each.until), None)
            else:
                entry = next((each for each in entries if each.checkpoint_id == checkpoint_id), None)
            if entry is None:
                who = (
                    "No other checkpoint has"
                    if checkpoint_id is None
                    else f"Checkpoint {checkpoint_id} never"
                )
                raise Conflict(f"{who} had the name `{name}`, so it cannot move back.")
            if entry.checkpoint is None:
                raise Conflict(
                    f"Checkpoint {entry.checkpoint_id}, which had the name `{name}`, was deleted. "
                    "Send the `checkpoint_id` of another in its history."
                )
            if entry.checkpoint.name not in (None, name):
                raise Conflict(
                    f"Checkpoint {entry.checkpoint_id} is now named `{entry.checkpoint.name}`, and would "
                    "lose that name. Clear it first."
                )
            give_name(session, entry.checkpoint, name, move=True)
            return _history(session, name)


def holder_of(session: Session, name: str) -> CheckpointRow | None:
    return session.scalar(select(CheckpointRow).filter_by(name=name))


def give_name(session: Session, checkpoint: CheckpointRow, name: str | None, move: bool) -> None:
    """Names a stored checkpoint, or clears its name. All of it is in the caller's one transaction."""
    if name == checkpoint.name:
        return
    moment, losers = now(), [checkpoint.id]
    if name is not None and (holder := holder_of(session, name)):
        if not move:
            raise Conflict(
                f"Checkpoint {holder.id} is already named `{name}`. Choose another name, or send "
                "`move: true` to take it over."
            )
        holder.name = None
        losers.append(holder.id)
        session.flush()
    current = update(NameHistoryRow).filter_by(until=None).where(NameHistoryRow.checkpoint_id.in_(losers))
    session.execute(current.values(until=moment))
    checkpoint.name = name
    if name is not None:
        session.add(NameHistoryRow(name=name, checkpoint_id=checkpoint.id, since=moment))
    session.flush()


def _history(session: Session, name: str) -> list[NameEntry]:
    query = (
        select(NameHistoryRow.checkpoint_id, NameHistoryRow.since, NameHistoryRow.until, CheckpointRow)
        .outerjoin(CheckpointRow, CheckpointRow.id == NameHistoryRow.checkpoint_id)
        .where(NameHistoryRow.name == name)
        .order_by(NameHistoryRow.id.desc())
        .execution_options(populate_existing=True)
    )
    if not (entries := [NameEntry(*row) for row in session.execute(query)]):
        raise NotFound(f"No checkpoint has ever been named `{name}`.")
    return entries
