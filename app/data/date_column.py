"""Reads later cells of a date column as training's cells were read."""

from collections.abc import Iterable, Sequence

import numpy as np

from app.data.dataset import Column, DateOrder, Floats, Spelling, date_label
from app.data.date_arrays import WrittenDates
from app.data.dates import ORDERS, offsets_of, possible_orders, split, to_seconds
from app.data.zones import moved_to


class DateReading:
    """Reads one column's dates. An order that its cells prove wins over training's `order`."""

    def __init__(self, days: Iterable[str], order: DateOrder | None, spelling: Spelling) -> None:
        """Takes the column's different cells without their clocks."""
        open_days = [day for day in days if possible_orders(day)]
        self._orders, self._spelling = _orders(open_days, order), spelling
        self._order = self._orders[0] if len(self._orders) == 1 and open_days else order

    def one(self, text: str) -> tuple[float, str]:
        """Returns a cell's seconds, or else NaN and a sentence that says why. An empty one is missing."""
        orders = self._orders
        readings = (to_seconds(text, each, self._spelling.first_short_year) for each in orders)
        found = sorted({seconds for seconds in readings if seconds is not None})
        if len(found) == 1:
            return found[0], ""
        if found:
            return np.nan, f"`{text}` could be {' or '.join(map(date_label, found))}. Write it in that form."
        expected = f" in the order {orders[0]}" if len(orders) == 1 and possible_orders(text) else ""
        fault = f"`{text[:60]}` is not a date{expected}. Write it like 2024-01-31 or 2024-01-31 14:30."
        return np.nan, fault if text else ""

    def many(self, dates: WrittenDates) -> Floats:
        """Returns the cells' seconds, and NaN for those that are left to `one`."""
        readings = [dates.seconds(order, self._spelling.first_short_year) for order in self._orders]
        earliest = np.fmin.reduce(readings)
        return np.where(earliest == np.fmax.reduce(readings), earliest, np.nan)

    def column(self, name: str, values: Floats, offsets: Floats) -> Column:
        """Returns the dates as a column, by the clocks of training's zone."""
        if np.isnan(offsets).all():
            return Column(name, "date", values, date_order=self._order, spelling=self._spelling)
        if self._spelling.zone:
            values, offsets = moved_to(self._spelling.zone, values, offsets)
        return Column(name, "date", values, date_order=self._order, spelling=self._spelling, offsets=offsets)


def date_column(
    name: str, texts: Sequence[str], order: DateOrder | None, spelling: Spelling
) -> tuple[Column, dict[int, str]]:
    """Returns a row for each text, and for each place that could not be read a sentence that says why."""
    texts = [text.strip() for text in texts]
    reading = DateReading({split(text).day for text in texts}, order, spelling)
    read = list(map(reading.one, texts))
    values = np.array([seconds for seconds, _ in read], np.float64)
    faults = {place: fault for place, (_, fault) in enumerate(read) if fault}
    return reading.column(name, values, offsets_of(texts)), faults


def _orders(texts: Sequence[str], trained: DateOrder | None) -> list[DateOrder]:
    """Returns the orders that remain possible for texts whose form leaves theirs open."""
    read = {order: {text for text in texts if to_seconds(text, order) is not None} for order in ORDERS}
    if trained in ("dmy", "mdy"):
        swapped: DateOrder = "mdy" if trained == "dmy" else "dmy"
        return [swapped if read[swapped] > read[trained] else trained]
    maximum = max(map(len, read.values()))
    best = [order for order in ORDERS if len(read[order]) == maximum]
    if trained in best:
        return [trained]
    return [order for order in best if order != "ymd"] or best  # A short year comes last, unless it cannot.
