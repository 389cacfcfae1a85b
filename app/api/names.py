"""These routes show which checkpoints a name has stood for, and move it back."""

from typing import Any

from pydantic import Field

from app.api.checkpoints import Checkpoint
from app.api.common import Bench, Reply, router_for
from app.common.schema import Id, Strict
from app.data.spelling import clean
from app.store.names import NameEntry

router = router_for("checkpoints")


class MoveBack(Strict):
    checkpoint_id: Id | None = Field(None, description="One in its history; by default the one before.")


class NameHolder(Reply):
    checkpoint_id: int
    since: str
    until: str | None = Field(description="Null while it has the name.")
    checkpoint: Checkpoint | None = Field(description="Null once it has been deleted.")


class NameHistory(Reply):
    name: str
    checkpoint_id: int | None = Field(description="The one that has the name now, if any does.")
    history: list[NameHolder] = Field(description="The latest first.")


@router.get("/names/{name}", response_model=NameHistory)
def get_name(bench: Bench, name: str) -> Any:
    """Returns the checkpoints that have had a name, and from when to when."""
    return _reply(name, bench.store.names.history(clean(name)))


@router.post("/names/{name}/back", response_model=NameHistory)
def move_name_back(bench: Bench, name: str, request: MoveBack | None = None) -> Any:
    """Gives a name back to a checkpoint that had it. The move is one more entry in its history."""
    return _reply(name, bench.store.names.move_back(clean(name), request.checkpoint_id if request else None))


def _reply(name: str, entries: list[NameEntry]) -> dict[str, Any]:
    holder = None if entries[0].until else entries[0].checkpoint_id
    return {"name": clean(name), "checkpoint_id": holder, "history": [each._asdict() for each in entries]}
