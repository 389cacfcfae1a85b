"""Declares the types and helpers that the routers share."""

import shutil
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar
from urllib.parse import quote

import fastapi
from fastapi import APIRouter, Depends, Query, Request, UploadFile
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from app.api.bodies import CheckedRoute
from app.common.schema import MAX_ID, Strict
from app.data.column_pages import PAGE_COLUMNS, ColumnPage
from app.data.spelling import clean
from app.data.uploads import Upload
from app.workbench import Workbench

Item = TypeVar("Item")

MAX_NAME_LENGTH = 200
# For the `openapi_extra` of a route that serves the page alone, and may change with it.
INTERNAL_ROUTE = {"x-internal": True}


async def _workbench(request: Request) -> Workbench:
    workbench: Workbench = request.app.state.workbench
    return workbench


def _checked_name(name: str) -> str:
    if not (name := clean(name)):
        raise ValueError("a name cannot be blank.")
    if any(character < " " for character in name):
        raise ValueError("a name cannot hold line breaks or other control characters.")
    return name


Bench = Annotated[Workbench, Depends(_workbench)]
PathId = Annotated[int, fastapi.Path(ge=0, le=MAX_ID)]
Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(_checked_name)]


class Reply(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Fix(Reply):
    label: str
    patch: list[dict[str, Any]] = Field(description="JSON Patch on the graph.")


class Problem(Reply):
    severity: Literal["error", "warning"]
    layer: str | None
    code: str
    message: str
    fixes: list[Fix]


class Error(Reply):
    detail: str
    problems: list[Problem]


class Page(Reply, Generic[Item]):
    items: list[Item]
    total: int


class TextFields(Strict):
    """Parses a query string or a form, where every value arrives as text."""

    model_config = ConfigDict(strict=False)


class Paging(TextFields):
    limit: int = Field(100, ge=0, le=1000)
    offset: int = Field(0, ge=0, le=MAX_ID // 2)

    def filters(self) -> dict[str, int]:
        """Returns the fields that a subclass adds, where the query gives them."""
        return self.model_dump(exclude={"limit", "offset"}, exclude_none=True)

    def paginate(self, items: list[Any]) -> dict[str, Any]:
        return {"items": items[self.offset : self.offset + self.limit], "total": len(items)}


class ColumnPaging(TextFields):
    column_limit: int | None = Field(PAGE_COLUMNS, ge=0, le=MAX_ID // 2, description="The most columns.")
    column_offset: int = Field(0, ge=0, le=MAX_ID // 2)
    column_search: str = Field("", description="Only the columns whose names contain this, in any case.")

    def column_page(self) -> ColumnPage:
        return ColumnPage(self.column_offset, self.column_limit, self.column_search)


TotalColumns = Annotated[
    int, Field(description="Of all pages of this search. If `columns` has fewer, the reply is a page.")
]
PageQuery = Annotated[Paging, Query()]


def router_for(tag: str) -> APIRouter:
    """Returns a router whose routes are complete, so that the app can take them as they are."""
    return APIRouter(
        prefix="/api",
        tags=[tag],
        route_class=CheckedRoute,
        responses={"4XX": {"model": Error, "description": "Refused, with the cause"}},
        generate_unique_id_function=lambda route: route.name,
    )


def save_upload(upload: UploadFile, path: Path) -> Path:
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return path


def save_uploads(files: list[UploadFile], folder: Path) -> list[Upload]:
    return [
        Upload(upload_name(file), save_upload(file, folder / str(index))) for index, file in enumerate(files)
    ]


def upload_name(upload: UploadFile) -> str:
    """Returns the sender's name for a file, without its folders."""
    return clean((upload.filename or "").replace("\\", "/").rpartition("/")[2]) or "upload"


def title_of(upload: UploadFile) -> str:
    """Returns a name for the model or dataset that a file becomes."""
    return Path(upload_name(upload).removesuffix(".gz")).stem[:MAX_NAME_LENGTH] or "upload"


def attachment(file_name: str) -> dict[str, str]:
    """Returns the header that names a download. Any name is safe in it."""
    escaped = quote(file_name, safe="")
    form = f'filename="{escaped}"' if escaped == file_name else f"filename*=utf-8''{escaped}"
    return {"Content-Disposition": f"attachment; {form}"}
