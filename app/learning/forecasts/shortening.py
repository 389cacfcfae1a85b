"""Cuts the history of some training windows short, so that a network learns to forecast a new series."""

import math
from dataclasses import replace

import numpy as np

from app.learning.samples import NO_ROW, Samples
from app.learning.timeline import Timeline


def shortened(timeline: Timeline, training: Samples, seed: int) -> Samples:
    """Returns the same windows, some of which see their series as if it had only just begun.

    Those come in runs that begin at one row, since windows that overlap share their memory.
    """
    steps, picks, length = training.steps, training.picks.copy(), timeline.short_rows
    assert steps is not None
    # RandomState, because its stream is frozen: a job resumes with the same windows.
    random, runs = np.random.RandomState(seed), len(picks) // length
    count = math.floor(timeline.shortened_share * runs)
    if not count:
        return training
    # Each run starts anywhere in a stretch of its own, so that they start at all points of a season.
    stretch = len(picks) // count
    firsts = np.arange(count) * stretch + random.randint(stretch - length + 1, size=count)
    places = training[firsts].places(range(length + timeline.horizon))
    is_copied = places != NO_ROW
    copies = steps.take(places[is_copied])
    new_places = len(steps.rows) + np.cumsum(is_copied).reshape(places.shape) - 1
    members = firsts[:, np.newaxis] + np.arange(length)
    depths = picks[members] - picks[firsts, np.newaxis]
    is_cut = (depths < length) & (steps.series[picks[members]] == steps.series[picks[firsts], np.newaxis])
    picks[members[is_cut]] = (new_places[:, :1] + depths)[is_cut]
    series = (steps.series[-1] + 1 + np.nonzero(is_copied)[0]).astype(np.int32)
    return Samples(training.dataset, picks, steps.joined(replace(copies, series=series)))
