"""These routes give a checkpoint's embeddings."""

from typing import Annotated, Any

from fastapi import File, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from app.api.common import Bench, Reply, router_for, save_uploads, title_of
from app.api.predictions import (
    COMPILING_SECONDS,
    RowsOrTensors,
    UploadedFiles,
    also_takes_files,
    file_reply,
    scorer_for,
)
from app.api.scoring import Scoring, Scratch
from app.data.readers.options import ImportOptions
from app.inference import embedding
from app.inference.embedding_files import Format
from app.inference.uploads import Files

_EMBED = "/checkpoints/{ref}/embed"

router = router_for("checkpoints")

Layer = Annotated[str | None, Field(description="A layer's path; by default what the head reads.")]
FileFormat = Annotated[Format | None, Field(description="Reply with a file of this kind.")]


class EmbedRequest(RowsOrTensors):
    """A request to embed gives either `rows` or `tensors`."""

    layer: Layer = None
    format: FileFormat = None


class EmbedFiles(UploadedFiles):
    layer: Layer = None
    format: FileFormat = None
    download: bool = Field(False, description="Reply with a file, by default Parquet.")


class Embeddings(Reply):
    checkpoint_id: int
    layer: str
    embeddings: list[list[float]] = Field(description="In order. An ensemble's members lie end to end.")
    files: list[str] | None = Field(None, description="For images: the name of each.")
    warnings: list[str]


async def embed_files(
    bench: Bench, asker: Scoring, scratch: Scratch, form: Annotated[EmbedFiles, File()]
) -> Response:
    uploads = await run_in_threadpool(save_uploads, form.file, scratch)
    source = embedding.Source(files=Files(uploads, ImportOptions.of(form), scratch, None))
    scorer, threads = scorer_for(bench, asker, form)
    if not (form.format or form.download):
        return await asker.reply(scorer, embedding.embed, source, form.layer, threads=threads)
    work = (embedding.embed_to_file, source, form.layer, form.format or "parquet", scratch)
    return file_reply(await asker.run(scorer, *work, threads=threads), f"{title_of(form.file[0])}-embeddings")


@router.post(_EMBED, **also_takes_files(router, _EMBED, embed_files, EmbedFiles, Embeddings))
async def embed(bench: Bench, asker: Scoring, scratch: Scratch, request: EmbedRequest) -> Response:
    """Returns a vector for each of the JSON rows or tensors, or for each row or image of some files."""
    source = embedding.Source(request.rows, request.tensors)
    options: dict[str, Any] = {"threads": 1, "grace_seconds": COMPILING_SECONDS}
    if not request.format:
        return await asker.reply(bench.predictions, embedding.embed, source, request.layer, **options)
    work = (embedding.embed_to_file, source, request.layer, request.format, scratch)
    return file_reply(await asker.run(bench.predictions, *work, **options), "embeddings")
