"""Predicts a DataFrame, and gives the predictions as one."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from layersmith.classes import CLASS_TYPES
from layersmith.connection import Json
from layersmith.frame_columns import is_zoned
from layersmith.frames import find_column, named_columns, write_frame
from layersmith.parquet import read_columns

if TYPE_CHECKING:
    from layersmith.checkpoints import Checkpoint

_FORECAST_TITLES = {"value": "predicted", "low": "low", "high": "high"}
# These give more than a table has room for.
_NOT_TABULATED = ("segmentation",)


def predict_frame(checkpoint: "Checkpoint", frame: pd.DataFrame, options: Json) -> pd.DataFrame:
    """Returns the predictions with the frame's index, or for a forecast a row for each series and step."""
    signature = checkpoint.signature
    cells, targets = signature["inputs"] or [], signature["targets"]
    if not len(frame):
        titles = [f"predicted {name}" for target in targets for name in target["columns"]]
        return pd.DataFrame(index=frame.index, columns=titles)
    names = [cell["column"] for cell in cells]
    with TemporaryDirectory(prefix="layersmith-") as folder:
        files = write_frame(checkpoint._as_trained(frame), Path(folder, "table.parquet"), names or None)
        if signature["window"] is not None:
            return _forecasts(checkpoint.predict(files, **options), signature, named_columns(frame, names))
        if any(target["task"] in _NOT_TABULATED for target in targets):
            return pd.DataFrame(checkpoint.predict(files, **options), frame.index).drop(columns="file")
        added = read_columns(
            checkpoint.predict_file(files, Path(folder, "reply"), format="parquet", **options)
        )
    if len(lines := added.pop("line")) < len(frame):  # An option such as `skip_broken` left rows out.
        places = pd.Index(lines).get_indexer(range(1, len(frame) + 1))
        added = {title: take(values, places, allow_fill=True) for title, values in added.items()}
    for target in targets:
        if target["task"] == "classification" and (convert := CLASS_TYPES.get(target["class_type"])):
            head = f"{target['output']}: " if signature["has_heads"] else ""
            title = f"{head}predicted {target['columns'][0]}"
            codes, labels = pd.factorize(added[title])
            values = pd.Series(list(map(convert, labels))).to_numpy()
            added[title] = take(values, codes, allow_fill=True)
    return pd.DataFrame(added, frame.index, copy=False)


def _forecasts(predictions: list[Json], signature: Json, history: dict[str, pd.Series]) -> pd.DataFrame:
    horizon, columns = signature["horizon"], dict[str, Any]()
    for target in signature["targets"]:
        own = [each[target["output"]] for each in predictions] if signature["has_heads"] else predictions
        for name in signature["series"]:
            labels = pd.Series([each["series"][name] or None for each in own]).repeat(horizon)
            columns[name] = _as_series_of(labels, history[find_column(name, history) or name])
        if signature["times"]:
            name = signature["times"][0]
            times = pd.Series([time for each in own for time in each["times"]])
            columns[name] = _as_times_of(times, history[find_column(name, history) or name])
        for key, title in _FORECAST_TITLES.items():
            if own and key in own[0]:
                values = np.reshape([each[key] for each in own], (len(own) * horizon, -1))
                names = target["columns"]
                columns |= {f"{title} {name}": each for name, each in zip(names, values.T, strict=True)}
    return pd.DataFrame(columns)


def _as_series_of(labels: pd.Series, column: pd.Series) -> Any:
    """Returns the names of series as numbers if the history has them so."""
    is_number = pd.Series(column.dropna().unique().tolist()).dtype.kind in "iuf"
    return (pd.to_numeric(labels) if is_number else labels).array


def _as_times_of(times: pd.Series, column: pd.Series) -> Any:
    """Returns a forecast's times as the history has them: as numbers, as periods, or in its zone."""
    if times.dtype.kind in "if":
        return times.astype("int64").array if column.dtype.kind in "iu" else times.array
    zone = column.dt.tz if column.dtype.kind == "M" and is_zoned(column) else None
    has_offsets = times.str.contains(r"T.*[-+]").any()
    moments = pd.to_datetime(times, format="ISO8601", utc=bool(has_offsets)).dt
    if isinstance(column.dtype, pd.PeriodDtype):
        return moments.to_period(column.dt.freq).array
    return (moments.tz_convert(zone or "UTC") if has_offsets else moments.tz_localize(zone)).array
