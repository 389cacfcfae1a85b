"""Translates between a program's values and a model's classes, which the server holds as strings."""

from collections import Counter
from collections.abc import Callable
from numbers import Real
from typing import Any

from layersmith.connection import Json
from layersmith.uploads import are_rows
from layersmith.values import column_name, is_frame

Codes = dict[str, dict[Any, str]]

CLASS_TYPES: dict[str, Callable[[str], Any]] = {
    "integer": int,
    "float": float,
    "boolean": lambda label: label.casefold() == "true",
}
_MAX_EXACT_DIGITS = 15


def restore_labels(predictions: list[Json], signature: Json) -> None:
    """Gives the classes in a list of predictions the type that the target had."""
    for target in signature["targets"]:
        if target["task"] != "classification" or not (convert := CLASS_TYPES.get(target["class_type"])):
            continue
        values = {label: convert(label) for label in target["classes"]}
        for prediction in predictions:
            own = prediction[target["output"]] if signature["has_heads"] else prediction
            for each in (own, *own.get("windows", ())):
                if "label" in each:
                    each["label"] = values[each["label"]]
                if "probabilities" in each:
                    each["probabilities"] = {values[key]: p for key, p in each["probabilities"].items()}


def padded_codes(signature: Json) -> Codes:
    """Returns by column the classes with leading zeros, such as `02139`, by the number that only each is."""
    columns = {cell["column"]: cell["classes"] for cell in signature["inputs"] or ()}
    columns |= {
        target["columns"][0]: target["classes"] for target in signature["targets"] if target["classes"]
    }
    found = {}
    for name, classes in columns.items():
        digits = [each for each in classes or () if each.isdecimal() and len(each) <= _MAX_EXACT_DIGITS]
        counts = Counter(map(int, digits))
        if codes := {int(each): each for each in digits if each != str(int(each)) and counts[int(each)] == 1}:
            found[name.casefold()] = codes
    return found


def with_codes(data: Any, codes: Codes) -> Any:
    """Returns a DataFrame or rows with the leading zeros that were lost when codes were read as numbers."""
    if codes and are_rows(data):
        return [
            {key: _code(cell, codes.get(str(key).casefold(), {})) for key, cell in row.items()}
            for row in data
        ]
    if codes and is_frame(data):
        data = data.copy(deep=False)
        for place, label in enumerate(data.columns):
            if own := codes.get(column_name(label).casefold()):
                column = data.iloc[:, place].astype("category")
                if column.cat.categories.dtype.kind in "iuf":
                    data.isetitem(place, column.cat.rename_categories(own))
    return data


def _code(cell: Any, codes: dict[Any, str]) -> Any:
    return codes.get(cell, cell) if isinstance(cell, Real) else cell
