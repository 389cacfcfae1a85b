"""Finds the cells in the files that are sent for prediction. What they mean is the `InputReader`'s to say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from app.data.dataset import FILE_TYPES, Dataset, Rows
from app.data.readers import read_contents
from app.data.readers.boxes.search import BOX_FILES, BoxSearch
from app.data.readers.contents import classify_uploads
from app.data.readers.entries import Unpacker
from app.data.readers.options import ImportOptions
from app.data.tables import preview_table
from app.data.tables.notation import WHOLE_LINES
from app.data.tables.reading import scanned_table
from app.data.tables.table import Table
from app.data.tables.text import encoding_that_spells
from app.data.uploads import Upload, no_progress
from app.errors import Refusal
from app.learning.column_reader import find_columns
from app.learning.preprocessing import Preprocessing
from app.learning.raw import InputReader, header_of, known_words, lone_text
from app.learning.raw_columns import Arrays


@dataclass(frozen=True)
class Files:
    uploads: Sequence[Upload]
    options: ImportOptions
    scratch: Path
    threshold: float | None


@dataclass(frozen=True)
class ParsedUploads:
    dataset: Dataset
    warnings: list[str]
    """These concern the files themselves, such as rows that were left out."""
    table: Upload | None
    options: ImportOptions
    lines: Rows | None
    """Says where each row stands in the table."""
    scanned: Table | None = None
    """Is the table as it was read, if it came alone, so that no row was left out along with its image."""


def read_uploads(files: Files, reader: InputReader) -> ParsedUploads:
    options, scratch = files.options, files.scratch
    with Unpacker(scratch) as unpacker:
        # A detector is asked about each image once, and not for each row of a table of its boxes.
        finds_boxes = any(target.boxed_column for target in reader.preprocessing.targets.values())
        search = BoxSearch.of(options) if finds_boxes else BOX_FILES
        wanted = {cell.type for cell in reader.preprocessing.cells()}
        contents = classify_uploads(files.uploads, unpacker, search._replace(is_import=False), wanted=wanted)
        if len(contents.tables) > 1:
            raise Refusal("Predict one table at a time.")
        table = next(iter(contents.tables.values()), None)
        options = options.model_copy(update={"types": None})
        if table and not options.encoding:
            encoding = encoding_that_spells(table.path, known_words(reader.preprocessing))
            options = options.model_copy(update={"encoding": encoding})
        if table and contents.images:
            options = _with_image_columns(table, options, scratch, reader.preprocessing)
        elif table:
            options = _as_lines(table, options, scratch, reader.preprocessing)
        reader = replace(
            reader,
            rules=replace(reader.rules, bad_cells=options.bad_cells or reader.rules.bad_cells),
            decimal=options.decimal,
            date_order=options.date_order,
            scratch=scratch,
        )
        if table and not contents.images and not contents.arrays and reader.takes_single_values:
            read = _read_table(table, options, scratch, reader)
            return replace(read, warnings=[*contents.warnings, *read.warnings])
        raw = read_contents(contents, options, unpacker, no_progress, keep_order=True, raw=True)
    lines = raw.origins.places[:, 1].astype(np.int64) if raw.origins else None
    reader = replace(reader, separator=(raw.reading or {}).get("separator"))
    dataset = reader.file(_named(raw, reader.preprocessing), raw.place_of)
    return ParsedUploads(dataset, raw.warnings, table if raw.reading else None, options, lines)


def _read_table(upload: Upload, options: ImportOptions, scratch: Path, reader: InputReader) -> ParsedUploads:
    """Reads only the columns that the model needs, straight from the cells that were found."""
    with scanned_table(upload, options.for_tables(), scratch) as (table, columns, lines):
        source, needed = table.source, reader.preprocessing.cells()
        numbers = find_columns((cell.column for cell in needed if cell.type == "number"), columns).values()
        blocks: dict[str, Arrays] = {name: cells.chunks for name, cells in columns.items()}
        blocks |= {name: columns[name].numbers for name in numbers if columns[name].are_numbers}
        if source.report.reading["header_row"] == 0 and len(blocks) == len(needed) == 1:
            blocks = {needed[0].column: blocks.popitem()[1]}
        reader = replace(reader, separator=source.separator)
        dataset = reader.table(blocks, lambda row: source.place(lines[row]))
    return ParsedUploads(dataset, source.report.warnings, upload, options, lines, table)


def _with_image_columns(
    table: Upload, options: ImportOptions, scratch: Path, preprocessing: Preprocessing
) -> ImportOptions:
    """Returns options that look only for the model's images, as a number may match a name by chance."""
    names = [column["name"] for column in preview_table(table, options.for_tables(), scratch)["columns"]]
    images = find_columns((cell.column for cell in preprocessing.cells() if cell.type in FILE_TYPES), names)
    return options.model_copy(
        update={"types": {name: "text" for name in names if name not in images.values()}}
    )


def _as_lines(
    table: Upload, options: ImportOptions, scratch: Path, preprocessing: Preprocessing
) -> ImportOptions:
    """Returns options that read a plain text file as one text a line, for a model of one text."""
    column, is_plain = lone_text(preprocessing), PurePosixPath(table.name).suffix.lower() in (".txt", "")
    if not column or not is_plain or options.separator or options.header_row:
        return options
    lines = options.model_copy(update=WHOLE_LINES | {"header_row": 0})
    preview = preview_table(table, lines.for_tables(), scratch)
    if preview["reading"]["separator"] is None or not preview["rows"]:
        return options
    names = header_of(str(next(iter(preview["rows"][0].values()))), column)
    return options if names[1:] else lines.model_copy(update={"header_row": len(names)})


def _named(raw: Dataset, preprocessing: Preprocessing) -> Dataset:
    """Gives the model's one column name to loose images or arrays, or a lone column with no header."""
    columns = raw.columns
    cell, *others = preprocessing.cells()
    alike = [column for column in columns if column.type == cell.type]
    is_nameless = raw.reading is None or (raw.reading["header_row"] == 0 and len(columns) == 1)
    if not others and is_nameless and len(found := alike if raw.reading is None else columns) == 1:
        columns = [replace(found[0], name=cell.column)]
    return replace(raw, columns=columns)
