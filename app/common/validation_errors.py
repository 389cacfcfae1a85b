"""Turns Pydantic's validation errors into sentences."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from engine.errors import show_value


def sentences(faults: Iterable[Mapping[str, Any]], skipped_places: int = 0) -> list[str]:
    """Returns a sentence for each faulty field. Of a union's many errors, the first says enough."""
    by_place: dict[str, str] = {}
    for fault in faults:
        by_place.setdefault(place := _place(fault["loc"][skipped_places:]), _sentence(place, fault))
    return list(by_place.values())


def _place(location: Sequence[str | int]) -> str:
    """Returns a field's path without the union member: ("data", "target", "str") is `data.target`."""
    place = ""
    for part in location:
        if isinstance(part, int):
            place += f"[{part}]"
        elif (
            part not in ("str", "int", "float", "bool")
            and not part.startswith("constrained-")
            and "[" not in part
        ):
            place += f".{part}"
    return place.removeprefix(".")


def _sentence(place: str, fault: Mapping[str, Any]) -> str:
    subject = f"`{place}`" if place else "The body"
    if fault["type"] == "missing":
        return f"{subject} is required."
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
        if cause.startswith("Expected UploadFile"):
            return f"{subject} must be an uploaded file."
        return f"In `{place}`, {cause}" if place else cause
    if fault["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return f"{subject} should be a JSON object, but it is {show_value(fault['input'])}."
    return f"{subject} {fault['msg'].partition(' ')[2]}, but it is {show_value(fault['input'])}."
