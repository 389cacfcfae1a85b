"""How people write cells: gaps, labels, and numbers with either decimal mark."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import LARGEST_NUMBER

# Gaps in a column of numbers. Among categories they can be real names, so there each column decides.
GAP_MARKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "-", "--", "–", "—", "?", "."})

_NOT_PLAIN = re.compile(r"[^-+.0-9eE]")
_SPACES = " '\u2019\u00a0\u202f"
_PLAIN = {
    ".": str.maketrans("−", "-", f",{_SPACES}"),
    ",": str.maketrans("−,", "-.", f".{_SPACES}"),
}


def _number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}{_SPACES}][0-9]{{3}})+"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?")


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
"""What a number looks like, by decimal mark."""

# 007, or more digits than a float keeps: an identifier, which must stay as it is written.
CODE = re.compile(r"0[0-9]+|[0-9]{16,}")


def clean(text: str) -> str:
    """The one spelling of a name or label: no padding, plain spaces, and accents composed."""
    return unicodedata.normalize("NFC", text.strip().replace("\u00a0", " "))


def is_gap(text: str) -> bool:
    return text.casefold() in GAP_MARKS


def is_number(text: str) -> bool:
    return bool(NUMBER["."].fullmatch(text) or NUMBER[","].fullmatch(text))


def to_number(text: str, mark: str) -> float:
    """The value of a text that matches NUMBER[mark]."""
    return float(text.translate(_PLAIN[mark]))


def plain_decimals(texts: list[str]) -> NDArray[np.float64] | None:
    """The values of cells that are all like 12.5 or empty. Most large tables are so, and this is quick."""
    shows_mark = any(NUMBER["."].fullmatch(text) and not NUMBER[","].fullmatch(text) for text in texts[:1000])
    if not shows_mark or _NOT_PLAIN.search("".join(texts)):
        return None
    try:
        values = np.array([float(text or "nan") for text in texts])
    except ValueError:
        return None
    return None if (np.abs(values) > LARGEST_NUMBER).any() else values


def sorted_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Labels in order; as numbers if they all are."""
    ordered = sorted(labels)
    if all(map(NUMBER["."].fullmatch, ordered)):
        ordered.sort(key=lambda label: to_number(label, "."))
    return tuple(ordered)
