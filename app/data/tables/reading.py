"""Reads table files into a dataset, or into a preview of one."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from app.data.classes import with_classes
from app.data.column_pages import ALL_COLUMNS, PAGE_COLUMNS, ColumnPage
from app.data.dataset import MAX_CLASSES, SPLITS, Column, Dataset, MissingRules, Origins, Rows
from app.data.tables.base import ReadReport, Remedy, TableRefusal
from app.data.tables.cell_buffer import CellBuffer, Cells
from app.data.tables.column_writer import ColumnWriter
from app.data.tables.columns import TypeInference
from app.data.tables.formats import open_table_file
from app.data.tables.labels import raw_column
from app.data.tables.notation import NO_SEPARATOR
from app.data.tables.options import TableOptions
from app.data.tables.previews import RemedyPreview, rows_as_json, side_by_side
from app.data.tables.table import Table
from app.data.uploads import ReportProgress, Upload, no_progress, progress_stage
from app.errors import Refusal, listing
from engine.errors import suggest

PREVIEW_ROWS = 20

_PREVIEW_CELLS = 300_000
_PREVIEW_BYTES = 8 << 20
_BUFFERING_SHARE = 0.5


def read_tables(
    files: Mapping[str | None, Upload | list[Upload]],
    options: TableOptions,
    scratch: Path,
    progress: ReportProgress = no_progress,
    raw: bool = False,
) -> Dataset:
    """Reads files by split name, or {None: file}. Large columns are mapped from a file in `scratch`.

    The files of a list are the parts of one split.
    With `raw`, all columns are text as it is written.
    """
    groups = {split: each if isinstance(each, list) else [each] for split, each in files.items()}
    parts = [(split, upload) for split in (None, *SPLITS) for upload in groups.get(split, ())]
    report = ReadReport(raw=raw)
    columns, origins = _read([upload for _, upload in parts], options, report, scratch, progress)
    sizes: dict[str, int] = {}
    counts = np.diff(
        np.searchsorted(origins.places[:, 0], np.arange(len(parts) + 1, dtype=np.int32))
    ).tolist()
    for (split, _), count in zip(parts, counts, strict=True):
        if split:
            sizes[split] = sizes.get(split, 0) + count
    gap_rules = MissingRules(tuple(options.gaps or ()), options.bad_cells)
    return Dataset(columns, sizes, report.warnings, report.reading, gap_rules, origins)


class ScannedTable(NamedTuple):
    table: Table
    columns: dict[str, Cells]
    lines: Rows
    """Says where each row stands in the file."""


@contextmanager
def scanned_table(upload: Upload, options: TableOptions, scratch: Path) -> Iterator[ScannedTable]:
    """Finds a table's cells, and keeps them as they are written until the context ends."""
    table = Table(open_table_file(upload, options, report := ReadReport(raw=True)))
    with tempfile.TemporaryFile(dir=scratch) as file:
        buffers = [_buffered(table, file, no_progress)]
        columns = {name: Cells(name, buffers) for name in _shared_names(buffers, options, report)}
        yield ScannedTable(table, columns, np.concatenate(buffers[0].lines, dtype=np.int64))


def preview_table(
    upload: Upload, options: TableOptions, scratch: Path, page: ColumnPage = ALL_COLUMNS
) -> dict[str, Any]:
    """Returns how the start of a file is read. What would be refused is in `error`, beside the rest."""
    report, columns, unnamed = _preview(upload, options, scratch, page)
    names, total = page.of(report.names if columns else [])
    by_name = {column.name: (column, own) for column, own in zip(columns, unnamed, strict=True)}
    shown = [by_name[name] for name in names]
    return {
        "reading": report.reading,
        "columns": [{"name": x.name, "type": x.type, "classes": _classes(own)} for x, own in shown],
        "total_columns": total,
        "rows": rows_as_json([column for column, _ in shown], 0, PREVIEW_ROWS),
        "warnings": report.warnings,
        "error": report.error,
        "remedies": _tried_remedies(report.remedies, report.error, upload, options, scratch, page),
    }


def check_table(upload: Upload, options: TableOptions, scratch: Path) -> dict[str, Any] | None:
    """Reads every row, and returns the `error` and `remedies` of a file that an import would refuse."""
    try:
        _read([upload], options, ReadReport(), scratch, no_progress)
    except Refusal as refusal:
        remedies = refusal.remedies if isinstance(refusal, TableRefusal) else ()
        return {
            "error": str(refusal),
            "remedies": _tried_remedies(remedies, str(refusal), upload, options, scratch, ALL_COLUMNS),
        }
    return None


def _preview(
    upload: Upload, options: TableOptions, scratch: Path, page: ColumnPage
) -> tuple[ReadReport, list[Column], list[Column]]:
    """Returns what was decided, and the columns with and without new names for their classes."""
    report, columns, unnamed = _preview_of(upload, options, scratch, page)
    if report.error and page != ALL_COLUMNS and len(report.names) > PAGE_COLUMNS:
        # A column on another page may settle the doubt, as one date can for the order of all.
        return _preview_of(upload, options, scratch, ALL_COLUMNS)
    return report, columns, unnamed


def _preview_of(
    upload: Upload, options: TableOptions, scratch: Path, page: ColumnPage
) -> tuple[ReadReport, list[Column], list[Column]]:
    report = ReadReport(previewing=True)
    try:
        columns, _ = _read([upload], options, report, scratch, no_progress, page)
        unnamed = with_classes(Dataset(columns), None).columns
        dataset = with_classes(Dataset(columns), options.classes, strict=not report.partial)
    except Refusal as refusal:
        report.refuse(str(refusal), *(refusal.remedies if isinstance(refusal, TableRefusal) else ()))
        return report, [], []
    report.warnings += dataset.warnings
    return report, dataset.columns, unnamed


