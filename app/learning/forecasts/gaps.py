"""Finds the rows that a history skips, so that its window stays in step with the season."""

import numpy as np

from app.data.dataset import Rows
from app.data.zones import SECONDS_PER_HOUR, clock_changes
from app.learning.horizon import calendar_choices, ends_history
from app.learning.samples import NO_ROW, Samples
from app.learning.timeline import Timeline


def places_by_calendar(timeline: Timeline, samples: Samples) -> Rows:
    """Returns by window and line the place among the steps, or NO_ROW for padding and for a skipped time."""
    skips = _skips(timeline, samples)
    windows, backs = np.nonzero(np.arange(timeline.window) < samples.depths()[:, np.newaxis])
    lines = timeline.window - 1 - backs - (np.cumsum(skips, axis=1) - skips)[windows, backs]
    places, fits = np.full(skips.shape, NO_ROW), lines >= 0
    places[windows[fits], lines[fits]] = (samples.picks[windows] - backs)[fits]
    return places


def gap_warnings(timeline: Timeline, samples: Samples) -> list[str]:
    if not (timeline.fills_gaps and timeline.time):
        return []
    latest = samples[ends_history(timeline, samples)]
    if not len(rows := np.sort(latest.rows[_skips(timeline, latest).any(axis=1)])):
        return []
    which = f": {timeline.listed(samples.dataset, rows)}" if timeline.series else ""
    return [f"The history skips some times in `{timeline.time.column}`, which count as missing{which}."]


def _skips(timeline: Timeline, samples: Samples) -> Rows:
    """Returns how many due times are missing just before each row of a window, from its last row back."""
    steps, skips = samples.steps, np.zeros((len(samples), timeline.window), np.int64)
    assert steps is not None
    windows, backs = np.nonzero(np.arange(1, timeline.window) < samples.depths()[:, np.newaxis])
    places = samples.picks[windows] - backs
    elapsed = steps.moments[places] - steps.moments[places - 1]
    counts = np.rint(elapsed / timeline.step).clip(1, timeline.window).astype(np.int64) - 1
    choices = calendar_choices(timeline, samples)[windows]
    for choice, calendar in enumerate(timeline.calendars):
        own = np.flatnonzero(choices == choice)
        if calendar.counts_elapsed_time:
            # With no zone, the hour that the clocks skip looks like one that is missing.
            own = own[elapsed[own] - calendar.step == SECONDS_PER_HOUR]
            counts[own[clock_changes(steps.wall[places[own]] - 1) > 0]] = 0
        elif calendar.rule:
            due = steps.wall[places[own] - 1]
            for count in range(timeline.window):
                if not len(own):
                    break
                counts[own], due = count, calendar.after(due)
                is_skipped = steps.wall[places[own]] - due >= calendar.tolerance
                own, due = own[is_skipped], due[is_skipped]
    skips[windows, backs] = counts
    return skips
