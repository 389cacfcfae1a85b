"""Gives a checkpoint's preprocessing the names that another dataset has for its columns and classes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from app.data.dataset import Column, Dataset, Spelling
from app.data.spelling import ClassIndex
from app.learning.column_reader import find_columns
from app.learning.input_encoder import InputEncoder
from app.learning.preprocessing import Preprocessing


def renamed_for_dataset(
    dataset: Dataset, earlier: Preprocessing, spellings: Mapping[str, Spelling]
) -> Preprocessing:
    """Returns the preprocessing renamed, in the same order. `spellings` tell how its dataset was read."""
    known = set(earlier.columns())
    found = find_columns(known, dataset.names)
    names = {old: new for old, new in found.items() if old == new or new not in known}

    def renamed(part: Any) -> Any:
        """Returns a feature or a target with the new names. Their kinds share the names of these fields."""
        changes: dict[str, Any] = {}
        for key, value in vars(part).items():
            if key == "column":
                changes[key] = names.get(value, value)
            elif key in ("sources", "about"):
                changes[key] = tuple(names.get(each, each) for each in value)
            elif key == "classes" and vars(part).get("column") in names:
                spelling = spellings.get(part.column, Spelling())
                changes[key] = _classes_in(dataset[names[part.column]], value, spelling)
            elif isinstance(value, InputEncoder):
                changes[key] = renamed_encoder(value)
        return replace(part, **changes)

    def renamed_encoder(encoder: InputEncoder) -> InputEncoder:
        return replace(encoder, features=tuple(map(renamed, encoder.features)))

    return replace(
        earlier,
        inputs={name: renamed_encoder(encoder) for name, encoder in earlier.inputs.items()},
        targets={name: renamed(target) for name, target in earlier.targets.items()},
    )


def _classes_in(column: Column, classes: tuple[str, ...], earlier: Spelling) -> tuple[str, ...]:
    """Returns the classes, with each that the column lacks under the name of its written form there."""
    if not (earlier.renames or column.spelling.renames):
        return classes
    labels = column.categorical().labels
    here, before = ClassIndex(labels), ClassIndex(classes)
    renames = ClassIndex([old for old, _ in column.spelling.renames])
    new_names = [new for _, new in column.spelling.renames]
    written = defaultdict(list)
    for old, new in earlier.renames:
        written[new].append(old)
    result, taken = list(classes), set()
    for place, label in enumerate(classes):
        if here.position(label) < len(labels):
            continue
        for form in (label, *written[label]):
            name = new_names[at] if (at := renames.position(form)) < len(new_names) else form
            if (code := here.position(name)) == len(labels) or code in taken:
                continue
            if before.position(labels[code]) == len(classes):
                result[place] = labels[code]
                taken.add(code)
                break
    return tuple(result)
