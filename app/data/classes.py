"""Makes one class of each spelling of it, and merges and renames classes as a user asks."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from app.data.boxes import CLASS, every_box, with_labels
from app.data.codes import label_counts
from app.data.dataset import Column, Dataset, Spelling, ValueType
from app.data.spelling import ClassIndex, class_key, clean
from app.errors import Refusal, listing
from engine.errors import suggest

Renames = Mapping[str, str]

# More single letters than this in both cases are an alphabet, and not careless typing of Y and N.
_MAX_TWIN_LETTERS = 6
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?(e[-+][0-9]+)?")
_SHOWN = 3


def with_classes(dataset: Dataset, asked: Mapping[str, Renames] | None, *, strict: bool = True) -> Dataset:
    """Returns the dataset with classes merged and renamed. `strict` refuses unknown names."""
    asked, columns, warnings = asked or {}, [], []
    for name, renames in asked.items() if strict else ():
        _check_known(_classes_of(dataset[name]).categorical(), renames)
    for column in dataset.columns:
        renames = {clean(old): clean(new) for old, new in asked.get(column.name, {}).items()}
        if column.type in ("category", "boxes") or renames:
            column, merged = (_merge_boxes if column.type == "boxes" else merge_classes)(column, renames)
            if merged:
                warnings.append(f"In `{column.name}`, spellings of one class were merged: {merged}.")
        columns.append(column)
    return replace(dataset, columns=columns, warnings=[*dataset.warnings, *warnings])


def class_type(classes: Sequence[str], spelling: Spelling | None) -> ValueType:
    """Returns the type that classes had in a DataFrame, or else the one that they are all written in."""
    declared = spelling.value_type if spelling else None
    if declared == "string":
        return declared
    if sorted(map(str.casefold, classes)) == ["false", "true"]:
        return "boolean"
    if all(map(_INTEGER.fullmatch, classes)):
        return "float" if declared == "float" else "integer"
    return "float" if all(map(_FLOAT.fullmatch, classes)) else "string"


def _classes_of(column: Column) -> Column:
    """Returns boxes as a category with a row for each class and then one for each box, or the column."""
    if column.type != "boxes":
        return column
    codes = np.concatenate([np.arange(len(column.labels)), every_box(column)[1][:, CLASS]]).astype(np.int32)
    return replace(column, type="category", values=codes, blob=None)


def _merge_boxes(column: Column, renames: Renames) -> tuple[Column, str]:
    if "" in renames.values():
        raise Refusal(f"Each box of `{column.name}` needs a class, so a new name cannot be empty.")
    merged, examples = merge_classes(_classes_of(column), renames)
    names = merged.texts(range(len(column.labels)))
    return replace(with_labels(column, names), spelling=merged.spelling), examples


def _check_known(column: Column, renames: Renames) -> None:
    index = ClassIndex(column.labels)
    for old in renames:
        if index.position(clean(old)) == len(column.labels):
            raise Refusal(f"`{column.name}` has no class `{old}` to rename. {suggest(old, column.labels)}")


def merge_classes(source: Column, renames: Renames, known: Collection[str] = ()) -> tuple[Column, str]:
    """Returns the merged column, and examples of unasked merges. `known` classes keep their spelling."""
    column = source.categorical()
    new_name = renamer(renames)
    chosen = {label: new for label in column.labels if (new := new_name(label)) is not None}
    # Classes that a user has named stay apart, however alike they are.
    named = {new for _, new in source.spelling.renames}
    twins = _twins([label for label in column.labels if label not in chosen and label not in named])
    exact = set(known) if twins else set()
    twins = [group for group in twins if len(exact.intersection(group)) < 2]
    if not chosen and not twins:
        return source, ""
    rows = label_counts(column)
    usual = {
        label: min(group, key=lambda x: (x not in exact, len(x), -rows[x], x))
        for group in twins
        for label in group
    }
    renamed = chosen | usual
    # The extra entry at the end is the one that MISSING, being -1, picks.
    lookup = Column.of_labels(column.name, [*(renamed.get(label, label) for label in column.labels), ""])
    earlier = {old: chosen.get(new, new) for old, new in source.spelling.renames}
    kept = {old: new for old, new in chosen.items() if old not in named} | earlier
    spelling = replace(source.spelling, renames=tuple(kept.items()))
    merged = replace(column, values=lookup.values[column.values], labels=lookup.labels, spelling=spelling)
    examples = "; ".join(listing(group, 4) for group in twins[:_SHOWN])
    return merged, examples + (f"; and {len(twins) - _SHOWN:,} more" if twins[_SHOWN:] else "")


def renamer(renames: Renames) -> Callable[[str], str | None]:
    """Returns what gives the new name of a label in any spelling, or None if it keeps its own."""
    # A class that is already spelt like a new name joins it.
    index, news = ClassIndex([*renames.values(), *renames]), [*renames.values(), *renames.values(), None]
    return lambda label: news[index.position(label)]


def _twins(labels: Sequence[str]) -> list[list[str]]:
    """Returns the groups of labels that are spellings of one class."""
    groups = defaultdict(list)
    for label in labels:
        groups[class_key(label)].append(label)
    twins = [group for group in groups.values() if len(group) > 1 and sum(map(_is_mixed_case, group)) < 2]
    letters = [group for group in twins if len(group[0]) == 1]
    return twins if len(letters) <= _MAX_TWIN_LETTERS else [each for each in twins if len(each[0]) > 1]


def _is_mixed_case(label: str) -> bool:
    """Returns whether a label is like `aBx3`. Two such spellings are codes in which the case counts."""
    return label not in (label.lower(), label.upper(), label.title(), label.capitalize())
