"""Proposes the network and the job for a forecast."""

import math
from typing import TYPE_CHECKING

from app.data.dataset import Column
from app.errors import listing

if TYPE_CHECKING:
    from app.learning.draft import JobDraft

_LEARNING_RATE = 3e-3
_STEPS, _MAX_EPOCHS = 10_000, 30
_MANY_ROWS = 50_000
# The fewer the rows, the more their weights are held back. So many rows get a weight decay of 1.
_ROWS_AT_UNIT_DECAY, _MAX_DECAY = 20_000, 2.0


def propose_forecast(draft: "JobDraft", columns: list[Column]) -> None:
    timeline = draft.timeline
    assert timeline is not None
    draft.data["exclude"] += [each.name for each in columns if each.type in ("text", "image", "audio")]
    width, batch = (256, 256) if draft.rows >= _MANY_ROWS else (64, 64)
    reason = "A network reads each window at its own scale, and gives every step ahead with an 80% band."
    draft.use(
        "forecaster", reason, lr=_LEARNING_RATE, steps=_STEPS, epochs=range(2, _MAX_EPOCHS), batch=batch
    )
    draft.graph["args"]["width"] = width
    decay = min(_MAX_DECAY, math.sqrt(_ROWS_AT_UNIT_DECAY / draft.rows))
    draft.job["optimizer"]["weight_decay"] = float(f"{decay:.2g}")
    draft.job["clipping"] = {"max_norm": 1.0}
    times = listing(cell.column for cell in timeline.time_cells)
    order = f"by {times}" if timeline.time else "as in the file"
    rows = "the next row" if timeline.horizon == 1 else f"the next {timeline.horizon:,} rows"
    draft.reasons.append(f"It forecasts {rows}, with the rows ordered {order}.")
    seasons = " and every ".join(f"{season:,}" for season in timeline.seasons)
    draft.reasons.append(
        f"It looks for a season every {seasons} rows, and must beat repeating the last {timeline.season:,}."
        if timeline.season > 1
        else "It has no season to go by, so it must beat repeating the last value."
    )
