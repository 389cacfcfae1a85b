"""This route continues a text with a language model."""

import asyncio
import codecs
import json
import secrets
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import StreamingResponse
from pydantic import Field

from app.api.common import Bench, Reply, router_for
from app.api.predictions import COMPILING_SECONDS
from app.api.scoring import Scoring, Scratch, departure, scoring_threads
from app.background.process import ChildDiedError
from app.common.schema import Strict
from app.errors import Refusal
from app.inference.generating import TEXT_FILE, WANTED_FILE, generate
from app.learning.writing import SEEDS, Sampling
from app.limits import GENERATED, PROMPT

router = router_for("checkpoints")

_EVENTS = "text/event-stream"
_POLL_SECONDS = 0.03


class GenerateRequest(Strict):
    prompt: str = Field("", description="The text to continue. With none, it begins a new one.")
    length: int = Field(Sampling.length, ge=1, description="The most tokens to write.")
    temperature: float = Field(
        Sampling.temperature, ge=0, le=100, description="0 takes the likeliest token; more is more varied."
    )
    top_k: int | None = Field(None, ge=1, description="Choose among only so many of the likeliest tokens.")
    seed: int | None = Field(None, ge=0, lt=SEEDS, description="The same one gives the same text again.")
    stream: bool = Field(False, description="Reply with server-sent events, as the text is written.")


class Generated(Reply):
    checkpoint_id: int
    text: str = Field(description="What follows the prompt.")
    tokens: int = Field(description="How many it wrote. Fewer than `length` means that the document ended.")
    seed: int
    warnings: list[str]


@router.post(
    "/checkpoints/{ref}/generate", response_model=Generated, responses={200: {"content": {_EVENTS: {}}}}
)
async def generate_text(
    bench: Bench, asker: Scoring, folder: Scratch, request: Request, asked: GenerateRequest
) -> Any:
    """Continues a prompt.

    A stream has `text` events, each with the next part as `text`. It ends with `done`, which has the whole
    reply, or with `error`, which has a `detail`.
    """
    if asked.length > GENERATED.maximum:
        raise Refusal(GENERATED.passed(f"A `length` of {asked.length:,} is", "Ask again with what it wrote."))
    if len(asked.prompt) > PROMPT.maximum:
        raise Refusal(PROMPT.passed(f"A `prompt` of {len(asked.prompt):,} characters is", "Send its end."))
    seed = secrets.randbelow(SEEDS) if asked.seed is None else asked.seed
    sampling = Sampling(asked.length, asked.temperature, asked.top_k, seed)
    for name in (TEXT_FILE, WANTED_FILE):
        (folder / name).touch()

    async def abandoned() -> None:
        await departure(request)
        (folder / WANTED_FILE).unlink(missing_ok=True)

    async def reply() -> dict[str, Any]:
        # It may take minutes, so it goes with the evaluations and holds up no prediction.
        found = await bench.evaluations.run(
            generate,
            asker.checkpoint_id,
            *(asked.prompt, sampling, folder),
            threads=scoring_threads(bench),
            departure=abandoned(),
            grace_seconds=COMPILING_SECONDS,
        )
        return {"checkpoint_id": asker.checkpoint_id, **found}

    if not asked.stream:
        return await reply()
    work = asyncio.ensure_future(reply())
    work.add_done_callback(lambda _: work.cancelled() or work.exception())  # Its client may be gone by then.
    # Until there is some text, a refusal can still have its own status.
    while not (work.done() or (folder / TEXT_FILE).stat().st_size):
        await asyncio.wait([work], timeout=_POLL_SECONDS)
    if work.done():
        work.result()
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(_events(work, folder / TEXT_FILE), media_type=_EVENTS, headers=headers)


async def _events(work: asyncio.Future[dict[str, Any]], path: Path) -> AsyncIterator[str]:
    # A read may end within a character that is still being written.
    decoder, is_done = codecs.getincrementaldecoder("utf-8")(), False
    with path.open("rb") as file:
        while not is_done:
            await asyncio.wait([work], timeout=_POLL_SECONDS)
            is_done = work.done()
            if text := decoder.decode(file.read()):
                yield _event("text", {"text": text})
    try:
        yield _event("done", work.result())
    except Refusal as refusal:
        yield _event("error", {"detail": str(refusal)})
    except ChildDiedError as error:
        yield _event("error", {"detail": f"The process that was writing {error}."})


def _event(name: str, data: dict[str, Any]) -> str:
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"
