"""Picks a page of a table's columns, since thousands of them are too many for one reply."""

from collections.abc import Sequence
from typing import NamedTuple

from app.data.spelling import clean

PAGE_COLUMNS = 1000


class ColumnPage(NamedTuple):
    offset: int = 0
    limit: int | None = None
    search: str = ""
    """Only columns whose names contain this, in any letter case, are counted."""

    def of(self, names: Sequence[str]) -> tuple[list[str], int]:
        """Returns the page's names, and how many all the pages have. An exact match comes first."""
        wanted = clean(self.search).casefold()
        found = [name for name in names if wanted in name.casefold()]
        found.sort(key=lambda name: name.casefold() != wanted)
        return found[self.offset :][: self.limit], len(found)


ALL_COLUMNS = ColumnPage()
