"""These routes show a dataset's profile, rows, images and sounds."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, Any

import numpy as np
from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import ConfigDict, Field

from app.api.common import (
    Bench,
    ColumnPaging,
    Page,
    Paging,
    PathId,
    Reply,
    TextFields,
    TotalColumns,
    router_for,
)
from app.api.scoring import Scratch
from app.common.json_stream import json_chunks
from app.data.browsing import find_rows, rows_to_json, thumbnail, write_playable
from app.data.dataset import Dataset, Rows
from app.data.findings import findings
from app.data.profile import load_profile
from app.data.scanning import count_values
from app.data.spelling import clean
from app.errors import Refusal
from app.learning.tasks.implied import usual_positive

router = router_for("datasets")

_MAX_PAGE_BYTES = 256 << 20
# A page asks for many thumbnails at once, and most formats are decoded whole. Large images take turns.
_LARGE_PIXELS = 1 << 24
_LARGE = ThreadPoolExecutor(1, "thumbnail")


class Histogram(Reply):
    edges: list[float] = Field(description="One more than there are counts.")
    counts: list[int]


class ClassShare(Reply):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    label: str
    count: int = Field(description="Rows; boxes; for a mask, pixels of the sampled rows.")
    share: float
    colour: str | None = Field(None, description="Of a mask's class in thumbnails, such as #4da3ff.")


class ImageSize(Reply):
    width: int
    height: int
    count: int


class BoxProfile(Reply):
    count: int
    ignored: int = Field(description="Crowds and difficult objects, which no other figure counts.")
    empty_images: int
    sides: Histogram | None = Field(description="Of the root of each box's area, in pixels.")


class ValueCount(Reply):
    value: int
    count: int


class ColumnProfile(Reply):
    """In a profile, `min` to `histogram` are of numbers, array values, seconds from 1970, or lengths.

    A text's length is in characters, and a clip's in seconds.
    """

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    name: str
    type: str
    gaps: int
    distinct: int | None = Field(None, description="Null if there are too many to count.")
    sampled: int | None = Field(None, description="How many rows the facts below come from; null for all.")
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    histogram: Histogram | None = None
    classes: list[ClassShare] | None = Field(
        None, description="Of a category, a mask, boxes or a few whole numbers."
    )
    thumbnails: list[int] | None = Field(None, description="Rows whose images to show.")
    widths: tuple[int, int] | None = Field(None, description="Of images: the least and the most.")
    heights: tuple[int, int] | None = None
    sizes: list[ImageSize] | None = Field(None, description="The commonest.")
    boxes: BoxProfile | None = Field(None, description="With it, `min` to `histogram` are of boxes an image.")
    sample_rates: list[ValueCount] | None = Field(None, description="Of sounds: the commonest, in Hz.")
    channels: list[ValueCount] | None = None


class DataFinding(Reply):
    code: str = Field(description="id, constant, leak, rare_class, outlier or repeated_rows; more may come.")
    columns: list[str] = Field(description="For id, constant and leak, the inputs to leave out.")
    message: str
    column_gaps: dict[str, list[str]] | None = Field(
        None, description="For outlier, the option of `retype` that makes those cells missing."
    )


class Profile(Reply):
    rows: int
    columns: list[ColumnProfile]
    total_columns: TotalColumns
    sample_rows: list[dict[str, Any]] = Field(description="An image is its `row`; a long array is cut short.")
    findings: list[DataFinding] = Field(description="Of the whole dataset, on every page.")
    positive: str | None = Field(description="Of one `target` with two classes, the positive one by default.")


class ProfileQuery(ColumnPaging):
    target: list[str] = Field([], max_length=1000, description="Leaks and rare classes need one.")


class RowPage(Page[dict[str, Any]]):
    columns: list[str] = Field(description="The names of those that the rows have, in order.")
    total_columns: TotalColumns


class RowQuery(Paging, ColumnPaging):
    column_limit: int | None = Field(None, ge=0, description="The most columns; by default all.")
    also: list[str] = Field([], max_length=1000, description="Columns to give on every page of columns.")
    split: str | None = None
    column: str | None = Field(None, description="With `value`: only the rows that have it in this column.")
    value: str | None = None
    pictures: bool = Field(True, description='If false, an image or a sound is `{"row": its row}`.')


class ImageQuery(TextFields):
    column: str | None = Field(None, description="By default, the first that holds images.")
    size: int = Field(128, ge=1, le=2048, description="The most pixels a side. Nothing is enlarged.")


class SoundQuery(TextFields):
    column: str | None = Field(None, description="By default, the first that holds sounds.")


@router.get("/datasets/{dataset_id}/profile", response_model=Profile)
def get_profile(bench: Bench, dataset_id: PathId, query: Annotated[ProfileQuery, Query()]) -> Any:
    dataset, targets = bench.library.open(dataset_id), [clean(name) for name in query.target]
    names, total = query.column_page().of(dataset.names)
    # Every page of columns has the same findings.
    found = bench.library.memo.get(("findings", dataset_id, *targets), partial(findings, dataset, targets))
    with bench.library.reading(dataset_id):
        profile = load_profile(dataset, bench.library.folder(dataset_id), names)
    return profile | {"total_columns": total, "findings": found, "positive": _positive(dataset, targets)}


def _positive(dataset: Dataset, targets: list[str]) -> str | None:
    if len(targets) != 1 or dataset[targets[0]].type not in ("category", "number"):
        return None
    column = dataset[targets[0]]
    if len(column.labels or count_values(column.values, 2) or ()) != 2:
        return None
    return usual_positive(column)


@router.get("/datasets/{dataset_id}/rows", response_model=RowPage)
def list_rows(bench: Bench, dataset_id: PathId, query: Annotated[RowQuery, Query()]) -> Any:
    """Returns rows by column name, as `predict` takes them.

    A missing value is null, and an image or a sound is `{"base64": its file}`.
    """
    if (query.column is None) != (query.value is None):
        raise Refusal("`column` and `value` go together. Send both, or neither.")
    dataset = bench.library.open(dataset_id)
    match = None if query.column is None else (query.column, query.value or "")
    rows, total = find_rows(dataset, query.split, match, query.offset, query.limit)
    names, total_columns = query.column_page().of(dataset.names)
    shown = Dataset([dataset[name] for name in dict.fromkeys([*names, *map(clean, query.also)])])
    if query.pictures and len(rows) > 1 and _image_bytes(shown, rows) > _MAX_PAGE_BYTES:
        raise Refusal(
            f"These rows hold over {_MAX_PAGE_BYTES >> 20} MB of images or sounds. "
            "Lower `limit`, or send `pictures=false`."
        )
    # A row may hold a long text, a large array or thousands of columns.
    items = (rows_to_json(shown, [row], images=query.pictures) for row in rows)
    page = {"items": items, "total": total, "columns": shown.names, "total_columns": total_columns}
    return StreamingResponse(json_chunks(page), media_type="application/json")


def _image_bytes(dataset: Dataset, rows: Rows) -> int:
    return sum(int(np.diff(column.values[rows]).sum()) for column in dataset.columns if column.sources)


@router.get(
    "/datasets/{dataset_id}/pictures/{row}",
    response_class=Response,
    responses={200: {"content": {"image/png": {}, "image/jpeg": {}}}},
)
async def get_picture(
    bench: Bench, dataset_id: PathId, row: PathId, query: Annotated[ImageQuery, Query()]
) -> Response:
    """Returns a small, upright copy of an image. A mask has a colour for each class.

    For a sound, it is the spectrogram of its first minute.
    """
    dataset = await run_in_threadpool(bench.library.open, dataset_id)
    make = partial(thumbnail, dataset, query.column, row, query.size)
    is_large = any(math.prod(column.usual_shape[-2:]) > _LARGE_PIXELS for column in dataset.columns)
    content, media_type = await (
        asyncio.wrap_future(_LARGE.submit(make)) if is_large else run_in_threadpool(make)
    )
    # Not for ever: with another data folder, the same address means another dataset.
    return Response(content, media_type=media_type, headers={"Cache-Control": "private, max-age=60"})


@router.get(
    "/datasets/{dataset_id}/sounds/{row}",
    response_class=Response,
    responses={200: {"content": {"audio/wav": {}}}},
)
def get_sound(
    bench: Bench, scratch: Scratch, dataset_id: PathId, row: PathId, query: Annotated[SoundQuery, Query()]
) -> Response:
    """Returns a clip as a WAV file of one channel and 16 bits."""
    write_playable(bench.library.open(dataset_id), query.column, row, path := scratch / "sound.wav")
    return FileResponse(path, media_type="audio/wav", headers={"Cache-Control": "private, max-age=60"})
