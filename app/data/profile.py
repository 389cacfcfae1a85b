"""Summarises what a dataset holds. The first page of columns is done at import, and kept in its folder."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.common.distribution import distribution
from app.data.audio import durations
from app.data.box_profile import box_stats, class_counts
from app.data.browsing import abridged, class_colour, rows_to_json
from app.data.codes import label_counts
from app.data.column_pages import PAGE_COLUMNS
from app.data.dataset import IMAGE_TYPES, MAX_CLASSES, Column, Dataset, Rows, number_label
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
    """Keeps the first page, and all columns of images, which the server's own process should not decode."""
    kept = [x for index, x in enumerate(dataset.columns) if index < PAGE_COLUMNS or x.type in IMAGE_TYPES]
    columns = []
    for index, column in enumerate(kept):
        progress(index / len(kept))
        columns.append(_column_profile(column))
    (folder / _FILE).write_text(json.dumps({"columns": columns}, allow_nan=False), encoding="ascii")


def load_profile(dataset: Dataset, folder: Path, names: Sequence[str]) -> Stats:
    """Returns the profile of these columns. Those that were not kept are summarised now."""
    try:
        kept = {each["name"]: each for each in json.loads((folder / _FILE).read_bytes())["columns"]}
    except (OSError, ValueError) as error:
        raise Refusal(f"The dataset's profile cannot be read ({error}). Upload it again.") from error
    shown = abridged(Dataset([dataset[name] for name in names]), _SHOWN_VALUES)
    return {
        "rows": len(dataset),
        "columns": [kept.get(name) or _column_profile(dataset[name]) for name in names],
        "sample_rows": rows_to_json(shown, seeded_rows(range(len(dataset)), _SAMPLE_ROWS), images=False),
    }


def _column_profile(column: Column) -> Stats:
    return {"name": column.name, "type": column.type, "gaps": column.missing_count, **_stats(column)}


def _stats(column: Column) -> Stats:
    if column.type == "category":
        return _category_stats(column)
    if column.type == "boxes":
        return {
            "distinct": len(column.labels),
            "classes": _classes(class_counts(column)),
            **box_stats(column),
        }
    if column.type == "audio":
        return _audio_stats(column)
    if column.type == "text":
        return _text_stats(column)
    if column.type == "array":
        rows = _filled_rows(column, max(1, _MAX_SAMPLED_VALUES // math.prod(column.shape)))
        return {"sampled": len(rows), **_distribution(column.values[rows].reshape(-1))}
    return _image_stats(column) if column.type in IMAGE_TYPES else _number_stats(column)


def _filled_rows(column: Column, maximum: int) -> Rows:
    rows = seeded_rows(range(len(column.values)), maximum)
    filled = rows[column.present(rows)]
    return filled if len(filled) else np.flatnonzero(column.present())[:maximum]


def _classes(counts: dict[str, int]) -> list[Stats]:
    total = max(1, sum(counts.values()))
    return [{"label": label, "count": count, "share": count / total} for label, count in counts.items()]


def _category_stats(column: Column) -> Stats:
    counts = label_counts(column)
    return {"distinct": sum(map(bool, counts.values())), "classes": _classes(counts)}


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
    return distribution(lambda: row_chunks(values), _BINS, aligned=True)


def _audio_stats(column: Column) -> Stats:
    assert column.audio_info is not None
    rows = np.flatnonzero(column.present())
    rates, channels = (
        [{"value": value, "count": count} for value, count in Counter(each).most_common(_SHOWN_SIZES)]
        for each in column.audio_info[rows, 1:].T.tolist()
    )
    shown = {
        "thumbnails": _filled_rows(column, _THUMBNAILS).tolist(),
        "sample_rates": rates,
        "channels": channels,
    }
    return shown | distribution(lambda: row_chunks(durations(column, rows)), _BINS)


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
