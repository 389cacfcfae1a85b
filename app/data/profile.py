"""Summarises what a dataset holds. That is done once, at import, and kept in the dataset's folder."""

import json
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.browsing import class_colour, rows_to_json
from app.data.dataset import IMAGE_TYPES, MAX_CLASSES, MISSING, Column, Dataset, Rows, number_label
from app.data.images import image_at, image_properties, mask_key, mask_keys
from app.data.scanning import count_values, row_chunks, seeded_rows
from app.data.uploads import ReportProgress
from app.errors import Refusal

Stats = dict[str, Any]

_FILE = "profile.json"
_BINS = 30
_FEW_VALUES = 20
_SAMPLE_ROWS = 20
_SHOWN_VALUES = 16
_THUMBNAILS = 24
_SHOWN_SIZES = 8
_MAX_COUNTED = 100_000
_MAX_IMAGES = 1000
_MAX_SAMPLED_VALUES = 10_000_000
_MAX_DECODED_PIXELS = 200_000_000


def save_profile(dataset: Dataset, folder: Path, progress: ReportProgress) -> None:
    columns = []
    for index, column in enumerate(dataset.columns):
        progress(index / len(dataset.columns))
        columns.append(
            {"name": column.name, "type": column.type, "gaps": column.missing_count, **_stats(column)}
        )
    rows = seeded_rows(range(len(dataset)), _SAMPLE_ROWS)
    shown = Dataset([_abridged(column) for column in dataset.columns])
    profile = {
        "rows": len(dataset),
        "columns": columns,
        "sample_rows": rows_to_json(shown, rows, images=False),
    }
    (folder / _FILE).write_text(json.dumps(profile, allow_nan=False), encoding="ascii")


def load_profile(folder: Path) -> Stats:
    try:
        return dict(json.loads((folder / _FILE).read_bytes()))
    except (OSError, ValueError) as error:
        raise Refusal(f"The dataset's profile cannot be read ({error}). Upload it again.") from error


def _abridged(column: Column) -> Column:
    if column.type != "array" or math.prod(column.shape) <= _SHOWN_VALUES:
        return column
    return replace(column, values=column.values.reshape(len(column.values), -1)[:, :_SHOWN_VALUES])


