"""Word attributions: how far the score falls when a word is left out."""

from bisect import bisect_left
from collections import defaultdict
from typing import Any

import numpy as np

from app.checkpoints.explaining.subject import Subject
from app.data.dataset import Column
from app.learning.features import TextFeature, WordsFeature
from app.learning.features.tokenizer import word_spans, words_of
from app.learning.scaling import Floats

MOST_WORDS = 1024

_WORDS_AT_ONCE = 64

Span = tuple[int, int]


def explain_texts(subject: Subject) -> tuple[list[dict[str, Any]], list[str]]:
    found, warnings = [], []
    for name, feed in subject.preprocessing.inputs.items():
        for feature, place in feed.spans():
            # A window has a text in each row, so there it counts as a column.
            if feed.windowed or not isinstance(feature, TextFeature | WordsFeature):
                continue
            (text,) = subject.sample.dataset[feature.column].texts(subject.sample.rows)
            spans = word_spans(text)
            read, groups = _read(feature, text, spans)
            if len(groups) > MOST_WORDS:
                warnings.append(f"Only the first {MOST_WORDS:,} words of `{feature.column}` are explained.")
                groups = groups[:MOST_WORDS]
            falls: dict[Span, float] = {}
            for start in range(0, len(groups), _WORDS_AT_ONCE):
                some = groups[start : start + _WORDS_AT_ONCE]
                scores = _scores(subject, name, feature, place, [_without(read, group) for group in some])
                for group, score in zip(some, scores.tolist(), strict=True):
                    falls |= dict.fromkeys(group, subject.score - score)
            ends = [start for start, _ in spans[1:]] + [len(text)]
            words = [
                {"text": text[start:stop], "after": text[stop:end], "attribution": falls.get((start, stop))}
                for (start, stop), end in zip(spans, ends, strict=False)
            ]
            found.append({"column": feature.column, "words": words})
    return found, warnings


def _read(feature: TextFeature | WordsFeature, text: str, spans: list[Span]) -> tuple[str, list[list[Span]]]:
    """The text that the model reads, and its words, in the groups that are left out together."""
    if isinstance(feature, TextFeature):
        # Without the cut, each word left out would let another in at the end.
        count = bisect_left(
            spans, feature.length, key=lambda at: len(feature.tokenizer.encode(text[: at[0]]))
        )
        return text[: spans[count - 1][1]] if count else "", [[span] for span in spans[:count]]
    # A flag stays up while the text has the word anywhere.
    known, alike = set(feature.words), defaultdict(list)
    for start, stop in spans:
        if not known.isdisjoint(words := words_of(text[start:stop])):
            alike[tuple(words)].append((start, stop))
    return text, list(alike.values())


def _without(text: str, spans: list[Span]) -> str:
    starts, stops = zip(*spans, strict=True)
    return " ".join(text[start:stop] for start, stop in zip((0, *stops), (*starts, len(text)), strict=True))


def _scores(
    subject: Subject, name: str, feature: TextFeature | WordsFeature, place: slice, texts: list[str]
) -> Floats:
    _, inputs = subject.copies(len(texts))
    column = Column.packed(feature.column, "text", map(str.encode, texts))
    inputs[name].reshape(len(texts), -1)[:, place] = feature.encode(column, np.arange(len(texts)))
    return subject.scores(subject.outputs(inputs), inputs)
