"""Finds each string's class as the server does: as it is written, or else in another spelling."""

import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Protocol

import numpy as np

from app.data.classes import renamer
from app.data.spelling import ClassIndex, class_key, clean, missing_test
from app.exporting.raw.control_flow import either, looped
from app.exporting.raw.graph import STRING, RawGraph, integer, literal, strings

_NOT_FOUND = -1
_OTHER_SPACES = "\t\n\r\u00a0\u3000"
_SPARE_SPLITS = 32  # A long text among the cells must not widen the pieces of all the others.


class _HasClasses(Protocol):
    @property
    def column(self) -> str: ...
    @property
    def classes(self) -> tuple[str, ...]: ...


class _Classes:
    """Holds a column's input, and the place of each text that training or its import knew."""

    def __init__(self, g: RawGraph, column: str, classes: tuple[str, ...]) -> None:
        self.column, self.unseen = column, len(classes)
        self.cells = g.input(column, STRING, kind="category", categories=classes)
        renames, marks = dict(g.spelling(column).renames), g.missing_marks(column)
        position = _reader(classes, renames, marks)
        self.exact = {text: position(text) for text in ("", *classes, *renames, *renames.values(), *marks)}
        keys = {text: class_key(text) for text in self.exact}
        # With a full stop, a key is no class as written, so the server would go by the key too.
        by_key = {key: position(f"{key}." if key.strip(".") else key) for key in keys.values()}
        self.forms = {_spaced(form): place for key, place in by_key.items() for form in _forms(key)}
        self.twins = {_spaced(text): at for text, at in self.exact.items() if at != by_key[keys[text]]}
        self.alphabet = frozenset("".join(self.forms))


def class_positions(g: RawGraph, features: Sequence[_HasClasses]) -> list[str]:
    """Declares categories' inputs, and returns each row's index in their classes, or the one after them."""
    columns = [_Classes(g, each.column, each.classes) for each in features]
    places = g.stacked([g.lookup(each.cells, each.exact, _NOT_FOUND) for each in columns])
    is_lost, flat = _is_lost(g, places), g.op("Reshape", places, [-1])
    counts = g.op("ReduceSum", g.cast(is_lost, np.int64), [1], keepdims=0)

    def with_other_spellings() -> str:
        lost = g.op("Squeeze", g.op("NonZero", g.op("Reshape", is_lost, [-1])), [0])
        cells = g.op("Gather", g.op("Concat", *(each.cells for each in columns), axis=0), lost)
        return g.op("ScatterElements", flat, lost, _respelt(g, columns, cells, counts))

    # Cells that are written as in training cost one look-up, and nothing more.
    is_any_lost = g.cast(g.op("ReduceSum", counts, keepdims=0), bool)
    found = either(g, is_any_lost, with_other_spellings, lambda: flat, np.int64)
    lengths = g.op("Expand", g.op("Shape", places, start=1), [len(columns)])
    return g.ops("Split", len(columns), found, lengths)


def _reader(classes: tuple[str, ...], renames: Mapping[str, str], marks: list[str]) -> Callable[[str], int]:
    index, renamed, is_listed = ClassIndex(classes), renamer(renames), missing_test(marks)

    def position(text: str) -> int:
        if not (text := clean(text)) or (is_listed and is_listed(text)):
            return len(classes)
        return index.position(text if (new := renamed(text)) is None else new)

    return position


def _respelt(g: RawGraph, columns: Sequence[_Classes], cells: str, counts: str) -> str:
    """Returns the places of cells that are not written as in training, by the key that spellings share.

    So many cells of each column come in turn. All are tidied together, since loops make a file slow to load.
    """
    max_splits = max(len(form) for each in columns for form in each.forms) + _SPARE_SPLITS
    tidy = _tidied(g, cells, max_splits)
    # Only this locale is on every machine. It may lower no more than A to Z, so other letters are replaced.
    folded = g.op("StringNormalizer", tidy, case_change_action="LOWER", locale="C")
    letters = {x for each in columns for x in {*"".join(each.exact), *"".join(each.alphabet).upper()}}
    for letter in sorted(letters):
        if not letter.isascii() and class_key(letter) not in ("", letter):
            folded = _replaced(g, folded, letter, class_key(letter), max_splits)
    parts = (g.ops("Split", len(columns), texts, counts) for texts in (tidy, folded))
    return g.op("Concat", *map(partial(_by_key, g), columns, *parts), axis=0)