def _stats(column: Column) -> Stats:
    if column.type == "category":
        return _category_stats(column)
    if column.type == "text":
        return _text_stats(column)
    if column.type == "array":
        rows = _filled_rows(column, max(1, _MAX_SAMPLED_VALUES // math.prod(column.shape)))
        return {"sampled": len(rows), **_distribution(column.values[rows].reshape(-1))}
    return _image_stats(column) if column.type in IMAGE_TYPES else _number_stats(column)


def _filled_rows(column: Column, most: int) -> Rows:
    rows = seeded_rows(range(len(column.values)), most)
    filled = rows[column.present(rows)]
    return filled if len(filled) else np.flatnonzero(column.present())[:most]


def _classes(counts: dict[str, int]) -> list[Stats]:
    total = max(1, sum(counts.values()))
    return [{"label": label, "count": count, "share": count / total} for label, count in counts.items()]


def _category_stats(column: Column) -> Stats:
    counts = count_values(column.values, len(column.labels) + 1) or {}
    counts.pop(MISSING, None)
    by_label = {label: counts.get(code, 0) for code, label in enumerate(column.labels)}
    return {"distinct": len(counts), "classes": _classes(by_label)}


def _number_stats(column: Column) -> Stats:
    stats = _distribution(column.values)
    counts = count_values(column.values, MAX_CLASSES)
    if counts is not None:
        stats["distinct"] = len(counts)
    elif len(column.values) <= _MAX_COUNTED:
        stats["distinct"] = len(np.unique(column.values[column.present()]))
    if column.type == "number" and counts and _could_be_classes(list(counts)):
        stats["classes"] = _classes({number_label(value): count for value, count in counts.items()})
    return stats


def _could_be_classes(values: list[float]) -> bool:
    few = len(values) <= _FEW_VALUES and all(value.is_integer() for value in values)
    return few or values == list(range(len(values)))


def _text_stats(column: Column) -> Stats:
    rows = _filled_rows(column, _MAX_COUNTED)
    lengths, seen = [], set()
    for row in rows:
        content = column.content(row)
        lengths.append(len(content.decode()))
        seen.add(hash(content))
    distinct = len(seen) if len(column.values) <= _MAX_COUNTED else None
    return {"sampled": len(rows), "distinct": distinct, **_distribution(np.array(lengths))}


def _distribution(values: NDArray[Any]) -> Stats:
    """Returns the range, mean, deviation and histogram of some numbers, in two passes over them."""
    count, total, least, most, whole = 0, 0.0, math.inf, -math.inf, True
    for chunk in map(_numbers, row_chunks(values)):
        count, total = count + len(chunk), total + chunk.sum()
        least, most = chunk.min(initial=least), chunk.max(initial=most)
        whole = whole and bool((chunk == np.floor(chunk)).all())
    if not count:
        return {}
    mean, edges = total / count, _edges(least, most, whole)
    squares, counts = 0.0, np.zeros(len(edges) - 1, np.int64)
    for chunk in map(_numbers, row_chunks(values)):
        squares += np.square(chunk - mean).sum()
        counts += np.histogram(chunk, edges)[0]
    histogram = {"edges": edges.tolist(), "counts": counts.tolist()}
    return {
        "min": least,
        "max": most,
        "mean": mean,
        "std": math.sqrt(squares / count),
        "histogram": histogram,
    }


def _numbers(chunk: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(chunk[chunk == chunk], np.float64)


def _edges(least: float, most: float, whole: bool) -> NDArray[np.float64]:
    """Returns bin edges. Bins hold equally many whole numbers, or the histogram would show a comb."""
    if whole and max(-least, most) < 2**50:
        width = math.ceil((most - least + 1) / _BINS)
        return least - 0.5 + width * np.arange(math.ceil((most - least + 1) / width) + 1, dtype=np.float64)
    return np.linspace(least, most, _BINS + 1 if least < most else 2)


def _image_stats(column: Column) -> Stats:
    stats: Stats = {"thumbnails": _filled_rows(column, _THUMBNAILS).tolist()}
    height, width = column.shape[-2:]
    if column.blob is None:
        return stats | _size_stats(Counter({(width, height): len(column.values)}))
    rows = _filled_rows(column, min(_MAX_IMAGES, max(_THUMBNAILS, _MAX_DECODED_PIXELS // (height * width))))
    sizes = Counter(image_properties(column.content(row), column.sources[row])[0] for row in rows)
    return stats | _size_stats(sizes) | (_mask_stats(column, rows) if column.type == "mask" else {})


def _size_stats(sizes: Counter[tuple[int, int]]) -> Stats:
    widths, heights = zip(*sizes, strict=True)
    commonest = sizes.most_common(_SHOWN_SIZES)
    return {
        "sampled": sizes.total(),
        "widths": (min(widths), max(widths)),
        "heights": (min(heights), max(heights)),
        "sizes": [{"width": width, "height": height, "count": count} for (width, height), count in commonest],
    }


def _mask_stats(column: Column, rows: Rows) -> Stats:
    pixels: Counter[int] = Counter()
    for row in rows:
        keys, counts = np.unique(mask_keys(image_at(column, row)), return_counts=True)
        pixels.update(dict(zip(keys.tolist(), counts.tolist(), strict=True)))
    classes = _classes({label: pixels[mask_key(label)] for label in column.labels})
    for position, each in enumerate(classes):
        each["colour"] = f"#{bytes(class_colour(position)).hex()}"
    return {"distinct": len(classes), "classes": classes}
