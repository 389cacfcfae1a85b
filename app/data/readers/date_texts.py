"""Makes dates of texts that come with no decisions, such as those of a column that is retyped."""

from collections.abc import Sequence

from app.data.dataset import Column, Spelling
from app.data.date_column import date_column
from app.data.short_years import TRIED_YEARS, first_short_year
from app.data.zones import find_zone


def new_date_column(name: str, texts: Sequence[str]) -> tuple[Column, dict[int, str]]:
    """Returns a row for each text, and a reason for each place that could not be read."""
    usual, moved = (
        date_column(name, texts, None, Spelling(first_short_year=year))[0] for year in TRIED_YEARS
    )
    zone = None if usual.offsets is None else find_zone(usual.values, usual.offsets)
    first_year = first_short_year(name, [(usual.values, moved.values)])
    return date_column(name, texts, None, Spelling(first_short_year=first_year, zone=zone))
