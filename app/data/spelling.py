"""Parses cells as people write them: missing values, labels, sentences, and numbers in any notation."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

DecimalMark = Literal[".", ","]

# Missing values among numbers. Among categories they can be real names, so there each column decides.
MISSING_MARKS = frozenset(
    {"", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "-", "--", "–", "—", "?", "."}
)
MISSING_TEXTS = ("NA", "N/A", "n/a", "#N/A", "NaN")
EXACT = "e0"
"""This ends a fraction that a file keeps as a number. With an exponent, a point must be a decimal one."""

_SPACES = " '\u2019\u00a0\u202f"
_PLAIN = {
    ".": str.maketrans("−", "-", f",{_SPACES}"),
    ",": str.maketrans("−,", "-.", f".{_SPACES}"),
}


def _number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}{_SPACES}][0-9]{{3}})+"
    if grouping == ",":
        whole += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # As in India: 12,34,567.
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?")


NUMBER: dict[DecimalMark, re.Pattern[str]] = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
"""Maps each decimal mark to the pattern of a number."""

_BEFORE_A_FORMULA = r'(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])'  # Full-width signs start one too.
_FORMULA = re.compile(rf"[\t\r]|{_BEFORE_A_FORMULA}")
# A spreadsheet that expects another separator cuts there, inside quotes too, and what follows is a cell.
_INNER_FORMULA = re.compile(rf"[;\t\r\n]{_BEFORE_A_FORMULA}")

# 007, or more digits than a float keeps: an identifier, which must stay as it is written.
CODE = re.compile(r"0[0-9]+|[0-9]{16,}")
_WHOLE_WITH_ZEROS = re.compile(r"(-?[0-9]+)[.,]0{1,2}")  # Three could be thousands.

CURRENCY = re.compile(r"(?:US|[ACR])?[$]|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR")
POINT_CURRENCY = re.compile(r"[-+−(]?(?:(?:US|[AC])?[$]|[£¥₹₩₪]|USD|GBP|JPY|CNY|INR)")
"""Matches the start of an amount in which a comma parts thousands."""
_QUANTITY = re.compile(
    rf"(?P<before>[-+−(])?(?:(?P<currency>{CURRENCY.pattern}) ?)?(?P<inside>[-−(])?"
    rf"(?P<number>[0-9.,](?:[0-9.,{_SPACES}]{{0,60}}[0-9.])?(?:[eE][-+]?[0-9]+)?)(?P<closed>\))?"
    rf"(?:\s?(?P<unit>{CURRENCY.pattern}|[%‰℃℉]|°[CF]?|[^\W\d]{{1,8}}(?:/[^\W\d]{{1,3}})?))?(?P<after>[-)])?"
)
_SAME_UNIT = {"EUR": "€", "GBP": "£", "USD": "$", "US$": "$", "INR": "₹", "℃": "°C", "℉": "°F"}
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
# Chinese, Japanese and Thai put no spaces between words.
_UNSPACED_SENTENCE = re.compile(
    r"[\u3040-\u9fff\u0e00-\u0e7f]{12}|[\u3040-\u9fff]{3}[\u3002\uff01\uff1f\uff0c]"
)


def clean(text: str) -> str:
    """Returns the one spelling of a name or label: no padding, plain spaces, and accents composed."""
    return unicodedata.normalize("NFC", text.strip().replace("\u00a0", " "))


def class_key(label: str) -> str:
    """Returns what all spellings of one class share: `Yes` and `YES`, `13` and `13.0`, `high` and `high.`.

    Leading zeros stay, since `007` and `7` are different codes.
    """
    key = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    if whole := _WHOLE_WITH_ZEROS.fullmatch(key):
        return whole[1]
    return key.removesuffix(".") if key.rstrip(".") else key


class ClassIndex:
    """Finds a label among some classes: as it is written, or else in any spelling."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes, self._exact = classes, {label: place for place, label in enumerate(classes)}

    def position(self, label: str) -> int:
        """Returns a label's place among the classes, or their number if it is none of them."""
        place = self._exact.get(label)
        return self._by_key.get(class_key(label), len(self._classes)) if place is None else place

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return {class_key(label): place for label, place in self._exact.items()}


