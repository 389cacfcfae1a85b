"""Parses dates as people write them, to seconds from 1970 by their wall clock. Zones are kept apart."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from app.data.dataset import FIRST_SHORT_YEAR, SECONDS_PER_DAY, DateOrder
from app.data.zones import Seconds, offset_of

ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

_EPOCH = date(1970, 1, 1)
_SERIAL_OF_EPOCH = 25_569
_MONTH_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"  # Both juin and juillet.
}

CLOCK = re.compile(
    r"(?:t|,? +(?:at )?)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(z|(?:utc|gmt)?[-+]\d\d(?::?\d\d)?|[a-z]{1,3}t|utc)?$"
)
_OTHER_CLOCK = re.compile(r"(\d\d?)(?=\D)(?:[.h](\d\d)?(?:\.(\d\d))?)?( ?[ap]\.?m\.?)?")
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|de) ")
_DIGITS_ONLY = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d\d|\d{4})\.?")
_NAME = r"(?P<m>[^\W\d]{3,})"
_BETWEEN = r"[-/., ]*"
_PLAIN_FORMS = [
    re.compile(form)
    for form in (
        r"(?P<y>\d{4})([-/.]) ?(?P<m>\d\d?)\2 ?(?P<d>\d\d?)\.?",
        r"(?P<y>\d{4})[-/](?P<m>\d\d)",
        r"(?P<m>\d\d?)/(?P<y>\d{4})",
        r"(?P<y>\d{4})[- ]?q(?P<q>[1-4])",
        r"q(?P<q>[1-4])[- ](?P<y>\d{4})",
        r"(?P<y>\d{4})[- ]?w(?P<w>\d\d?)",
        r"(?P<y>\d{4})[年년] ?(?P<m>\d\d?)[月월](?: ?(?P<d>\d\d?)[日일])?",
        rf"(?P<d>\d\d?){_BETWEEN}{_NAME}{_BETWEEN}(?P<y>\d\d|\d{{4}})",
        rf"{_NAME}{_BETWEEN}(?P<d>\d\d?)[-/., ]+(?P<y>\d\d|\d{{4}})",
        rf"{_NAME}{_BETWEEN}(?P<y>\d{{4}})",
        rf"(?P<y>\d{{4}}){_BETWEEN}{_NAME}(?:{_BETWEEN}(?P<d>\d\d?))?",
    )
]
_COMPACT = re.compile(r"(?P<y>[12]\d{3})(?:(?P<m>\d\d)(?P<d>\d\d)?)?")
_COMPACT_TIME = re.compile(
    r"(?P<y>(?:1[89]|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)(?P<hour>\d\d)(?:(?P<minute>[0-5]\d)(?P<second>[0-5]\d)?)?"
)
_SERIAL = re.compile(r"[1-9]\d{4}(?:[.,]\d+)?")
_UNIX = re.compile(r"(?P<seconds>\d{9,10}(?:\.\d+)?)|\d{12,13}")


class Written(NamedTuple):
    """Holds a cell in lower case, cut into its parts."""

    day: str
    seconds: float
    zone: str


def possible_orders(text: str) -> tuple[DateOrder, ...]:
    """Returns the orders that a date's form leaves open, which are none for one like 2024-01-31."""
    match = _DIGITS_ONLY.fullmatch(split(text).day)
    if not match:
        return ()
    return ORDERS if len(match[1]) == len(match[4]) else ORDERS[:2]


def is_date(text: str) -> bool:
    """Returns whether a text is a date in some order. A bare number is not."""
    return len(text) < 60 and any(count_days(split(text).day, order) is not None for order in ORDERS)


def to_seconds(text: str, order: DateOrder, first_short_year: int = FIRST_SHORT_YEAR) -> float | None:
    """Returns a date's seconds. Ten digits are a day and an hour in the order `ymd`, or else Unix time."""
    if order == "ymd" and (moment := compact_time(text)) is not None:
        return moment
    day, seconds, _ = split(text)
    days = count_days(day, order, first_short_year)
    return _from_number(text) if days is None else days * SECONDS_PER_DAY + seconds


