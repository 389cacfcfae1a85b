"""Picks a few of a table's cells, for a preview or for comparing readings."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from app.data.browsing import rows_to_json
from app.data.dataset import Column, Dataset
from app.data.tables.base import Remedy

_COMPARED_ROWS, _COMPARED_COLUMNS = 3, 4


class RemedyPreview(NamedTuple):
    """Holds what a remedy reads, and what is refused next."""

    remedy: Remedy
    columns: list[Column]
    error: str | None


def side_by_side(trials: Sequence[RemedyPreview]) -> list[dict[str, Any]]:
    """Returns each remedy with a few cells from where the readings first differ."""
    row, index = _first_difference([trial.columns for trial in trials])
    compared = []
    for remedy, columns, error in trials:
        first = max(min(index, len(columns)) - _COMPARED_COLUMNS + 2, 0)
        shown = columns[first : first + _COMPARED_COLUMNS]
        compared.append(
            {
                **remedy._asdict(),
                "columns": [{"name": each.name, "type": each.type, "classes": None} for each in shown],
                "rows": rows_as_json(shown, max(row - 1, 0), _COMPARED_ROWS),
                "error": error,
            }
        )
    return compared


def _first_difference(readings: Sequence[list[Column]]) -> tuple[int, int]:
    """Returns the first row in which the readings differ, and the first such column in it."""
    places = []
    for index, columns in enumerate(zip(*readings, strict=False)):
        texts = zip_longest(*(each.texts(range(len(each.values))) for each in columns))
        if (row := next((row for row, cells in enumerate(texts) if len(set(cells)) > 1), None)) is not None:
            places.append((row, index))
    return min(places, default=(0, 0))


def rows_as_json(columns: Sequence[Column], start: int, maximum: int) -> list[dict[str, Any]]:
    stop = min(start + maximum, len(columns[0].values)) if columns else 0
    return rows_to_json(Dataset(list(columns)), range(start, stop))
