"""Finds the encoding in which a table spells the names that a model or a dataset already has."""

from collections.abc import Collection
from pathlib import Path

from app.data.spelling import clean
from app.data.tables.text import LEGACY_ENCODINGS, non_ascii_sample


def encoding_that_spells(path: Path, words: Collection[str]) -> str | None:
    """Returns the encoding in which most cells are among `words`, such as a model's columns and classes."""
    sample, known = non_ascii_sample(path), {word.casefold() for word in words}
    readings = {name: sample.decode(name, "replace") for name in ("utf-8", *LEGACY_ENCODINGS)}
    counts = {
        name: sum(not cell.isascii() and clean(cell).casefold() in known for cell in text.split(","))
        for name, text in readings.items()
    }
    best = [name for name, count in counts.items() if count == max(counts.values()) > 0]
    return best[0] if len({readings[name] for name in best}) == 1 else None
