"""Joins data to targets that came as values, as in `fit(X, y)`."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from layersmith.datasets import Dataset
from layersmith.uploads import are_paths, are_rows
from layersmith.values import as_pandas, column_name, is_a, is_frame, is_on_disk, is_path


def with_target(source: Any, target: Any) -> tuple[Any, Any]:
    """Returns the data with any values of `target` as columns, and the names of the targets."""
    if isinstance(source, tuple) and len(source) == 2 and target is None and not are_paths(source):
        source, target = source
    source, target = as_pandas(source), as_pandas(target)
    if is_a(source, "pandas", "Series") and (target is None or isinstance(target, str)):
        target = target or (column_name(source.name) if source.name is not None else "y")
        source = source.to_frame(target)
    if is_frame(source) and isinstance(target, int):
        target = column_name(target)
    if target is None or isinstance(target, str) or _are_names(target, source):
        return source, target
    source = _named(source, None)
    targets = _columns(target, free_stem(source))
    return _joined(source, targets), _one_or_all(targets)


def with_answers(source: Any, target: Any, signature: dict[str, Any]) -> Any:
    """Returns the data with the values of `target` as the columns that a model predicts."""
    names = [name for each in signature["targets"] for name in each["columns"]]
    inputs = [cell["column"] for cell in signature["inputs"] or ()]
    if isinstance(target, str):
        raise TypeError(f"`target` takes the true values. Without it they are in the column `{names[0]}`.")
    targets = _columns(as_pandas(target), "y")
    if len(targets) != len(names):
        raise ValueError(f"The model predicts {', '.join(names)}, but `target` has {len(targets)} columns.")
    if targets.keys() != set(names):
        targets = dict(zip(names, targets.values(), strict=True))
    return _joined(_named(as_pandas(source), inputs[0] if len(inputs) == 1 else None), targets)


def _are_names(target: Any, source: Any) -> bool:
    if not (isinstance(target, list | tuple) and all(isinstance(each, str) for each in target)):
        return False
    if is_frame(source):
        return len(target) != len(source) or set(target) <= set(source.columns)
    if are_paths(source) and not is_path(source):  # Labels recur, one for each text or file.
        return len(target) != len(source) or len(set(target)) == len(target)
    return isinstance(source, Dataset | int | Mapping) or is_path(source) or are_rows(source)


def _named(source: Any, lone: str | None) -> Any:
    """Returns a DataFrame or a dict of columns. `lone` names the column of data that is only one."""
    from layersmith.arrays import columns_of

    if is_frame(source):
        return source
    if isinstance(source, Dataset | int | Mapping) or is_path(source) or are_rows(source):
        raise TypeError("With this data, the target is one of its columns, and cannot be given as values.")
    cells = source.tolist() if getattr(source, "ndim", 0) == 1 else source
    if isinstance(cells, list | tuple) and _are_files(cells):
        import pandas as pd

        files = [Path(each) if isinstance(each, str) else each for each in cells]
        return pd.DataFrame({lone or "x": pd.Series(files, dtype=object)})
    if isinstance(cells, list | tuple) and any(isinstance(each, str) for each in cells):
        return {lone or "x": list(cells)}
    columns = columns_of(source, "x")
    return {lone: columns["x"]} if lone and "x" in columns else columns


def _are_files(cells: Sequence[Any]) -> bool:
    """Returns whether the cells are images or sounds. Strings are texts, unless the first names a file."""
    return any(
        "." in each and is_on_disk(each)
        if isinstance(each, str)
        else isinstance(each, bytes | os.PathLike) or is_a(each, "PIL.Image", "Image")
        for each in cells[:1]
    )


def free_stem(names: Iterable[Any]) -> str:
    """Returns a name for a target, or for the start of several targets' names, that no column has."""
    stem = "y"
    while any(re.fullmatch(rf"{stem}\d*", str(name).strip().lower()) for name in names):
        stem = f"target_{stem}"
    return stem


def _columns(target: Any, stem: str) -> dict[str, Any]:
    from layersmith.arrays import columns_of

    if _are_label_lists(target):
        import pandas as pd

        target = pd.Series(target, dtype=object)
    if is_a(target, "pandas", "Series"):
        target = target.to_frame(target.name if isinstance(target.name, str) and target.name else stem)
    if is_frame(target):
        return {name if isinstance(name, str) else f"{stem}{name}": x.array for name, x in target.items()}
    return columns_of(target, stem)


def _are_label_lists(target: Any) -> bool:
    """Returns whether a list has each row's labels, and is no matrix."""
    if not (isinstance(target, list | tuple) and target):
        return False
    if all(isinstance(each, list | tuple) for each in target):
        return len(set(map(len, target))) > 1
    return all(isinstance(each, set | frozenset) for each in target)


def _joined(source: Any, targets: Mapping[str, Any]) -> Any:
    """Adds the values by position, as scikit-learn pairs them. They replace any column of their name."""
    rows = len(source) if is_frame(source) else max(map(len, source.values()))
    if (count := max(map(len, targets.values()))) != rows:
        raise ValueError(f"The data has {rows:,} rows, but `target` has {count:,} values.")
    if not is_frame(source):
        if not any(
            isinstance(cell, list | tuple | set | frozenset) for x in targets.values() for cell in x[:1]
        ):
            return _without_frame(source, targets)
        import pandas as pd

        source = pd.DataFrame(source)  # Only a table holds lists of labels.
    frame = source.copy(deep=False)
    for name, values in targets.items():
        frame[name] = values
    return frame


def _without_frame(source: dict[str, Any], targets: Mapping[str, Any]) -> Any:
    """Returns arrays, or rows for a list of texts. In an array, each would take the room of the longest."""
    from layersmith.arrays import as_labels

    columns = source | {name: as_labels(values) for name, values in targets.items()}
    if not any(isinstance(each, list) for each in source.values()):
        return columns
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _one_or_all(names: Iterable[str]) -> str | list[str]:
    first, *others = names
    return [first, *others] if others else first
