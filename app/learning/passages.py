"""Cuts rows of text into the passages that a language model learns from and is scored on.

A run is rows that go on from each other: a table's row alone, or a stretch of prose. No passage crosses
from one run to the next, so none that trains can hold a character of a row that is held out.
"""

import numpy as np

from app.data.dataset import NO_TABLE, Dataset, Rows
from app.learning.features.context import ContextFeature, text_sizes
from app.learning.samples import Flags, Passages, Samples

STRETCHES = 100  # of prose. A tenth of them is enough for an interval, and each is still long.

_MAX_STRETCH_ROWS = 25  # A small share of a large text must be many stretches too.
_BYTES_AT_ONCE = 1 << 20


def stretches_of(column: str, samples: Samples) -> Rows:
    """Numbers the samples from 0, so that those of one row, or of one stretch of prose, have one number."""
    is_prose = samples.dataset[column].is_prose
    size = np.clip(len(samples.dataset) // STRETCHES, 1, _MAX_STRETCH_ROWS if is_prose else 1)
    return np.unique(samples.rows // size, return_inverse=True)[1]


def cut(feature: ContextFeature, samples: Samples, *, for_training: bool) -> Samples:
    """Returns the passages of some rows. Those for scoring predict each token exactly once."""
    if not len(rows := samples.rows):
        return samples
    begins, ends = _runs(samples.dataset, feature.column, rows)
    tokens, sizes = _tokens(feature, samples, begins, ends)
    firsts, length = np.cumsum(sizes + 1) - sizes - 1, feature.length
    numbers = -(-sizes // length)
    run = np.repeat(np.arange(len(sizes)), numbers)
    place, size = np.arange(len(run)) - (np.cumsum(numbers) - numbers)[run], sizes[run]
    if for_training:
        # The first and the last stay where they are, so that a document's beginning and end are learnt.
        counts, latest = np.minimum(size, length), np.maximum(size - length, 0)
        starts = np.where(place == numbers[run] - 1, latest, np.maximum(place * length - length // 2, 0))
        slack = np.where(place == 0, 0, np.minimum(latest - starts, length - 1))
    else:  # They are equally long, or the last might be a token or two, whose score is all chance.
        starts = place * size // numbers[run]
        counts, slack = (place + 1) * size // numbers[run] - starts, np.zeros_like(starts)
    starts += firsts[run]
    edges = np.flatnonzero(np.append(begins, True))
    own, offsets = _places(feature, samples, tokens, starts, firsts[run], edges[run], edges[run + 1] - 1)
    passages = Passages(tokens, starts, counts, slack, rows[own], offsets, feature.end)
    return Samples(samples.dataset, np.arange(len(starts)), passages=passages)


def _runs(dataset: Dataset, name: str, rows: Rows) -> tuple[Flags, Flags]:
    """Flags the rows that begin a run, and those that end a document."""
    if not dataset[name].is_prose or dataset.origins is None:
        return np.ones(len(rows), bool), np.ones(len(rows), bool)
    files = dataset.origins.places[:, 0]
    is_last = np.append((files[1:] != files[:-1]) | (files[:-1] == NO_TABLE), True)
    begins = np.append(True, (np.diff(rows) > 1) | is_last[rows[:-1]])
    # Where a split is one file, its end is no more than where the text runs out.
    return begins, is_last[rows] & (is_last.sum() > max(1, len(dataset.splits)))


def _tokens(feature: ContextFeature, samples: Samples, begins: Flags, ends: Flags) -> tuple[Rows, Rows]:
    """Returns all runs' tokens, each run's after the end token, and how many each has to predict."""
    column, end = samples.dataset[feature.column], np.array([feature.end])
    firsts = np.flatnonzero(begins)
    stops = np.append(firsts[1:], len(begins))
    blocks = np.cumsum(text_sizes(column, samples.rows))[stops - 1] // _BYTES_AT_ONCE
    tables, sizes = [], []
    for runs in np.split(np.arange(len(firsts)), np.flatnonzero(np.diff(blocks)) + 1):
        first, parts = firsts[runs[0]], []
        texts = column.texts(samples.rows[first : stops[runs[-1]]])
        joined = ["".join(texts[firsts[run] - first : stops[run] - first]) for run in runs]
        for own, is_ended in zip(
            feature.tokenizer.whole(joined), ends[stops[runs] - 1].tolist(), strict=True
        ):
            parts += [end, own, end] if is_ended else [end, own]
            sizes.append(len(own) + is_ended)
        tables.append(np.concatenate(parts, dtype=np.int32))
    return np.concatenate([*tables, np.repeat(end, feature.length)], dtype=np.int32), np.array(sizes)


def _places(
    feature: ContextFeature,
    samples: Samples,
    tokens: Rows,
    starts: Rows,
    run_starts: Rows,
    first_rows: Rows,
    last_rows: Rows,
) -> tuple[Rows, Rows]:
    """Returns where each passage's first predicted token lies: its row's place, and the bytes before it."""
    spelt = np.array([len(each) for each in feature.spellings], np.int32)
    token_stops = np.cumsum(spelt[tokens], dtype=np.int64)
    sizes = text_sizes(samples.dataset[feature.column], samples.rows)
    stops = np.cumsum(sizes)
    places = (stops - sizes)[first_rows] + token_stops[starts] - token_stops[run_starts]
    # The end of a document lies just past its last row.
    own = np.minimum(np.searchsorted(stops, places, "right"), last_rows)
    return own, places - (stops - sizes)[own]
