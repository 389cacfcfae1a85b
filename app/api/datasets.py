"""Datasets, and the samples that come with the product."""

import re
from typing import Annotated, Any

from fastapi import File, UploadFile
from pydantic import ConfigDict, Field

from app.api.common import (
    MOST_NAME_LENGTH,
    Bench,
    Fields,
    Name,
    Page,
    PageQuery,
    PathId,
    Reply,
    router_for,
    save_upload,
    title_of,
    upload_name,
)
from app.data.cells import rows_to_json
from app.data.files import read_files
from app.data.samples import SAMPLES, find_sample
from app.data.uploads import Upload

router = router_for("datasets")


class DatasetFiles(Fields):
    file: list[UploadFile] = Field(min_length=1, description="CSV, NPZ or IDX files; they may be gzipped.")
    name: Name | None = None


class Column(Reply):
    name: str
    type: str = Field(description="number, category, text, image or array; more may come.")
    classes: list[str] | None
    shape: list[int] | None = Field(description="Of one image or array.")
    gaps: int


class Dataset(Reply):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    id: int
    name: str
    # An import ends within its request for now, and one that fails is refused and leaves nothing.
    status: str = Field("ready", description="importing, ready or failed. Poll while it is importing.")
    error: str | None = None
    rows: int
    splits: dict[str, int]
    columns: list[Column]
    warnings: list[str]
    created_at: str


class Sample(Reply):
    name: str
    title: str
    description: str
    target: str
    template: str


@router.post("/datasets", status_code=201, response_model=Dataset)
def create_dataset(bench: Bench, form: Annotated[DatasetFiles, File()]) -> Any:
    with bench.scratch_folder() as folder:
        uploads = [
            Upload(upload_name(file), save_upload(file, folder / str(index)))
            for index, file in enumerate(form.file)
        ]
        return bench.library.add(form.name or _title_of_all(form.file), read_files, uploads)


@router.get("/datasets", response_model=Page[Dataset])
def list_datasets(bench: Bench, paging: PageQuery) -> Any:
    return bench.store.datasets.page(paging.limit, paging.offset)


@router.get("/samples", response_model=Page[Sample])
def list_samples(paging: PageQuery) -> Any:
    """Datasets that work offline, each with a target and a template that suit it."""
    return paging.cut(list(SAMPLES))


@router.post("/datasets/samples/{name}", status_code=201, response_model=Dataset)
def add_sample(bench: Bench, name: str) -> Any:
    """A sample that is already a dataset is given again, not copied."""
    return bench.library.add_sample(find_sample(name))


@router.get("/datasets/{dataset_id}", response_model=Dataset)
def get_dataset(bench: Bench, dataset_id: PathId) -> Any:
    return bench.store.datasets.get(dataset_id)


@router.get("/datasets/{dataset_id}/rows", response_model=Page[dict[str, Any]])
def list_rows(bench: Bench, dataset_id: PathId, paging: PageQuery) -> Any:
    """Rows by column name, as `predict` takes them. A gap is null, and an image is `{"base64": a PNG}`."""
    dataset = bench.library.open(dataset_id)
    rows = range(len(dataset))[paging.offset : paging.offset + paging.limit]
    return {"items": rows_to_json(dataset, rows), "total": len(dataset)}


@router.delete("/datasets/{dataset_id}", status_code=204)
def delete_dataset(bench: Bench, dataset_id: PathId) -> None:
    """Refused while a job uses the dataset."""
    bench.library.delete(dataset_id)


def _title_of_all(files: list[UploadFile]) -> str:
    """What the files' names share, so that a whole dataset is not called after one split."""
    titles = [title_of(file) for file in files]
    if len(titles) == 1:
        return titles[0]
    first, *others = (re.findall(r"[^\W_]+", title) for title in titles)
    shared = " ".join(word for word in first if all(word in words for words in others))
    # By custom, every IDX file's name ends in `ubyte`.
    return re.sub(r"\bubyte$", "images", shared) or " + ".join(titles)[:MOST_NAME_LENGTH]