def _by_key(g: RawGraph, classes: _Classes, tidy: str, folded: str) -> str:
    places = g.lookup(folded, classes.forms, _NOT_FOUND)
    if classes.twins:
        own = g.lookup(tidy, classes.twins, _NOT_FOUND)
        places = g.op("Where", _is_lost(g, own), places, own)
    is_lost = _is_lost(g, places)
    is_unread = g.op("And", is_lost, g.op("RegexFullMatch", folded, pattern=_in_disguise(classes.alphabet)))
    message = "has a variant of a character, such as a full-width one. Normalize the text to NFKC."
    places = g.op("Where", is_lost, integer(classes.unseen), places)
    return g.failing_if(is_unread, f"`{classes.column}` {message}", places)


def _is_lost(g: RawGraph, places: str) -> str:
    return g.op("Equal", places, integer(_NOT_FOUND))


def _forms(key: str) -> list[str]:
    """Returns the texts in lower case that have this key."""
    zeros = (".0", ".00", ",0", ",00") if re.fullmatch("-?[0-9]+", key) else ()
    endings = ("", ".", *zeros) if key.strip(".") else ("",)
    return [form + ending for form in (key, unicodedata.normalize("NFD", key)) for ending in endings]


def _spaced(text: str) -> str:
    return "".join(f"{word} " for word in text.split())


def _tidied(g: RawGraph, cells: str, max_splits: int) -> str:
    """Returns the cells as `_spaced` does."""
    for space in _OTHER_SPACES:
        cells = _replaced(g, cells, space, " ", max_splits)
    # With no delimiter, padding is dropped and runs of spaces count as one.
    words, counts = g.ops("StringSplit", 2, cells, maxsplit=max_splits)
    return _joined(g, words, " ", counts)


def _replaced(g: RawGraph, texts: str, old: str, new: str, max_splits: int) -> str:
    pieces, counts = g.ops("StringSplit", 2, texts, delimiter=old, maxsplit=max_splits)
    return _joined(g, pieces, new, g.op("Sub", counts, integer(1)))


def _joined(g: RawGraph, pieces: str, ending: str, counts: str) -> str:
    """Returns each row of strings as one, with an ending after each of its first `counts` pieces."""

    def longer(texts: str, place: str) -> str:
        endings = g.op("Gather", strings(["", ending]), g.cast(g.op("Less", place, counts), np.int64))
        return g.op(
            "StringConcat", g.op("StringConcat", texts, g.op("Gather", pieces, place, axis=1)), endings
        )

    empty = g.op("Expand", strings(""), g.op("Shape", counts))
    return looped(g, g.op("Squeeze", g.op("Shape", pieces, start=1)), longer, empty, STRING)


@lru_cache(64)
def _in_disguise(alphabet: frozenset[str]) -> str:
    """Returns a pattern for what the server might yet find, as it has a variant of such a character."""
    variants = "".join(each for key, each in _variants().items() if alphabet.issuperset(key))
    foreign = literal("".join(sorted(set(string.ascii_lowercase + string.digits) - alphabet)))
    return rf"[^\0{foreign}]*[{literal(variants)}][^\0{foreign}]*"


@cache
def _variants() -> dict[str, str]:
    """Returns by key the other characters that have it. Those of the empty key are spaces."""
    found = defaultdict[str, str](str)
    for each in map(chr, (*range(ord(" ")), *range(0x80, 0xD800), *range(0xE000, 0x20000))):
        if (key := class_key(each)) != each:
            found[key] += each
    return found
