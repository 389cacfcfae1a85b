"""Finds each string's class as the server does: as it is written, or else in another spelling."""

import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from app.data.classes import renamer
from app.data.spelling import ClassIndex, class_key, clean, missing_test
from app.exporting.raw.control_flow import either, looped
from app.exporting.raw.graph import STRING, RawGraph, integer, literal, strings

_NOT_FOUND = -1
_OTHER_SPACES = "\t\n\r\u00a0\u3000"
_SPARE_SPLITS = 32  # A long text among the cells must not widen the pieces of all the others.


def class_positions(g: RawGraph, column: str, classes: tuple[str, ...]) -> str:
    """Declares a category's input, and returns each row's index in the classes, or the one after them."""
    cells = g.input(column, STRING, kind="category", categories=classes)
    renames, marks = dict(g.spelling(column).renames), g.missing_marks(column)
    position = _reader(classes, renames, marks)
    exact = {text: position(text) for text in ("", *classes, *renames, *renames.values(), *marks)}
    places = g.lookup(cells, exact, _NOT_FOUND)
    is_lost = _is_lost(g, places)

    def with_other_spellings() -> str:
        rows = g.op("Squeeze", g.op("NonZero", is_lost), [0])
        found = _respelt(g, column, g.op("Gather", cells, rows), exact, position, len(classes))
        return g.op("ScatterElements", places, rows, found)

    # Cells that are written as in training cost one look-up, and nothing more.
    is_any_lost = g.cast(g.op("ReduceSum", g.cast(is_lost, np.int64), keepdims=0), bool)
    return either(g, is_any_lost, with_other_spellings, lambda: places, np.int64)


def _reader(classes: tuple[str, ...], renames: Mapping[str, str], marks: list[str]) -> Callable[[str], int]:
    index, renamed, is_listed = ClassIndex(classes), renamer(renames), missing_test(marks)

    def position(text: str) -> int:
        if not (text := clean(text)) or (is_listed and is_listed(text)):
            return len(classes)
        return index.position(text if (new := renamed(text)) is None else new)

    return position


def _respelt(
    g: RawGraph,
    column: str,
    cells: str,
    exact: Mapping[str, int],
    position: Callable[[str], int],
    unseen: int,
) -> str:
    """Returns the places of cells that are not written as in training, by the key that spellings share."""
    keys = {text: class_key(text) for text in exact}
    # With a full stop, a key is no class as written, so the server would go by the key too.
    by_key = {key: position(f"{key}." if key.strip(".") else key) for key in keys.values()}
    forms = {_spaced(form): place for key, place in by_key.items() for form in _forms(key)}
    alphabet, max_splits = set("".join(forms)), max(map(len, forms)) + _SPARE_SPLITS

    tidy = _tidied(g, cells, max_splits)
    # Only this locale is on every machine. It may lower no more than A to Z, so other letters are replaced.
    folded = g.op("StringNormalizer", tidy, case_change_action="LOWER", locale="C")
    for each in sorted({*"".join(exact), *"".join(alphabet).upper()}):
        if not each.isascii() and class_key(each) not in ("", each):
            folded = _replaced(g, folded, each, class_key(each), max_splits)
    places = g.lookup(folded, forms, _NOT_FOUND)
    if twins := {_spaced(text): place for text, place in exact.items() if place != by_key[keys[text]]}:
        own = g.lookup(tidy, twins, _NOT_FOUND)
        places = g.op("Where", _is_lost(g, own), places, own)

    is_lost = _is_lost(g, places)
    is_unread = g.op("And", is_lost, g.op("RegexFullMatch", folded, pattern=_in_disguise(alphabet)))
    message = (
        f"`{column}` has a variant of a character, such as a full-width one. Normalize the text to NFKC."
    )
    return g.failing_if(is_unread, message, g.op("Where", is_lost, integer(unseen), places))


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


def _in_disguise(alphabet: set[str]) -> str:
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
