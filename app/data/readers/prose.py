"""Reads files of prose as the column `text`. Its rows are passages that, joined, give the files back."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from app.data.dataset import Dataset, Origins
from app.data.readers.naming import counted, part_key, split_of, split_of_part, split_order, split_sizes
from app.data.tables import TableOptions
from app.data.tables.base import ReadReport, TextFile
from app.data.tables.column_writer import ColumnWriter, WrittenColumn
from app.data.tables.formats import is_binary
from app.data.tables.reading import PREVIEW_ROWS
from app.data.tables.text import resolve_encoding, text_batches
from app.data.uploads import ReportProgress, Upload
from app.errors import Refusal, listing

COLUMN, FORMAT = "text", "prose"

# Shorter passages would recur by chance, and pass for copies.
_MIN_PASSAGE, _MAX_PASSAGE = 400, 1200
_LINE_END = r"(?:\r\n|\n|\r(?!\n))"
_CUTS = [
    re.compile(each)
    for each in (
        rf"{_LINE_END}(?:[ \t]*{_LINE_END})+",
        _LINE_END,
        r"[.!?](?= )|[\u3002\uff01\uff1f]",
        r"\S(?=\s)",
    )
]


def by_part(files: Sequence[Upload]) -> dict[str | None, Upload]:
    """Returns the files by `part_key`. A title may have a word such as `train`, so all must name a split."""
    splits = [split_of(each.name) for each in files]
    if None in splits or "train" not in splits or len(set(splits)) == 1:
        splits = [None] * len(files)
    return {
        part_key(split, index): file for index, (split, file) in enumerate(zip(splits, files, strict=True))
    }


def read_prose(
    files: Mapping[str | None, Upload], options: TableOptions, scratch: Path, progress: ReportProgress
) -> Dataset:
    """Reads files that are given by `part_key`."""
    parts, report = sorted(files, key=split_order), ReadReport()
    sizes, places, splits = [0], [], []

    def encoded() -> Iterator[bytes]:
        for number, part in enumerate(parts):
            source, line = TextFile(files[part], options, report), 1
            for passage in _passages_of(source):
                sizes.append(len(content := passage.encode()))
                places.append((number, line))
                splits.append(split_of_part(part))
                line += passage.count("\n") or passage.count("\r")
                progress((number + source.share_read) / len(parts))
                yield content

    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
        writer = ColumnWriter(file)
        blob, stops = writer.put(encoded()), np.cumsum(sizes, dtype=np.int64)
        spans = writer.put([np.stack([stops[:-1], stops[1:]], axis=1)] if places else [])
        (column,) = writer.columns([WrittenColumn(COLUMN, "text", spans, blob)])
    names = tuple(files[part].name for part in parts)
    if not places:
        raise Refusal(f"There is no text in {listing(names)}.")
    if len(names) > len(set(splits)):
        report.warn(f"{counted(len(names), 'file')} were read as prose, in this order: {listing(names, 5)}.")
    if len({name.rpartition("/")[0] for name in names}) > len(set(splits)):
        report.warn(
            "Their folders are not classes. To classify texts, put them in a table with their labels."
        )
    origins = Origins(names, ("line",) * len(names), np.array(places, np.int32))
    columns = [replace(column, is_prose=True)]
    return Dataset(columns, split_sizes(splits), report.warnings, report.reading, origins=origins)


def preview_prose(file: Upload, options: TableOptions) -> dict[str, Any]:
    """Returns what `preview_table` does, for a file of prose."""
    report, error = ReadReport(), None
    try:
        rows = [
            {COLUMN: each} for each in islice(_passages_of(TextFile(file, options, report)), PREVIEW_ROWS)
        ]
    except Refusal as refusal:
        rows, error = [], str(refusal)
    columns = [{"name": COLUMN, "type": "text", "classes": None}]
    found = {"reading": report.reading, "columns": columns, "total_columns": 1, "rows": rows}
    return found | {"warnings": report.warnings, "error": error, "remedies": []}


def _passages_of(source: TextFile) -> Iterator[str]:
    source.report.record(format=FORMAT)
    if not source.options.encoding and is_binary(Upload(source.name, source.path)):
        raise Refusal(f"`{source.name}` is not plain text. Save it as a .txt file, or set `encoding`.")
    return passages(text_batches(source, resolve_encoding(source)))


def passages(batches: Iterable[str]) -> Iterator[str]:
    """Yields a text cut after paragraphs or else, where those are long, after lines, sentences or words."""
    rest = ""
    for batch in batches:
        text, start = rest + batch, 0
        while len(text) - start > _MAX_PASSAGE + _MIN_PASSAGE:
            yield text[start : (start := _cut(text, start))]
        rest = text[start:]
    while (stop := _cut(rest, 0)) <= len(rest) - _MIN_PASSAGE:
        yield rest[:stop]
        rest = rest[stop:]
    if rest:
        yield rest


def _cut(text: str, start: int) -> int:
    first, last = start + _MIN_PASSAGE, start + _MAX_PASSAGE
    stop = next((found.end() for cut in _CUTS if (found := cut.search(text, first, last))), last)
    return stop + 1 if text[stop - 1 : stop + 1] == "\r\n" else stop
