"""Finds each string's class as the server does: as it is written, or else in another spelling."""

import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import accumulate

import numpy as np

from app.data.classes import renamer
from app.data.spelling import ClassIndex, class_key, clean, missing_test
from app.exporting.raw.control_flow import either, looped
from app.exporting.raw.graph import STRING, RawGraph, integer, literal, strings

_NOT_FOUND = -1
_OTHER_SPACES = "\t\n\r\u00a0"
_SPARE_SPLITS = 32  # A long text among the cells must not widen the pieces of all the others.
_GUARDED_CHARACTERS = 5000  # Compiling a longer pattern would slow the loading of the file.
_LOWER_ASCII = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_ANY_SPACE = r"[\s\p{Z}\x{b}\x{1c}-\x{1f}\x{85}]"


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
    # With a full stop, a key is no class as written, so the server would go by the key too.
    by_key = {key: position(f"{key}." if key.strip(".") else key) for key in map(class_key, exact)}
    folded = {
        _spaced(lowered): by_key[key]
        for text in exact
        for form in _forms(text)
        if (key := class_key(form)) in by_key
        # Some runtimes lower only A to Z, and others every letter.
        for lowered in (form.translate(_LOWER_ASCII), form.lower())
    }
    tidy = _tidied(g, cells, max(len(text.split()) for text in exact) + _SPARE_SPLITS)
    # Only this locale is on every machine.
    lowered = g.op("StringNormalizer", tidy, case_change_action="LOWER", locale="C")
    places = g.lookup(lowered, folded, _NOT_FOUND)
    if twins := {_spaced(text): place for text, place in exact.items() if place != by_key[class_key(text)]}:
        own = g.lookup(tidy, twins, _NOT_FOUND)
        places = g.op("Where", _is_lost(g, own), places, own)
    is_lost = _is_lost(g, places)
    pattern = _any_spelling(key for key, place in by_key.items() if place != unseen and key.strip("."))
    is_unread = g.op("And", is_lost, g.op("RegexFullMatch", cells, pattern=pattern))
    message = (
        f"`{column}` has a known category in a spelling that this file cannot read. Write it as in training."
    )
    return g.failing_if(is_unread, message, g.op("Where", is_lost, integer(unseen), places))


def _is_lost(g: RawGraph, places: str) -> str:
    return g.op("Equal", places, integer(_NOT_FOUND))


def _forms(text: str) -> list[str]:
    """Returns the usual spellings of a class, apart from its spaces and the case of A to Z."""
    key = class_key(text)
    forms = [text, key]
    if not text.isascii():
        cased = [*forms, text.upper(), text.title(), text.capitalize()]
        forms = [*cased, *(unicodedata.normalize("NFD", each) for each in cased)]
    zeros = (".0", ".00", ",0", ",00") if re.fullmatch("-?[0-9]+", key) else ()
    return [form + ending for form in dict.fromkeys(forms) for ending in ("", ".", *zeros)]


def _spaced(text: str) -> str:
    return "".join(f"{word} " for word in text.split())


def _tidied(g: RawGraph, cells: str, max_splits: int) -> str:
    """Returns the cells as `_spaced` does."""
    for space in (*_OTHER_SPACES, None):  # With no delimiter, runs of plain spaces count as one.
        words, _ = g.ops("StringSplit", 2, cells, delimiter=space, maxsplit=max_splits)
        is_padding = g.op("Equal", words, strings(""))
        cells = _joined(g, g.op("Where", is_padding, words, g.op("StringConcat", words, strings(" "))))
    return cells


def _joined(g: RawGraph, pieces: str) -> str:
    """Returns each row of a matrix of strings as one string."""

    def longer(texts: str, place: str) -> str:
        return g.op("StringConcat", texts, g.op("Gather", pieces, place, axis=1))

    empty = g.op("Expand", strings(""), g.op("Shape", pieces, end=1))
    return looped(g, g.op("Squeeze", g.op("Shape", pieces, start=1)), longer, empty, STRING)


def _any_spelling(keys: Iterable[str]) -> str:
    """Returns a pattern for what the server reads as one of these keys, such as full-width letters."""
    ordered = sorted(keys, key=str.isascii)
    sizes = accumulate(map(len, ordered))
    kept = (key for key, size in zip(ordered, sizes, strict=True) if size <= _GUARDED_CHARACTERS)
    choices = "|".join("".join(map(_any_form, key)) for key in kept)
    return f"{_ANY_SPACE}*(?:{choices}){_any_form('.')}?{_ANY_SPACE}*"


@cache
def _any_form(character: str) -> str:
    if character == " ":
        return f"{_ANY_SPACE}+"
    whole = f"[{literal(character + _folding_to().get(character, ''))}]"
    parts = unicodedata.normalize("NFD", character)
    return whole if parts == character else f"(?:{whole}|{''.join(map(_any_form, parts))})"


@cache
def _folding_to() -> dict[str, str]:
    """Returns by character all that become it in a class's key."""
    found = defaultdict[str, str](str)
    for character in map(chr, (*range(0xD800), *range(0xE000, 0x10000))):
        if (key := class_key(character)) != character:
            found[key] += character
    return found
