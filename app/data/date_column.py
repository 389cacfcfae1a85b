"""Reads later cells of a date column as training's cells were read."""

from collections.abc import Sequence

import numpy as np

from app.data.dataset import Column, DateOrder, Spelling, date_label
from app.data.dates import ORDERS, offsets_of, possible_orders, to_seconds
from app.data.zones import moved_to


def date_column(
    name: str, texts: Sequence[str], order: DateOrder | None, spelling: Spelling
) -> tuple[Column, dict[int, str]]:
    """Returns a row for each text, and for each place that could not be read a sentence that says why.

    An empty text is a missing value. An order that the texts prove wins over training's `order`.
    """
    texts = [text.strip() for text in texts]
    orders = _orders(texts, order)
    values, faults = np.full(len(texts), np.nan), {}
    for place, text in enumerate(texts):
        readings = (to_seconds(text, each, spelling.first_short_year) for each in orders)
        found = sorted({seconds for seconds in readings if seconds is not None})
        if len(found) == 1:
            values[place] = found[0]
        elif found:
            faults[place] = f"`{text}` could be {' or '.join(map(date_label, found))}. Write it in that form."
        elif text:
            expected = f" in the order {orders[0]}" if len(orders) == 1 and possible_orders(text) else ""
            faults[place] = (
                f"`{text[:60]}` is not a date{expected}. Write it like 2024-01-31 or 2024-01-31 14:30."
            )
    offsets = offsets_of(texts)
    if spelling.zone:
        values, offsets = moved_to(spelling.zone, values, offsets)
    chosen = orders[0] if len(orders) == 1 and any(map(possible_orders, texts)) else order
    kept = None if np.isnan(offsets).all() else offsets
    return Column(name, "date", values, date_order=chosen, spelling=spelling, offsets=kept), faults


def _orders(texts: Sequence[str], trained: DateOrder | None) -> list[DateOrder]:
    """Returns the orders that remain possible for the texts whose form leaves theirs open."""
    texts = [text for text in texts if possible_orders(text)]
    read = {order: {text for text in texts if to_seconds(text, order) is not None} for order in ORDERS}
    if trained in ("dmy", "mdy"):
        swapped: DateOrder = "mdy" if trained == "dmy" else "dmy"
        return [swapped if read[swapped] > read[trained] else trained]
    maximum = max(map(len, read.values()))
    best = [order for order in ORDERS if len(read[order]) == maximum]
    if trained in best:
        return [trained]
    return [order for order in best if order != "ymd"] or best  # A short year comes last, unless it cannot.
