"""Reads columns of words, as classes or as text."""

import re
from collections.abc import Collection, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from app.data.cell_arrays import CellArray, distinct, joined, lengths_of
from app.data.dataset import MAX_CLASSES, MISSING
from app.data.spelling import MISSING_TEXTS, is_missing, is_sentence, sorted_labels
from app.data.tables.base import ReadReport
from app.data.tables.cell_buffer import Cells
from app.data.tables.column_writer import ColumnWriter, WrittenColumn
from app.data.tables.options import TableOptions
from app.errors import Refusal
from app.limits import CATEGORIES

_MISSING_IN_TEXT = {text.encode() for text in MISSING_TEXTS}
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
# Of the rows, those whose value comes only once. About as many new rows would have an unseen one.
_MAX_SINGLE_SHARE = 0.25
_SHORT_CODE = re.compile(r"[A-Z]{2,5}")


def is_text(cells: Cells) -> bool:
    """Returns whether cells are sentences, or values that seldom come twice, such as names and ids."""
    labels = [text for text in cells.counts if not is_missing(text)]
    if len(labels) > max(50, cells.rows / 2) or sum(map(is_sentence, labels)) > len(labels) / 2:
        return True
    if len(labels) <= MAX_CLASSES:
        return False
    cells.count_up_to(maximum := min(CATEGORIES.maximum, cells.rows // 2))
    singles = sum(count == 1 for count in cells.counts.values())
    return len(cells.counts) > maximum or singles > _MAX_SINGLE_SHARE * cells.rows


def warn_of_totals(cells: Cells, report: ReadReport) -> None:
    """Warns of a word like `Total` among the rows, where it may well be a class, and is kept."""
    if word := next(filter(_TOTAL.fullmatch, cells.counts), None):
        report.warn(
            f"In `{cells.name}`, {cells.where(word)}, and was kept as an example. If it sums other rows, "
            "list it in `skip_lines`."
        )


def text_column(cells: Cells, writer: ColumnWriter, report: ReadReport) -> WrittenColumn:
    def chunks() -> Iterator[CellArray]:
        for chunk in cells.chunks():
            short = np.flatnonzero(lengths_of(chunk) <= max(map(len, _MISSING_IN_TEXT)))
            if len(missing := short[np.isin(chunk[short], list(_MISSING_IN_TEXT))]):
                report.warn(f"In `{cells.name}`, `{chunk[missing[0]].decode()}` was read as missing.")
                chunk = chunk.copy()
                chunk[missing] = b""
            yield chunk

    return raw_column(cells, writer) if cells.value_type else _packed(cells.name, chunks(), writer)


def raw_column(cells: Cells, writer: ColumnWriter) -> WrittenColumn:
    """Returns the cells as text, just as they are written."""
    return _packed(cells.name, cells.chunks(), writer)


def _packed(name: str, chunks: Iterable[CellArray], writer: ColumnWriter) -> WrittenColumn:
    lengths = []

    def contents() -> Iterator[bytes]:
        for chunk in chunks:
            lengths.append(lengths_of(chunk).astype(np.uint32))
            yield joined(chunk)

    blob = writer.put(contents())
    return WrittenColumn(name, "text", writer.put(_spans(lengths)), blob)


def _spans(lengths: Iterable[NDArray[np.uint32]]) -> Iterator[NDArray[np.int64]]:
    """Yields where each cell starts and stops once they are joined."""
    done = 0
    for some in lengths:
        edges = np.concatenate([[done], some]).cumsum(dtype=np.int64)
        done = int(edges[-1])
        yield np.stack([edges[:-1], edges[1:]], axis=1)


def category_column(
    cells: Cells,
    missing_marks: Collection[str],
    options: TableOptions,
    writer: ColumnWriter,
    report: ReadReport,
) -> WrittenColumn:
    """Writes a column of classes. `missing_marks` are those that the file's numbers and dates have."""
    cells.count_up_to(CATEGORIES.maximum)
    if len(cells.counts) > CATEGORIES.maximum:
        raise Refusal(CATEGORIES.passed(f"As a category, `{cells.name}` is", "Make it `text` in `types`."))
    missing = {"", *_missing_among_labels(cells, () if options.keep_labels else missing_marks, report)}
    labels = sorted_labels(cells.counts.keys() - missing)
    codes = dict.fromkeys(missing, MISSING) | {label: code for code, label in enumerate(labels)}
    values = cells.map(lambda chunk: distinct(chunk).spread(codes.__getitem__, np.int32))
    return WrittenColumn(cells.name, "category", writer.put(values), labels=labels)


def _missing_among_labels(cells: Cells, missing_marks: Collection[str], report: ReadReport) -> Iterator[str]:
    """Yields the marks that mean missing here. `NA` does if it is rarest, but not beside `EU` and `APAC`."""
    others = {text: count for text, count in cells.counts.items() if not is_missing(text)}
    regions = all(map(_SHORT_CODE.fullmatch, others)) and any(len(text) == 2 for text in others)
    for mark in sorted(mark for mark in missing_marks if mark and mark in cells.counts):
        if cells.counts[mark] < min(others.values(), default=0) and not (mark == "NA" and regions):
            report.warn(
                f"In `{cells.name}`, `{mark}` was read as missing, as in the number columns. If it is a "
                "class, set `keep_labels`."
            )
            yield mark
        else:
            report.warn(
                f"In `{cells.name}`, `{mark}` was read as a class, though it means missing in the number "
                "columns. If it does here too, list it in `gaps`."
            )
