"""This route lists models in brief for the page. Unlike `GET /models`, it checks no graph."""

from typing import Any

from pydantic import Field

from app.api.common import INTERNAL_ROUTE, Bench, Page, PageQuery, Reply, router_for
from app.store.tables import Status

router = router_for("models")


class ModelBrief(Reply):
    id: int
    name: str
    layers: int
    updated_at: str
    job_id: int | None = Field(description="Its latest job, if it has one.")
    job_status: Status | None


@router.get("/model-briefs", response_model=Page[ModelBrief], openapi_extra=INTERNAL_ROUTE)
def list_model_briefs(bench: Bench, paging: PageQuery) -> Any:
    return paging.paginate(bench.store.models.briefs())
