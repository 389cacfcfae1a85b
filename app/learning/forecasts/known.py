"""Checks that the rows to forecast have the columns that are known ahead."""

import numpy as np

from app.errors import Refusal, listing
from app.learning.horizon import ends_history, horizon_of
from app.learning.samples import NO_ROW, Samples
from app.learning.timeline import Timeline


def check_known(timeline: Timeline, latest: Samples) -> None:
    """Refuses a row to forecast that lacks a known value, unless training had such blanks too."""
    if not (needed := [name for name in timeline.known if name not in timeline.often_blank]):
        return
    dataset, rows = latest.dataset, horizon_of(timeline, latest).rows
    rows = np.sort(rows[rows != NO_ROW])
    for name in needed:
        if len(blank := rows[~dataset[name].present(rows)]):
            where = f"row {blank[0] + 1:,}"
            if timeline.time:
                where = (
                    f"the row for `{timeline.time.column}` {timeline.times(dataset, blank[:1]).texts([0])[0]}"
                )
            series = f" of the series {timeline.listed(dataset, blank[:1])}" if timeline.series else ""
            more = f", and in {len(blank) - 1:,} more" if len(blank) > 1 else ""
            raise Refusal(
                f"`{name}` is known ahead, so every row to forecast needs its value. It is missing in "
                f"{where}{series}{more}."
            )


def known_warnings(timeline: Timeline, samples: Samples) -> list[str]:
    """Returns a warning if steps are forecast that no row gives the known values of."""
    if not timeline.known or not len(latest := samples[ends_history(timeline, samples)]):
        return []
    if not (lacking := horizon_of(timeline, latest).rows == NO_ROW).any():
        return []
    series = timeline.listed(samples.dataset, latest.rows[lacking.any(axis=1)]) if timeline.series else ""
    return [
        f"No row gives {listing(timeline.known)} for {lacking.sum():,} of the {lacking.size:,} steps to "
        f"forecast{series and f' ({series})'}, so their usual values are assumed. End each series with "
        f"{timeline.horizon:,} rows that have those columns and no {listing(timeline.targets)}."
    ]
