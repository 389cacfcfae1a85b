"""An evaluation's rows and predictions as CSV, in which no cell is a formula to a spreadsheet."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from app.data.dataset import Column, Dataset, Rows, number_label
from app.data.scanning import release_pages
from app.data.spelling import is_number
from app.data.tables.header import numbered_apart
from app.evaluations.head import MOST_ARRAY_VALUES, Head
from app.evaluations.results import Results, Source
from app.learning.scaling import blocks
from app.process import Channel, Child

_VALUES_AT_ONCE = 1 << 17
_BEFORE_A_FORMULA = r"(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])"  # Full-width signs start one too.
_FORMULA = re.compile(rf"[\t\r]|{_BEFORE_A_FORMULA}")
# A spreadsheet that expects semicolons or tabs cuts there, inside quotes too, and what follows is a cell.
_INNER_FORMULA = re.compile(rf"[;\t\r\n]{_BEFORE_A_FORMULA}")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def export(source: Source) -> Generator[bytes]:
    """Written in a process of its own, since a million rows would keep the server's busy for seconds."""
    with closing(Child(_send_csv)) as child:
        child.send(source)
        yield from iter(child.receive, None)


def _send_csv(channel: Channel) -> None:
    source = channel.receive()
    for text in write_csv(Results(source, Dataset.load(source.dataset))):
        channel.send(text.encode())
    channel.send(None)


def write_csv(results: Results) -> Iterator[str]:
    samples, preprocessing = results.samples, results.preprocessing
    heads = {f"{name}: " * preprocessing.has_heads: results.head(name) for name in preprocessing.targets}
    own = [title for column in samples.dataset.columns for title, _ in _own_cells(column, samples[:1].rows)]
    added = [title for title, _ in _added_cells(heads, np.arange(1))]
    # The dataset's columns keep their names. Excel needs the mark to read UTF-8.
    *titles, number = numbered_apart([*own, *added, "row"])
    yield "\ufeff" + ",".join(map(_written, [number, *titles])) + "\r\n"
    width = len(titles) + sum(len(head.classes) for head in heads.values())
    for block in blocks(len(samples), width, _VALUES_AT_ONCE):
        places = np.arange(*block.indices(len(samples)))
        rows = samples[places].rows
        cells = [each for column in samples.dataset.columns for each in _own_cells(column, rows)]
        columns = [(rows + 1).tolist(), *(values for _, values in cells + _added_cells(heads, places))]
        lines = zip(*(map(_written, column) for column in columns), strict=True)
        yield "".join(",".join(line) + "\r\n" for line in lines)
        for head in heads.values():
            for array in (*head.arrays.values(), samples.dataset.columns[0].values):
                release_pages(array)


def _added_cells(heads: dict[str, Head[Any]], places: Rows) -> list[tuple[str, list[Any]]]:
    return [
        (prefix + title, values)
        for prefix, head in heads.items()
        for title, values in head.tabulate(places).items()
    ]


def _own_cells(column: Column, rows: Rows) -> list[tuple[str, list[Any]]]:
    """A picture is its file's name. A short array has a column for each value, and a long one is left out."""
    if column.type in ("image", "mask"):
        return [(column.name, [column.sources[row] for row in rows])] if column.sources else []
    if column.type not in ("number", "array"):
        return [(column.name, column.texts(rows))]
    if column.values[0].size > MOST_ARRAY_VALUES:
        return []
    values = column.values[rows].reshape(len(rows), -1).T
    if column.type == "number":
        return [(column.name, values[0].tolist())]
    # Through text, since a float32 would gain digits on its way to a float.
    numbers = values.astype(str).astype(float) if values.dtype.kind == "f" else values.astype(int)
    return [(f"{column.name} {place}", each.tolist()) for place, each in enumerate(numbers)]


def _written(cell: str | float | None) -> str:
    if not isinstance(cell, str):
        return "" if cell is None or cell != cell else number_label(cell)
    mark = "'" if _FORMULA.match(cell) and not is_number(cell) else ""
    if not _NEEDS_QUOTES.search(cell):
        return mark + cell
    return '"' + mark + _INNER_FORMULA.sub(r"\g<0>'", cell).replace('"', '""') + '"'
