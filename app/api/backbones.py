"""These routes list and download pretrained backbones."""

from typing import Annotated, Any

from fastapi import Depends
from pydantic import Field

from app.api.common import Bench, Page, PageQuery, Reply, router_for
from app.pretrained import backbones
from app.pretrained.architectures.base import ColumnKind
from app.pretrained.library import backbone_named

router = router_for("backbones")

Listed = Annotated[backbones.Backbone, Depends(backbone_named)]


class Backbone(Reply):
    name: backbones.BackboneName
    title: str
    description: str
    repository: str = Field(description="On the Hugging Face Hub.")
    download_bytes: int
    licence: str
    takes: ColumnKind = Field(description="The type of the column that it reads.")
    is_multilingual: bool
    writes: bool = Field(description="Whether it is a language model, which continues texts.")
    parameter_count: int
    rows_per_second: float = Field(
        description="An estimate for this machine's CPU: images of 224×224, or texts of 32 tokens."
    )
    status: str = Field(description="absent, fetching, ready or failed; more may come.")
    progress: float = Field(description="The share of its bytes that have come, from 0 to 1.")
    error: str | None
    model_id: int | None
    checkpoint_id: int | None = Field(description="Once it is ready. Deleting that makes it absent again.")
    graph: dict[str, Any] = Field(description="A document of it, frozen, with a new head.")
    job: dict[str, Any] | None = Field(description="Once it is ready, settings that train that head.")


@router.get("/backbones", response_model=Page[Backbone])
def list_backbones(bench: Bench, paging: PageQuery) -> Any:
    return paging.paginate([get_backbone(bench, each) for each in backbones.BACKBONES.values()])


@router.get("/backbones/{name}", response_model=Backbone)
def get_backbone(bench: Bench, backbone: Listed) -> Any:
    status = bench.backbones.status_of(backbone)
    job = backbones.StoredBackbone(backbone, status.checkpoint_id).job if status.checkpoint_id else None
    derived = {"graph": backbone.with_new_head(), "job": job} | vars(status)
    return {key: getattr(backbone, key) for key in Backbone.model_fields.keys() - derived} | derived


@router.post("/backbones/{name}/fetch", response_model=Backbone)
def fetch_backbone(bench: Bench, backbone: Listed) -> Any:
    """Brings it in, in the background, unless it is here or on its way."""
    bench.backbones.fetch(backbone)
    return get_backbone(bench, backbone)


@router.post("/backbones/{name}/cancel", response_model=Backbone)
def cancel_backbone(bench: Bench, backbone: Listed) -> Any:
    """Stops its download, or forgets that one failed."""
    bench.backbones.cancel(backbone)
    return get_backbone(bench, backbone)
