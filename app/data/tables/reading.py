"""Reads table files into a dataset, or into a preview of one."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from app.data.classes import with_classes
from app.data.dataset import MAX_CLASSES, SPLITS, Column, Dataset, GapRules
from app.data.origins import Origins
from app.data.tables.cell_buffer import CellBuffer, Cells
from app.data.tables.column_writer import ColumnWriter
from app.data.tables.columns import TypeInference
from app.data.tables.excerpts import Trial, rows_as_json, side_by_side
from app.data.tables.formats import open_source
from app.data.tables.labels import raw_column
from app.data.tables.notation import NO_SEPARATOR
from app.data.tables.options import TableOptions
from app.data.tables.source import ReadReport, Remedy, TableRefusal
from app.data.tables.table import Table
from app.data.uploads import ReportProgress, Upload, no_progress
from app.errors import Refusal, listing
from engine.errors import suggest

PREVIEW_ROWS = 20

_PREVIEW_CELLS = 300_000
_PREVIEW_BYTES = 8 << 20
_SPOOLING_SHARE = 0.5


def read_tables(
    files: Mapping[str | None, Upload | list[Upload]],
    options: TableOptions,
    scratch: Path,
    progress: ReportProgress = lambda share: None,
    raw: bool = False,
) -> Dataset:
    """Reads files by split name, or {None: file}. Large columns are mapped from a file in `scratch`.

    The files of a list are the parts of one split.
    With `raw`, all columns are text as it is written.
    """
    groups = {split: each if isinstance(each, list) else [each] for split, each in files.items()}
    parts = [(split, upload) for split in (None, *SPLITS) for upload in groups.get(split, ())]
    account = ReadReport(raw=raw)
    columns, origins = _read([upload for _, upload in parts], options, account, scratch, progress)
    sizes: dict[str, int] = {}
    counts = np.diff(
        np.searchsorted(origins.places[:, 0], np.arange(len(parts) + 1, dtype=np.int32))
    ).tolist()
    for (split, _), count in zip(parts, counts, strict=True):
        if split:
            sizes[split] = sizes.get(split, 0) + count
    gap_rules = GapRules(tuple(options.gaps or ()), options.bad_cells)
    return Dataset(columns, sizes, account.warnings, account.reading, gap_rules, origins)


def preview_table(upload: Upload, options: TableOptions, scratch: Path) -> dict[str, Any]:
    """Returns how the start of a file is read. What would be refused is in `error`, beside the rest."""
    account, columns, unnamed = _preview(upload, options, scratch)
    return {
        "reading": account.reading,
        "columns": [
            {"name": column.name, "type": column.type, "classes": _classes(own)}
            for column, own in zip(columns, unnamed, strict=True)
        ],
        "rows": rows_as_json(columns, 0, PREVIEW_ROWS),
        "warnings": account.warnings,
        "error": account.error,
        "remedies": _tried_remedies(account.remedies, account.error, upload, options, scratch),
    }


def check_table(upload: Upload, options: TableOptions, scratch: Path) -> dict[str, Any] | None:
    """Reads every row, and returns the `error` and `remedies` of a file that an import would refuse."""
    try:
        _read([upload], options, ReadReport(), scratch, no_progress)
    except Refusal as refusal:
        remedies = refusal.remedies if isinstance(refusal, TableRefusal) else ()
        return {
            "error": str(refusal),
            "remedies": _tried_remedies(remedies, str(refusal), upload, options, scratch),
        }
    return None


def _preview(
    upload: Upload, options: TableOptions, scratch: Path
) -> tuple[ReadReport, list[Column], list[Column]]:
    """Returns what was decided, and the columns with and without new names for their classes."""
    account = ReadReport(previewing=True)
    try:
        columns, _ = _read([upload], options, account, scratch, no_progress)
        unnamed = with_classes(Dataset(columns), None).columns
        dataset = with_classes(Dataset(columns), options.classes, strict=not account.partial)
    except Refusal as refusal:
        account.refuse(str(refusal), *(refusal.remedies if isinstance(refusal, TableRefusal) else ()))
        return account, [], []
    account.warnings += dataset.warnings
    return account, dataset.columns, unnamed


def _classes(column: Column) -> list[str] | None:
    return list(column.labels[:MAX_CLASSES]) if column.type == "category" else None


def _tried_remedies(
    remedies: Sequence[Remedy], error: str | None, upload: Upload, options: TableOptions, scratch: Path
) -> list[dict[str, Any]]:
    """Returns the remedies that do help, with what each reads."""
    trials = []
    for label, changes in remedies:
        if "types" in changes:
            changes = {"types": (options.types or {}) | changes["types"]}
        account, columns, _ = _preview(upload, options.model_copy(update=changes), scratch)
        if columns and account.error != error:
            trials.append(Trial(Remedy(label, changes), columns, account.error))
    return side_by_side([trial for trial in trials if trial.error is None] or trials)


def _read(
    uploads: Sequence[Upload],
    options: TableOptions,
    account: ReadReport,
    scratch: Path,
    progress: ReportProgress,
) -> tuple[list[Column], Origins]:
    """Returns the columns of all the files, stacked, and where each row came from."""
    sizes = [max(upload.path.stat().st_size, 1) for upload in uploads]
    with ExitStack() as stack:
        spools: list[CellBuffer] = []
        for index, upload in enumerate(uploads):
            table = Table(open_source(upload, options, account), spools[0].table.names if spools else ())
            before, part = (
                _SPOOLING_SHARE * size / sum(sizes) for size in (sum(sizes[:index]), sizes[index])
            )
            file = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
            spools.append(_spool(table, file, _within(progress, before, part)))
        names = _shared_names(spools, options, account)
        shelf = ColumnWriter(stack.enter_context(tempfile.NamedTemporaryFile(dir=scratch, delete=False)))
        cells = [Cells(name, spools) for name in names]
        if account.raw:
            return shelf.columns([raw_column(each, shelf) for each in cells]), _origins(spools)
        inference = TypeInference([spool.table.source for spool in spools], shelf)
        columns = shelf.columns(
            inference.columns(cells, _within(progress, _SPOOLING_SHARE, 1 - _SPOOLING_SHARE))
        )
    if any(column.type == "date" for column in columns):
        account.record(date_order=options.date_order or "ymd")
    return columns, _origins(spools)


def _origins(spools: Sequence[CellBuffer]) -> Origins:
    places = np.empty((sum(spool.rows for spool in spools), 2), np.int32)
    places[:, 0] = np.repeat(np.arange(len(spools), dtype=np.int32), [spool.rows for spool in spools])
    np.concatenate([piece for spool in spools for piece in spool.lines], out=places[:, 1])
    sources = [spool.table.source for spool in spools]
    return Origins(tuple(each.name for each in sources), tuple(each.unit for each in sources), places)


def _within(progress: ReportProgress, start: float, length: float) -> ReportProgress:
    return lambda share: progress(min(start + share * length, 1))


def _spool(table: Table, file: IO[bytes], progress: ReportProgress) -> CellBuffer:
    spool, account = CellBuffer(table, file), table.source.account
    for piece in table.examples():
        if account.previewing and (
            spool.rows * len(table.names) > _PREVIEW_CELLS or file.tell() > _PREVIEW_BYTES
        ):
            account.partial = True
            account.warn(f"The preview rests on the first {spool.rows:,} rows; the import reads them all.")
            break
        spool.add(piece)
        progress(table.source.share_read)
    return spool


def _shared_names(spools: Sequence[CellBuffer], options: TableOptions, account: ReadReport) -> list[str]:
    names, *others = map(_used_names, spools)
    first = spools[0].table.source
    for spool, other in zip(spools[1:], others, strict=True):
        if differing := sorted(set(names) ^ set(other)):
            raise Refusal(
                f"Only one of `{first.name}` and `{spool.table.source.name}` has {listing(differing)}. "
                "Splits need the same columns; import a file that has others as a dataset of its own."
            )
    for name in sorted({*(options.types or ()), *(options.column_gaps or ())} - set(names)):
        account.refuse(f"`{first.name}` has no column `{name}`. {suggest(name, names)}")
    if first.separator == NO_SEPARATOR and not (options.separator or options.types or account.raw):
        account.warn(f"`{first.name}` was read as one column. If it has more, set `separator`.")
    return names


def _used_names(spool: CellBuffer) -> list[str]:
    """Returns the names of all columns but those with no name and no value, as trailing commas make."""
    table, names = spool.table, []
    typed = table.source.options.types or {}
    for name, written in zip(table.names, table.header.cells, strict=True):
        if not written and name not in typed and spool.is_blank(name):
            continue
        if not written and table.header.line:
            table.source.account.warn(
                f"A column of `{table.source.name}` has no name, so it is called `{name}`. If it only "
                "numbers the rows, exclude it from training."
            )
        names.append(name)
    if not names:
        raise Refusal(f"`{table.source.name}` is empty.")
    return names
