"""Tells where a person finds an evaluated row in the files that they uploaded."""

from typing import Any

import numpy as np

from app.data.dataset import NO_TABLE, Dataset, Rows
from app.learning.tasks.base import OutputColumns


def origin_of(dataset: Dataset, row: int) -> dict[str, Any]:
    """Returns a row's place in its file. With no known table, it is counted from 1 within its split."""
    split = next((name for name in dataset.splits if row in dataset.span(name)), None)
    images = (
        each.sources[row] for each in dataset.columns if each.type in ("image", "audio") and each.sources
    )
    known = {"split": split if len(dataset.splits) > 1 else None, "image": next(filter(None, images), None)}
    if (origins := dataset.origins) and origins.places[row, 0] != NO_TABLE:
        file, line = origins.places[row].tolist()
        return known | {"file": origins.files[file], "unit": origins.units[file], "number": line}
    return known | {"file": None, "unit": "row", "number": row - dataset.span(split).start + 1}


def origin_cells(dataset: Dataset, rows: Rows) -> OutputColumns:
    """Returns the columns of a CSV that say which table each row is from, and where it stands there."""
    if (origins := dataset.origins) is None:
        return {}
    files, lines = origins.places[rows].T
    # The extra name at the end is the one that NO_TABLE, being -1, picks.
    names = np.array([*origins.files, ""], object)
    return {"source file": names[files], "source row": np.where(files == NO_TABLE, np.nan, lines)}
