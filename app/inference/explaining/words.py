"""Attributes a score to words, by how far it falls when a word is left out."""

from itertools import islice
from typing import Any

import numpy as np

from app.data.dataset import Column
from app.inference.explaining.subject import Subject
from app.learning.features import Feature
from app.learning.features.base import Omissions, TextSpan
from app.learning.features.tokenizer import word_spans

MAX_WORDS = 1024
MAX_LISTED_WORDS = 500_000

_WORDS_AT_ONCE = 64


def explain_texts(subject: Subject) -> tuple[list[dict[str, Any]], list[str]]:
    found, warnings = [], []
    for name, encoder in subject.preprocessing.inputs.items():
        for feature, place in encoder.spans():
            # A window has a text in each row, so there it counts as a column.
            if encoder.windowed or not feature.has_words:
                continue
            (text,) = subject.sample.dataset[feature.column].texts(subject.sample.rows)
            if len(spans := word_spans(text, MAX_LISTED_WORDS + 1)) > MAX_LISTED_WORDS:
                warnings.append(f"`{feature.column}` has over {MAX_LISTED_WORDS:,} words, too many to list.")
                continue
            omissions = feature.omissions(text, spans)
            drops = _score_drops(subject, name, feature, place, islice(omissions, MAX_WORDS))
            if next(omissions, None):
                warnings.append(f"Only the first {MAX_WORDS:,} words of `{feature.column}` are explained.")
            ends = [start for start, _ in spans[1:]] + [len(text)]
            words = [
                {"text": text[start:stop], "after": text[stop:end], "attribution": drops.get((start, stop))}
                for (start, stop), end in zip(spans, ends, strict=False)
            ]
            found.append({"column": feature.column, "words": words})
    return found, warnings


def _score_drops(
    subject: Subject, name: str, feature: Feature, place: slice, omissions: Omissions
) -> dict[TextSpan, float]:
    drops: dict[TextSpan, float] = {}
    while some := list(islice(omissions, _WORDS_AT_ONCE)):
        _, inputs = subject.copies(len(some))
        column = Column.packed(feature.column, "text", (text.encode() for _, text in some))
        inputs[name].reshape(len(some), -1)[:, place] = feature.encode(column, np.arange(len(some)))
        for (spans, _), score in zip(some, subject.scores(subject.outputs(inputs), inputs), strict=True):
            drops |= dict.fromkeys(spans, subject.score - float(score))
    return drops
