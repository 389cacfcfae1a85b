"""These routes edit a model one layer at a time. Each edit saves a new version."""

from typing import Annotated, Any

from pydantic import Field

from app.api.common import Bench, PathId, router_for
from app.api.models import Model, model_reply
from app.common.schema import Strict
from app.models import editing

router = router_for("models")

LayerName = Annotated[str, Field(pattern=r"^[\w-]+$")]


class _LayerKeys(Strict):
    config: dict[str, Any] | None = None
    inputs: list[str] | None = None
    repeat: int | str | None = None
    share: str | None = None
    param_names: dict[str, str | None] | None = None
    position: list[int | float] | None = None


class NewLayer(_LayerKeys):
    name: LayerName
    type: str


class LayerChange(_LayerKeys):
    """A change is a JSON Merge Patch: `config` is merged key by key, and null removes a key."""

    name: LayerName | None = None
    type: str | None = None


@router.post("/models/{model_id}/layers", status_code=201)
def add_layer(bench: Bench, model_id: PathId, layer: NewLayer) -> Model:
    """Adds a layer at the end of a model."""
    added = {"name": layer.name, "type": layer.type} | layer.model_dump(exclude_none=True)
    return model_reply(bench.store.models.edit(model_id, lambda graph: editing.add_layer(graph, added)))


@router.get("/models/{model_id}/layers/{name}")
def get_layer(bench: Bench, model_id: PathId, name: str) -> dict[str, Any]:
    return editing.find_layer(bench.store.models.get(model_id).graph, name)


@router.patch("/models/{model_id}/layers/{name}")
def change_layer(bench: Bench, model_id: PathId, name: str, change: LayerChange) -> Model:
    needed = {key for key in ("name", "type") if getattr(change, key) is None}
    changes = change.model_dump(exclude_unset=True, exclude=needed)
    return model_reply(
        bench.store.models.edit(model_id, lambda graph: editing.change_layer(graph, name, changes))
    )


@router.delete("/models/{model_id}/layers/{name}")
def delete_layer(bench: Bench, model_id: PathId, name: str) -> Model:
    """Removes a layer, and joins what it stood between."""
    return model_reply(bench.store.models.edit(model_id, lambda graph: editing.remove_layer(graph, name)))
