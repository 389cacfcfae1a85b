"""Holds stretches of memory, and tells by bisection whether another overlaps any of them."""

from bisect import bisect_left, bisect_right


class Spans:
    def __init__(self) -> None:
        self._edges: list[int] = []  # starts and ends in turn; stretches that touch are one

    def add(self, start: int, stop: int) -> None:
        low, high = bisect_left(self._edges, start), bisect_right(self._edges, stop)
        self._edges[low:high] = (start, stop)[low % 2 : 2 - high % 2]

    def end_of_overlap(self, start: int, stop: int) -> int | None:
        """Returns the end of the first stretch that overlaps the given one, or None if none does."""
        edges, place = self._edges, bisect_right(self._edges, start)
        return edges[place | 1] if place % 2 or (place < len(edges) and edges[place] < stop) else None