def compact_time(text: str) -> float | None:
    """Returns the time of digits such as 2024013114, which may go on to minutes and seconds."""
    match = _COMPACT_TIME.fullmatch(text)
    if not match or (days := _days_of_parts(match.groupdict())) is None:
        return None
    seconds = int(match["hour"]) * 3600 + int(match["minute"] or 0) * 60 + int(match["second"] or 0)
    return days * SECONDS_PER_DAY + seconds if seconds <= SECONDS_PER_DAY else None


def month_number(name: str) -> int | None:
    return _MONTHS.get(name.lower().removesuffix("."))


def clock_seconds(text: str) -> float | None:
    """Returns the seconds since midnight of a time with no date, such as `14:30`, `2 pm` or `14.30.00`."""
    text = text.lower()
    if match := _OTHER_CLOCK.fullmatch(text):
        text = f"{match[1]}:{match[2] or '00'}:{match[3] or '00'}{match[4] or ''}"
    day, seconds, _ = split(f"t{text}")
    return None if day else seconds


def are_unix_times(numbers: Seconds) -> bool:
    """Returns whether all numbers are Unix times between 1990 and 2060, in seconds or in milliseconds."""
    return any(((numbers > 6.3e8 * unit) & (numbers < 2.9e9 * unit)).all() for unit in (1, 1000))


def offsets_of(texts: Sequence[str]) -> Seconds:
    """Returns the offset of the zone that each text names."""
    return np.array([offset_of(split(text).zone) for text in texts], np.float64)


def split(text: str) -> Written:
    text = text.lower().replace("\u202f", " ")
    if ":" not in text or not (match := CLOCK.search(text)):
        return Written(text, 0, "")
    hour, minute, second = int(match[1]), int(match[2]), float((match[3] or "0").replace(",", "."))
    if match[4] and hour <= 12:
        hour = hour % 12 + 12 * (match[4] == "p")
    seconds = hour * 3600 + minute * 60 + second
    if not is_clock(minute, second, seconds):
        return Written(text, 0, "")
    return Written(text[: match.start()], seconds, match[5] or "")


def is_clock(minute: Any, second: Any, seconds_of_day: Any) -> Any:
    """Returns whether a clock shows such a time. It takes numbers, or arrays of them."""
    return (minute <= 59) & (second < 61) & (seconds_of_day <= SECONDS_PER_DAY)


@lru_cache(maxsize=1 << 16)
def count_days(day: str, order: DateOrder, first_short_year: int = FIRST_SHORT_YEAR) -> int | None:
    """Returns the days since 1970 of a date in lower case with no clock, or None if it is no date."""
    if match := _DIGITS_ONLY.fullmatch(day):
        return _days_of_parts(dict(zip(order, match.group(1, 3, 4), strict=True)), first_short_year)
    day = _FILLER.sub("", day)
    match = next(filter(None, (form.fullmatch(day) for form in _PLAIN_FORMS)), None)
    return _days_of_parts(match.groupdict(), first_short_year) if match else None


def _days_of_parts(parts: dict[str, str], first_short_year: int = FIRST_SHORT_YEAR) -> int | None:
    year, month = int(parts["y"]), parts.get("m") or str(3 * int(parts.get("q", 1)) - 2)
    if len(parts["y"]) == 2:
        year = first_short_year + (year - first_short_year) % 100
    with suppress(ValueError):
        if week := parts.get("w"):
            day = date.fromisocalendar(year, int(week), 1)
        else:
            day = date(year, _MONTHS.get(month) or int(month), int(parts.get("d") or 1))
        return (day - _EPOCH).days if year >= 1000 else None
    return None


def _from_number(text: str) -> float | None:
    if match := _COMPACT.fullmatch(text):
        days = _days_of_parts(match.groupdict())
        return None if days is None else days * SECONDS_PER_DAY
    if _SERIAL.fullmatch(text):
        return round((float(text.replace(",", ".")) - _SERIAL_OF_EPOCH) * SECONDS_PER_DAY)
    if (match := _UNIX.fullmatch(text)) and text.isascii():
        return float(text) if match["seconds"] else int(text) / 1000
    return None
