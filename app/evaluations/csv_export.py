"""Exports an evaluation's rows and predictions as CSV, in which no cell is a formula to a spreadsheet."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from itertools import cycle
from typing import Any

import numpy as np

from app.background.process import Channel, Child
from app.data.csv_cells import CSV_STYLE, Written, cells_at_once, column_cells, csv_header, csv_lines
from app.data.dataset import SCALAR_TYPES, Dataset, Rows
from app.data.scanning import release_pages
from app.data.tables.header import unique_names
from app.evaluations.results import ResultFiles, Results
from app.learning.row_origins import origin_cells
from app.learning.scaling import blocks
from app.learning.tasks.views.base import MAX_ARRAY_VALUES, EvaluationView
from engine.backends.cores import core_count

Titled = tuple[str, Written]

_ALL = slice(None)
_MAX_PROCESSES = 2  # Each takes some 50 MB.
_ROWS_PER_PROCESS = 100_000


def export(files: ResultFiles, rows: int, output: str | None, threshold: float | None) -> Generator[bytes]:
    """Yields the CSV from child processes, since a million rows would keep the server busy for seconds."""
    count = min(_MAX_PROCESSES, core_count(), 1 + rows // _ROWS_PER_PROCESS)
    with ExitStack() as stack:
        children = [stack.enter_context(closing(Child(_send_csv))) for _ in range(count)]
        for turn, child in enumerate(children):
            child.send((files, output, threshold, slice(turn, None, count)))
        yield from iter(map(Child.receive, cycle(children)).__next__, None)


def _send_csv(channel: Channel) -> None:
    files, output, threshold, share = channel.receive()
    for text in write_csv(Results(files), output, threshold, share):
        channel.send(text)
    channel.send(None)


def write_csv(
    results: Results, output: str | None = None, threshold: float | None = None, share: slice = _ALL
) -> Iterator[bytes]:
    """Yields a `share` of the blocks of every head's CSV.

    `threshold` is for `output` alone, by default the first.
    """
    samples, preprocessing = results.samples, results.preprocessing
    thresholds = {output or next(iter(preprocessing.targets)): threshold}
    heads = {
        f"{name}: " if preprocessing.has_heads else "": results.head(name, thresholds.get(name))
        for name in preprocessing.targets
    }

    # Each passage is in the file, and the whole text beside every one would be many times its size.
    repeated = preprocessing.columns() if preprocessing.continues_text else []
    shown = Dataset([each for each in samples.dataset.columns if each.name not in repeated])

    def columns(places: Rows) -> list[Titled]:
        dataset, rows = samples.dataset, samples[places].rows
        origins = [(title, CSV_STYLE.cells(cells)) for title, cells in origin_cells(dataset, rows).items()]
        return [*_own_cells(shown, rows), *_added_cells(heads, places), *origins]

    # The dataset's columns keep their names.
    *titles, number = unique_names([*(title for title, _ in columns(np.arange(1))), "row"])
    header = csv_header([number, *titles])
    width = len(titles) + sum(len(head.classes) for head in heads.values())
    for block in list(blocks(len(samples), width, cells_at_once(len(titles))))[share]:
        places = np.arange(*block.indices(len(samples)))
        lines = csv_lines(
            [CSV_STYLE.cells(samples[places].rows + 1), *(cells for _, cells in columns(places))]
        )
        yield lines if block.start else header + lines
        for head in heads.values():
            for array in (*head.arrays.values(), samples.dataset.columns[0].values):
                release_pages(array)


def _added_cells(heads: dict[str, EvaluationView[Any]], places: Rows) -> Iterator[Titled]:
    for prefix, head in heads.items():
        for title, values in head.tabulate(places).items():
            yield prefix + title, CSV_STYLE.cells(values)


def _own_cells(dataset: Dataset, rows: Rows) -> Iterator[Titled]:
    """Yields the dataset's columns. An image is its file's name, and a long array is left out."""
    for column in dataset.columns:
        if column.sources:
            yield column.name, CSV_STYLE.cells([column.sources[row] for row in rows])
        elif column.type == "array" and column.values[0].size <= MAX_ARRAY_VALUES:
            # NumPy writes a float32 with its own digits. Multiplying makes numbers of true and false.
            values = (column.values[rows].reshape(len(rows), -1).T * 1).astype(bytes).tolist()
            yield from ((f"{column.name} {place}", each) for place, each in enumerate(values))
        elif column.type in SCALAR_TYPES:
            yield column.name, column_cells(column, rows)
