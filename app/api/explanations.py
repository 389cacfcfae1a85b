"""Why a checkpoint predicts what it does."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from fastapi.concurrency import run_in_threadpool
from pydantic import Field, model_validator

from app.api.common import Bench, Reply, router_for
from app.api.predictions import FoundId, Scratch, Threshold, spare_threads
from app.checkpoints.codec import load_recipe
from app.checkpoints.explaining import importance, sample
from app.errors import NotFound
from app.jobs.ancestry import rounded_copies
from app.schema import Id, Strict
from app.workbench import Workbench

router = router_for("checkpoints")


class ExplainRequest(Strict):
    """Either `rows`, or `dataset_id` and `row`."""

    rows: list[dict[str, Any]] | None = Field(
        None, min_length=1, description="One raw row, or the history of one series."
    )
    dataset_id: Id | None = Field(
        None, description="Holds `row`, and the rows that columns are compared with. By default training's."
    )
    row: Id | None = Field(None, description="From 0. Of a forecast, the last row of the history.")
    output: str | None = Field(None, description="The head to explain; by default the first.")
    label: str | None = Field(None, description="The class or value to explain; by default the predicted.")
    layer: str | None = Field(None, description="The path of the layer for Grad-CAM.")
    layers: list[str] = Field(default_factory=list, description="Paths of layers whose activations to add.")
    threshold: Threshold = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.rows is None) == (self.row is None) or (self.rows is None and self.dataset_id is None):
            raise ValueError("Send either `rows`, or `dataset_id` and `row`.")
        return self


class HeatMap(Reply):
    column: str
    picture: str = Field(description="A PNG in base64, resized and cropped as the model saw it.")
    layer: str
    layers: list[str] = Field(description="Those that `layer` can name, in the order that they run.")
    heat: list[list[float]] = Field(
        description="Rows from 0 to 1, at the layer's size, over all the picture."
    )


class Word(Reply):
    text: str
    after: str = Field(description="The space between it and the next word.")
    attribution: float | None = Field(description="How far the score falls without it. Null if it is unread.")


class TextAttributions(Reply):
    column: str
    words: list[Word]


class ColumnAttribution(Reply):
    column: str
    attribution: float = Field(description="How far the score falls, on average, with other rows' values.")


class Explanation(Reply):
    checkpoint_id: int
    prediction: dict[str, Any]
    output: str
    label: str | None = Field(description="What is explained. Null for a mask.")
    labels: list[str] = Field(description="Those that `label` can name.")
    pictures: list[HeatMap]
    texts: list[TextAttributions]
    columns: list[ColumnAttribution] = Field(description="The largest first, whatever their sign.")
    activations: dict[str, Any] = Field(description="For `layers`: the sample's values by path.")
    warnings: list[str] = Field(description="What could not be explained, and why.")


class ImportanceRequest(Strict):
    dataset_id: Id
    split: Literal["train", "validation", "test"] | None = Field(None, description="As in `evaluate`.")
    repeats: int = Field(5, ge=1, le=100, description="How many times each column is shuffled.")
    seed: int = Field(0, ge=0, lt=2**32)
    max_rows: int | None = Field(None, ge=2, description="5,000, or less for a large model or many columns.")
    threshold: Threshold = None


class Harm(Reply):
    mean: float
    std: float


class ColumnImportance(Reply):
    column: str
    importance: dict[str, Harm] = Field(description="How much worse each metric gets, over the repeats.")


class Importance(Reply):
    checkpoint_id: int
    split: str | None
    rows: int = Field(description="Those that were drawn from `total_rows`.")
    total_rows: int
    repeats: int
    metrics: dict[str, float] = Field(description="On these rows, with nothing shuffled.")
    columns: list[ColumnImportance] = Field(description="By their harm to the loss, the greatest first.")
    warnings: list[str]


@router.post("/checkpoints/{ref}/explain", response_model=Explanation)
async def explain(bench: Bench, checkpoint_id: FoundId, request: ExplainRequest) -> Any:
    """One prediction: Grad-CAM for its pictures, and attributions for its words and columns."""
    folder = await run_in_threadpool(_folder, bench, checkpoint_id, request.dataset_id)
    asked = sample.Explaining(**request.model_dump(exclude={"dataset_id"}))
    result = await bench.explanations.run(sample.explain, checkpoint_id, asked, folder, threads=1)
    return {"checkpoint_id": checkpoint_id, **result}


@router.post("/checkpoints/{ref}/importance", response_model=Importance)
async def measure_importance(
    bench: Bench, checkpoint_id: FoundId, scratch: Scratch, request: ImportanceRequest
) -> Any:
    """Permutation importance of each column that the model reads."""
    folder = await run_in_threadpool(bench.library.folder, request.dataset_id)
    copies = await run_in_threadpool(
        rounded_copies, bench.store, bench.library, checkpoint_id, request.dataset_id
    )
    arguments = (importance.Shuffling(**request.model_dump(), copies=copies), folder, scratch)
    result = await bench.evaluations.run(
        importance.importance, checkpoint_id, *arguments, threads=spare_threads(bench)
    )
    return {"checkpoint_id": checkpoint_id, **result}


def _folder(bench: Workbench, checkpoint_id: int, dataset_id: int | None) -> Path | None:
    if dataset_id is not None:
        return bench.library.folder(dataset_id)
    if holdout := load_recipe(bench.store.checkpoints.get(checkpoint_id).recipe).holdout:
        with suppress(NotFound):  # Pictures and words need no other rows, and columns say what they lack.
            return bench.library.folder(holdout.dataset_id)
    return None
