"""Reads boxes in the form that rows and predictions have them: `label` and `box` for each."""

from collections.abc import Sequence
from typing import Any

from app.data.dataset import Column
from app.data.readers.boxes.annotations import Annotated, Box, coordinates
from app.data.readers.boxes.placing import placed_boxes
from app.data.spelling import clean
from app.errors import Refusal


def boxes_from_json(images: Column, placed: Sequence[tuple[Any, str]]) -> tuple[Column, list[str]]:
    """Returns the column of these values, each given with its place in the request, and warnings."""
    rows = [None if value is None else Annotated(_boxes(value, where)) for value, where in placed]
    return placed_boxes(images, rows, "upright")


def _boxes(value: Any, where: str) -> list[Box]:
    try:
        if not isinstance(value, list):
            raise TypeError
        return list(map(_box, value))
    except (TypeError, KeyError, ValueError) as error:
        raise Refusal(f'{where} must be a list of {{"label": a class, "box": [x0, y0, x1, y1]}}.') from error


def _box(record: dict[str, Any]) -> Box:
    x0, y0, x1, y1 = coordinates(record["box"])
    if not isinstance(record["label"], str | int) or not (label := clean(str(record["label"]))):
        raise ValueError
    return x0, y0, x1, y1, label, record.get("ignored") is True
