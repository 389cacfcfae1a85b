"""This route gives the latest rows of a forecast's own dataset, to try its checkpoint on."""

from typing import Annotated, Any

import numpy as np
from fastapi import Query
from pydantic import Field

from app.api.checkpoints import CheckpointDep
from app.api.common import INTERNAL_ROUTE, Bench, Reply, TextFields, router_for
from app.data.browsing import rows_to_json
from app.data.dataset import Dataset
from app.errors import Refusal
from app.learning.recipe_codec import load_recipe
from app.learning.timeline import Timeline

router = router_for("checkpoints")


class HistoryQuery(TextFields):
    series: int | None = Field(None, ge=0, description="A place in `names`; by default the last to end.")


class History(Reply):
    rows: list[dict[str, Any]] = Field(description="One window, earliest first, as `predict` takes it.")
    series: int
    names: list[str] = Field(description="Of every series that is long enough for a window.")


@router.get("/checkpoints/{ref}/history", response_model=History, openapi_extra=INTERNAL_ROUTE)
def get_history(bench: Bench, checkpoint: CheckpointDep, query: Annotated[HistoryQuery, Query()]) -> Any:
    """Returns the rows that lead up to a series' latest known value, whatever the file's order."""
    recipe = load_recipe(checkpoint.recipe)
    timeline = recipe.preprocessing and recipe.preprocessing.timeline
    if not timeline or recipe.holdout is None:
        raise Refusal("This checkpoint is not a forecast that was trained here, so it has no history.")
    return latest_window(bench.library.open(recipe.holdout.dataset_id), timeline, query.series)


def latest_window(dataset: Dataset, timeline: Timeline, series: int | None) -> dict[str, Any]:
    steps = timeline.steps(dataset)
    starts, sizes = timeline.histories(dataset, steps)
    stops = (starts + sizes)[sizes >= timeline.window]
    series = int(np.argsort(steps.moments[stops - 1], kind="stable")[-1]) if series is None else series
    if series >= len(stops):
        raise Refusal(f"`series` counts from 0, and the dataset has {len(stops):,} to forecast.")
    parts = [dataset[name].texts(steps.rows[stops - 1]) for name in timeline.series]
    return {
        "rows": rows_to_json(dataset, steps.rows[stops[series] - timeline.window : stops[series]]),
        "series": series,
        "names": [" / ".join(name) for name in zip(*parts, strict=True)],
    }