def is_missing(text: str) -> bool:
    return text.casefold() in MISSING_MARKS


def missing_test(listed: Iterable[str]) -> Callable[[str], bool] | None:
    """Returns a test for the missing values that a user listed, in any spelling, or None without any."""
    keys = {class_key(mark) for mark in listed}
    return (lambda cell: class_key(cell) in keys) if keys else None


def is_number(text: str) -> bool:
    return bool(NUMBER["."].fullmatch(text) or NUMBER[","].fullmatch(text))


def escape_formulas(text: str) -> str:
    """Returns a CSV cell with an apostrophe before whatever a spreadsheet would run as a formula."""
    mark = "'" if _FORMULA.match(text) and not is_number(text) else ""
    return mark + _INNER_FORMULA.sub(r"\g<0>'", text)


def quoted(text: str) -> str:
    """Returns a text in double quotes, as CSV writes a cell and SQL a name."""
    return '"' + text.replace('"', '""') + '"'


def to_number(text: str, mark: DecimalMark) -> float:
    """Returns the value of a text that matches NUMBER[mark]."""
    return float(text.translate(_PLAIN[mark]))


class Quantity(NamedTuple):
    number: str
    """The number has its sign in front, and nothing else around it."""
    unit: str


def marks_of(number: str) -> list[DecimalMark]:
    """Returns the decimal marks with which a number can be read."""
    return [mark for mark in NUMBER if NUMBER[mark].fullmatch(number)]


def quantity_value(quantity: Quantity, mark: DecimalMark) -> float:
    """Returns a quantity as a float. A percentage is a share, so that 50% is 0.5."""
    number, unit = quantity
    if unit != "%":
        return to_number(number, mark)
    return to_number(number, mark) / 100 if "e" in number.lower() else to_number(f"{number}e-2", mark)


def missing_numbers(listed: Iterable[str], mark: DecimalMark) -> list[float]:
    """Returns the numbers among listed marks, so that `-999.9` also finds `-999,90` and `-999.9 kg`."""
    quantities = filter(None, map(split_unit, listed))
    return [
        quantity_value(each, mark if mark in (marks := marks_of(each.number)) else marks[0])
        for each in quantities
    ]


def unit_fault(unit: str, trained: str) -> str | None:
    """Returns why numbers in a unit do not suit training's. A currency may be a spreadsheet's format."""
    if _unit_key(unit) == _unit_key(trained) or (not trained and CURRENCY.fullmatch(unit)):
        return None
    return (
        f"the column's numbers {f'are in `{trained}`' if trained else 'had no unit in training'}. Convert it."
    )


def _unit_key(unit: str) -> str:
    """Returns what a unit's spellings share. Two letters are too few to tell a plural from `ms`."""
    key = _SAME_UNIT.get(unit, unit).casefold()
    return key.removesuffix("s") if len(key) > 2 and key.isalpha() else key


def split_unit(text: str) -> Quantity | None:
    """Returns a number and its currency or unit, if any: `($1,200)` is -1,200 of `$`."""
    match = _QUANTITY.fullmatch(text if text.isascii() else text.translate(_NARROW))
    if not match or not is_number(match["number"]):
        return None
    signs = "".join(match[part] or "" for part in ("before", "inside", "closed", "after"))
    if signs not in ("", "+", "-", "−", "()") or (match["currency"] and match["unit"]):
        return None
    sign = "" if signs in ("", "+") else "-"
    return Quantity(sign + match["number"], match["currency"] or match["unit"] or "")


def is_sentence(text: str) -> bool:
    """Returns whether a text is running prose, unlike a name such as `Gentoo penguin (Pygoscelis papua)`."""
    words = text.split()
    ordinary = sum(word.islower() and word.rstrip(",.!?").isalpha() for word in words)
    if len(words) >= 7 or (len(words) >= 4 and ordinary >= 3):
        return True
    return (len(words) >= 2 and ordinary > 0 and text[-1] in ".!?") or bool(_UNSPACED_SENTENCE.search(text))


def sorted_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Returns labels in order, which is that of numbers if they all are."""
    ordered = sorted(labels)
    if all(map(NUMBER["."].fullmatch, ordered)):
        ordered.sort(key=lambda label: to_number(label, "."))
    return tuple(ordered)
