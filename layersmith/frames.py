"""Writes a DataFrame as files that the server imports with their types."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import pandas as pd

from layersmith.frame_columns import is_zoned, storable
from layersmith.frame_files import holds_files, pack_files
from layersmith.parquet import write_columns
from layersmith.values import column_name


def write_frame(
    frame: pd.DataFrame, path: Path, columns: Iterable[str] | None = None, media: Iterable[str] = ()
) -> list[Path]:
    """Writes a DataFrame, or only its `columns`, as Parquet. Returns that file, and a zip of any others.

    The strings in the columns of `media` are paths.
    """
    chosen = named_columns(frame, columns)
    if not len(frame):
        raise ValueError("The DataFrame has no rows.")
    paths, named = [path], {find_column(name, chosen) for name in media}
    if files := {name: each for name, each in chosen.items() if name in named or holds_files(each)}:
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
