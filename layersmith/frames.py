"""Writes a DataFrame as files that the server imports with their types."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from layersmith.frame_columns import is_zoned, storable
from layersmith.frame_files import first_value, holds_files, names_media, pack_files
from layersmith.parquet import write_columns
from layersmith.values import column_name


def write_frame(frame: pd.DataFrame, path: Path, columns: Iterable[str] | None = None) -> list[Path]:
    """Writes a DataFrame, or only its `columns`, as Parquet. Returns that file, and a zip of any others."""
    chosen = named_columns(frame, columns)
    if not len(frame):
        raise ValueError("The DataFrame has no rows.")
    paths = [path]
    if files := {name: each for name, each in chosen.items() if holds_files(each)}:
        paths.append(path.with_suffix(".zip"))
        chosen |= pack_files(files, paths[-1])
    write_columns({name: storable(name, column) for name, column in chosen.items()}, path)
    return paths


def column_types(frame: pd.DataFrame) -> dict[str, str]:
    """Returns the import option `types`, for the columns whose type Parquet cannot hold."""
    return {
        name: "category" if isinstance(column.dtype, pd.CategoricalDtype) else "date"
        for name, column in named_columns(frame).items()
        if isinstance(column.dtype, pd.CategoricalDtype) or is_zoned(column)
    }


def holds_label_lists(frame: pd.DataFrame, name: str) -> bool:
    columns = named_columns(frame)
    return name in columns and isinstance(
        first_value(columns[name]), list | tuple | set | frozenset | np.ndarray
    )


def notes_on_paths(frame: pd.DataFrame) -> list[str]:
    """Returns a note for each column whose strings name images or sounds, and would be read as words."""
    return [
        f"`{name}` holds the paths of files as strings, so only their names are read. "
        f"To read the files, convert it with `.map(pathlib.Path)`."
        for name, column in named_columns(frame).items()
        if names_media(column)
    ]


def with_paths(frame: pd.DataFrame, media: Collection[str]) -> pd.DataFrame:
    """Returns the DataFrame with the strings in the columns of `media` as paths."""
    frame = frame.copy(deep=False)
    for label in (label for label in frame.columns if find_column(column_name(label), media)):
        frame[label] = [Path(cell) if isinstance(cell, str) else cell for cell in frame[label]]
    return frame


def holds_strings(frame: pd.DataFrame, name: str) -> bool:
    columns = named_columns(frame)
    return name in columns and pd.api.types.infer_dtype(columns[name]) == "string"


def named_columns(frame: pd.DataFrame, wanted: Iterable[str] | None = None) -> dict[str, pd.Series]:
    """Returns the columns by name, after the levels of the index that have a name or hold times."""
    own = [(column_name(label), column) for label, column in frame.items()]
    taken = {name for name, _ in own}
    found = [(name, level) for name, level in _index_levels(frame.index) if name not in taken] + own
    if wanted is not None:
        names = dict(found)
        kept = {name: find_column(name, names) for name in wanted}
        if missing := [f"`{name}`" for name, own in kept.items() if own is None]:
            more = f" and {len(missing) - 10:,} more" if missing[10:] else ""
            raise ValueError(f"The model needs {', '.join(missing[:10])}{more}, which the DataFrame lacks.")
        used = set(kept.values())
        found = [(name, column) for name, column in found if name in used]
    if not found:
        raise ValueError("The DataFrame has no columns.")
    name, count = Counter(name for name, _ in found).most_common(1)[0]
    if count > 1:
        raise ValueError(f"The DataFrame has {count} columns named `{name}`. Give each a name of its own.")
    return dict(found)


def find_column(name: str, names: Collection[str]) -> str | None:
    """Returns the name itself or, as the server would, the first in another letter case."""
    return name if name in names else next((x for x in names if x.casefold() == name.casefold()), None)


def _index_levels(index: pd.Index) -> Iterator[tuple[str, pd.Series]]:
    for place, label in enumerate(index.names):
        level = index.get_level_values(place)
        if label is not None or isinstance(level, pd.DatetimeIndex | pd.PeriodIndex):
            yield "time" if label is None else column_name(label), pd.Series(level)
