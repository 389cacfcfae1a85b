"""Exports an evaluation's rows and predictions as CSV, in which no cell is a formula to a spreadsheet."""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from app.background.process import Channel, Child
from app.data.dataset import Dataset, Rows, number_label
from app.data.scanning import release_pages
from app.data.spelling import escape_formulas, quoted
from app.data.tables.header import unique_names
from app.evaluations.results import ResultFiles, Results
from app.learning.row_origins import origin_cells
from app.learning.scaling import blocks
from app.learning.tasks.views.base import MAX_ARRAY_VALUES, EvaluationView

Written = tuple[str, Iterable[str]]
"""A written column is its title, and its cells as they stand in the file."""

_VALUES_AT_ONCE = 1 << 17
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def export(files: ResultFiles, output: str | None, threshold: float | None) -> Generator[bytes]:
    """Yields the CSV from a child process, since a million rows would keep the server busy for seconds."""
    with closing(Child(_send_csv)) as child:
        child.send((files, output, threshold))
        yield from iter(child.receive, None)


def _send_csv(channel: Channel) -> None:
    files, output, threshold = channel.receive()
    for text in write_csv(Results(files), output, threshold):
        channel.send(text.encode())
    channel.send(None)


def write_csv(results: Results, output: str | None = None, threshold: float | None = None) -> Iterator[str]:
    """Yields the CSV of every head. `threshold` is for `output` alone, by default the first."""
    samples, preprocessing = results.samples, results.preprocessing
    thresholds = {output or next(iter(preprocessing.targets)): threshold}
    heads = {
        f"{name}: " if preprocessing.has_heads else "": results.head(name, thresholds.get(name))
        for name in preprocessing.targets
    }

    def columns(places: Rows) -> list[Written]:
        dataset, rows = samples.dataset, samples[places].rows
        origins = [(title, map(_written, cells)) for title, cells in origin_cells(dataset, rows).items()]
        return [*_own_cells(dataset, rows), *_added_cells(heads, places), *origins]

    # The dataset's columns keep their names. Excel needs the mark to read UTF-8.
    *titles, number = unique_names([*(title for title, _ in columns(np.arange(1))), "row"])
    yield "\ufeff" + ",".join(map(_written, [number, *titles])) + "\r\n"
    width = len(titles) + sum(len(head.classes) for head in heads.values())
    for block in blocks(len(samples), width, _VALUES_AT_ONCE):
        places = np.arange(*block.indices(len(samples)))
        numbers = map(str, (samples[places].rows + 1).tolist())
        lines = zip(numbers, *(cells for _, cells in columns(places)), strict=True)
        yield "".join(",".join(line) + "\r\n" for line in lines)
        for head in heads.values():
            for array in (*head.arrays.values(), samples.dataset.columns[0].values):
                release_pages(array)


def _added_cells(heads: dict[str, EvaluationView[Any]], places: Rows) -> Iterator[Written]:
    for prefix, head in heads.items():
        for title, values in head.tabulate(places).items():
            yield prefix + title, map(_written, values)


def _own_cells(dataset: Dataset, rows: Rows) -> Iterator[Written]:
    """Yields the dataset's columns. An image is its file's name, and a long array is left out."""
    for column in dataset.columns:
        if column.sources:
            yield column.name, [_written(column.sources[row]) for row in rows]
        elif column.type == "number":
            yield column.name, map(_written, column.values[rows].tolist())
        elif column.type == "array" and column.values[0].size <= MAX_ARRAY_VALUES:
            # NumPy writes a float32 with its own digits. Multiplying makes numbers of true and false.
            values = (column.values[rows].reshape(len(rows), -1).T * 1).astype(str).tolist()
            yield from ((f"{column.name} {place}", each) for place, each in enumerate(values))
        elif column.type in ("category", "text", "date"):
            yield column.name, map(_written, column.texts(rows))


def _written(cell: str | float | None) -> str:
    if not isinstance(cell, str):
        return "" if cell is None or cell != cell else number_label(cell)
    text = escape_formulas(cell)
    return quoted(text) if _NEEDS_QUOTES.search(text) else text
