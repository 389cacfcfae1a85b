"""These routes import and manage datasets, and list the samples that come with the product."""

import re
from typing import Annotated, Any

from fastapi import File, Query, UploadFile
from pydantic import Field

from app.api.common import (
    MAX_NAME_LENGTH,
    Bench,
    ColumnPaging,
    Name,
    Page,
    PageQuery,
    PathId,
    Reply,
    TextFields,
    TotalColumns,
    router_for,
    save_uploads,
    title_of,
)
from app.background.process import call_in_child
from app.common.schema import Strict
from app.data.importing import Retyped, Uploaded, preview
from app.data.readers.options import ImportOptions
from app.data.samples import SAMPLES, find_sample

router = router_for("datasets")


class Waiting(TextFields):
    wait: float = Field(
        10,
        ge=0,
        le=600,
        description="How many seconds the reply waits for the import. One that fails by then is refused.",
    )


class DatasetFiles(Waiting, ImportOptions):
    file: list[UploadFile] = Field(
        min_length=1, description="Tables, images, sounds or arrays, or zips of them."
    )
    name: Name | None = None


class PreviewFile(ColumnPaging, ImportOptions):
    file: list[UploadFile] = Field(min_length=1, description="The first table among them is shown.")
    whole: bool = Field(False, description="Look for an `error` in every row of every table.")


class Retype(Waiting, ImportOptions):
    """A setting that is left out stays as it was at the dataset's import. Null goes back to detecting it."""

    name: Name | None = None


class DatasetChange(Strict):
    name: Name


class Column(Reply):
    name: str
    type: str = Field(
        description="number, category, text, date, image, mask, boxes, audio, array, or a later one."
    )
    classes: list[str] | None
    shape: list[int] | None = Field(
        description="Of one image, mask or array. For image files, the usual one."
    )
    gaps: int
    prose: bool = Field(False, description="Whether its texts are the passages of files of prose, in order.")


class Reading(Reply):
    """Says how a table was read, in the words of the import options."""

    format: str | None
    encoding: str | None
    separator: str | None
    header_row: int | None
    decimal: str | None
    date_order: str | None
    sheet: str | None
    sheets: list[str] | None


class Dataset(Reply):
    id: int
    name: str
    status: str = Field(description="importing, ready or failed. Poll while it is importing.")
    progress: float = Field(description="Of the import, from 0 to 1.")
    error: str | None
    rows: int
    splits: dict[str, int]
    columns: list[Column]
    warnings: list[str]
    reading: Reading | None = Field(description="Of its first table, if it has one.")
    parent_id: int | None = Field(description="The dataset that rows were added to, to make this one.")
    created_at: str


class PreviewColumn(Reply):
    name: str
    type: str
    classes: list[str] | None = Field(description="Up to 1,000 from the first rows, before any are renamed.")


class Remedy(Reply):
    """A remedy is one way to settle the `error`, with a few cells where it differs from the others."""

    label: str
    options: dict[str, Any] = Field(description="To set, beside those that were sent.")
    columns: list[PreviewColumn]
    rows: list[dict[str, Any]]
    error: str | None = Field(description="What would be refused next.")


class TablePreview(Reply):
    reading: Reading | None = Field(description="Null for what is not a table.")
    columns: list[PreviewColumn]
    total_columns: TotalColumns
    rows: list[dict[str, Any]]
    warnings: list[str]
    error: str | None = Field(description="Why an import would be refused, as far as the first rows show.")
    remedies: list[Remedy]


class Sample(Reply):
    name: str
    title: str
    description: str
    target: str
    template: str
    download_bytes: int | None = Field(description="Null if it works offline.")


@router.post("/datasets", status_code=201, response_model=Dataset)
def create_dataset(bench: Bench, form: Annotated[DatasetFiles, File()]) -> Any:
    with bench.library.staging() as scratch:
        uploads = save_uploads(form.file, scratch)
    source = Uploaded(uploads, ImportOptions.of(form))
    return bench.library.add(form.name or _title_of_all(form.file), source, scratch, form.wait)


@router.post("/datasets/preview", response_model=TablePreview)
def preview_dataset(bench: Bench, form: Annotated[PreviewFile, File()]) -> Any:
    """Shows how a table would be read with these options. Nothing is stored."""
    with bench.scratch_folder() as scratch:
        options = ImportOptions.of(form)
        uploads = save_uploads(form.file, scratch)
        return call_in_child(preview, uploads, options, scratch, form.whole, form.column_page())


@router.get("/datasets", response_model=Page[Dataset])
def list_datasets(bench: Bench, paging: PageQuery) -> Any:
    return bench.store.datasets.page(paging.limit, paging.offset)


@router.get("/samples", response_model=Page[Sample])
def list_samples(paging: PageQuery) -> Any:
    """Lists sample datasets, each with a target and a template that suit it."""
    return paging.paginate(list(SAMPLES))


@router.post("/datasets/samples/{name}", status_code=201, response_model=Dataset)
def add_sample(bench: Bench, name: str, query: Annotated[Waiting, Query()]) -> Any:
    """Imports a sample as a dataset. One that is already a dataset is returned again, not copied."""
    return bench.library.add_sample(find_sample(name), query.wait)


@router.get("/datasets/{dataset_id}", response_model=Dataset)
def get_dataset(bench: Bench, dataset_id: PathId) -> Any:
    return bench.store.datasets.get(dataset_id)


@router.patch("/datasets/{dataset_id}", response_model=Dataset)
def rename_dataset(bench: Bench, dataset_id: PathId, change: DatasetChange) -> Any:
    return bench.store.datasets.change(dataset_id, name=change.name)


@router.post("/datasets/{dataset_id}/retype", status_code=201, response_model=Dataset)
def retype_dataset(bench: Bench, dataset_id: PathId, request: Retype) -> Any:
    """Makes a new dataset with other column types or table options. A table's own cells are read again."""
    source = Retyped(bench.library.folder(dataset_id), ImportOptions.of(request))
    earlier = bench.store.datasets.get(dataset_id).name.removesuffix(" (retyped)")
    with bench.library.staging() as scratch:
        name = request.name or f"{earlier} (retyped)"[:MAX_NAME_LENGTH]
    return bench.library.add(name, source, scratch, request.wait)


@router.delete("/datasets/{dataset_id}", status_code=204)
def delete_dataset(bench: Bench, dataset_id: PathId) -> None:
    """Deletes a dataset or cancels its import, unless a job or an evaluation uses it."""
    bench.library.delete(dataset_id)


def _title_of_all(files: list[UploadFile]) -> str:
    """Returns what the files' names share, so that a whole dataset is not called after one split."""
    titles = [title_of(file) for file in files]
    if len(titles) == 1:
        return titles[0]
    first, *others = (re.findall(r"[^\W_]+", title) for title in titles)
    shared = " ".join(word for word in first if all(word in words for words in others))
    listed = " + ".join(titles) if len(titles) <= 4 else f"{titles[0]} + {len(titles) - 1} more"
    # By custom, every IDX file's name ends in `ubyte`.
    return re.sub(r"\bubyte$", "images", shared) or listed[:MAX_NAME_LENGTH]