def _classes(column: Column) -> list[str] | None:
    return list(column.labels[:MAX_CLASSES]) if column.type == "category" else None


def _tried_remedies(
    remedies: Sequence[Remedy],
    error: str | None,
    upload: Upload,
    options: TableOptions,
    scratch: Path,
    page: ColumnPage,
) -> list[dict[str, Any]]:
    """Returns the remedies that do help, with what each reads."""
    trials = []
    for label, changes in remedies:
        if "types" in changes:
            changes = {"types": (options.types or {}) | changes["types"]}
        report, columns, _ = _preview(upload, options.model_copy(update=changes), scratch, page)
        if columns and report.error != error:
            trials.append(RemedyPreview(Remedy(label, changes), columns, report.error))
    return side_by_side([trial for trial in trials if trial.error is None] or trials)


def _read(
    uploads: Sequence[Upload],
    options: TableOptions,
    report: ReadReport,
    scratch: Path,
    progress: ReportProgress,
    page: ColumnPage = ALL_COLUMNS,
) -> tuple[list[Column], Origins]:
    """Returns the columns of all the files, stacked, and where each row came from."""
    sizes = [max(upload.path.stat().st_size, 1) for upload in uploads]
    with ExitStack() as stack:
        buffers: list[CellBuffer] = []
        for index, upload in enumerate(uploads):
            table = Table(open_table_file(upload, options, report), buffers[0].table.names if buffers else ())
            start, stop = (_BUFFERING_SHARE * sum(sizes[:n]) / sum(sizes) for n in (index, index + 1))
            file = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
            buffers.append(_buffered(table, file, progress_stage(progress, start, stop)))
        report.names = _shared_names(buffers, options, report)
        names = _inferred_names(page, options, report)
        writer = ColumnWriter(stack.enter_context(tempfile.NamedTemporaryFile(dir=scratch, delete=False)))
        cells = [Cells(name, buffers) for name in names]
        if report.raw:
            return writer.columns([raw_column(each, writer) for each in cells]), _origins(buffers)
        inference = TypeInference([buffer.table.source for buffer in buffers], writer)
        columns = writer.columns(inference.columns(cells, progress_stage(progress, _BUFFERING_SHARE, 1)))
    if any(column.type == "date" for column in columns):
        report.record(date_order=options.date_order or "ymd")
    return columns, _origins(buffers)


def _inferred_names(page: ColumnPage, options: TableOptions, report: ReadReport) -> list[str]:
    """Returns the page's columns, those that options name, and the first, which show how cells are spelt."""
    named = (*(options.types or ()), *(options.classes or ()))
    wanted = {*page.of(report.names)[0], *named, *report.names[:PAGE_COLUMNS]}
    names = [name for name in report.names if name in wanted]
    if len(names) < len(report.names):
        report.warn(
            f"The preview rests on {len(names):,} of the {len(report.names):,} columns; the import reads "
            "them all."
        )
    return names


def _origins(buffers: Sequence[CellBuffer]) -> Origins:
    places = np.empty((sum(buffer.rows for buffer in buffers), 2), np.int32)
    places[:, 0] = np.repeat(np.arange(len(buffers), dtype=np.int32), [buffer.rows for buffer in buffers])
    np.concatenate([lines for buffer in buffers for lines in buffer.lines], out=places[:, 1])
    sources = [buffer.table.source for buffer in buffers]
    return Origins(tuple(each.name for each in sources), tuple(each.unit for each in sources), places)


def _buffered(table: Table, file: IO[bytes], progress: ReportProgress) -> CellBuffer:
    buffer, report = CellBuffer(table, file), table.source.report
    for batch in table.examples():
        if report.previewing and (
            buffer.rows * len(table.names) > _PREVIEW_CELLS or file.tell() > _PREVIEW_BYTES
        ):
            report.partial = True
            report.warn(f"The preview rests on the first {buffer.rows:,} rows; the import reads them all.")
            break
        buffer.add(batch)
        progress(table.source.share_read)
    return buffer


def _shared_names(buffers: Sequence[CellBuffer], options: TableOptions, report: ReadReport) -> list[str]:
    names, *others = map(_used_names, buffers)
    first = buffers[0].table.source
    for buffer, other in zip(buffers[1:], others, strict=True):
        if differing := sorted(set(names) ^ set(other)):
            raise Refusal(
                f"Only one of `{first.name}` and `{buffer.table.source.name}` has {listing(differing)}. "
                "Splits need the same columns; import a file that has others as a dataset of its own."
            )
    for name in sorted({*(options.types or ()), *(options.column_gaps or ())} - set(names)):
        report.refuse(f"`{first.name}` has no column `{name}`. {suggest(name, names)}")
    if first.separator == NO_SEPARATOR and not (options.separator or options.types or report.raw):
        report.warn(f"`{first.name}` was read as one column. If it has more, set `separator`.")
    return names


def _used_names(buffer: CellBuffer) -> list[str]:
    """Returns the names of all columns but those with no name and no value, as trailing commas make."""
    table, names = buffer.table, []
    typed = table.source.options.types or {}
    for name, written in zip(table.names, table.header.cells, strict=True):
        if not written and name not in typed and buffer.is_blank(name):
            continue
        if not written and table.header.line:
            table.source.report.warn(
                f"A column of `{table.source.name}` has no name, so it is called `{name}`. If it only "
                "numbers the rows, exclude it from training."
            )
        names.append(name)
    if not names:
        raise Refusal(f"`{table.source.name}` is empty.")
    return names
