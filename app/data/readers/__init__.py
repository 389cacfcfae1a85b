"""Reads uploaded files into a dataset, whatever kind they are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from app.data.classes import with_classes
from app.data.dataset import ColumnType, Dataset
from app.data.readers.arrays import read_arrays
from app.data.readers.boxes.assembling import read_boxes
from app.data.readers.boxes.search import BoxSearch
from app.data.readers.contents import Contents, classify_uploads
from app.data.readers.conversion import convert_types, with_void
from app.data.readers.entries import Entry, Unpacker, noun_for
from app.data.readers.folders import read_class_folders
from app.data.readers.image_tables import MASK_COLUMN, Images, read_listed
from app.data.readers.naming import split_of
from app.data.readers.options import ImportOptions
from app.data.readers.packing import Packer
from app.data.readers.pairing import find_masks
from app.data.readers.pairs import read_pairs
from app.data.readers.prose import read_prose
from app.data.readers.stacking import header_of, read_stacked
from app.data.readers.table_choice import TABLE_SUFFIXES
from app.data.tables import TableOptions
from app.data.uploads import ReportProgress, Upload, no_progress, progress_stage
from app.errors import Refusal, listing


def read_files(
    uploads: Sequence[Upload], options: TableOptions, scratch: Path, progress: ReportProgress = no_progress
) -> Dataset:
    """Returns the dataset that the uploads hold. Its columns may be mapped from files in `scratch`."""
    options = ImportOptions.of(options)
    with Unpacker(scratch) as unpacker:
        contents = classify_uploads(uploads, unpacker, BoxSearch.of(options), options)
        dataset = read_contents(contents, options, unpacker, progress)
    return with_classes(dataset, options.classes)


def read_contents(
    contents: Contents,
    options: ImportOptions,
    unpacker: Unpacker,
    progress: ReportProgress,
    *,
    keep_order: bool = False,
    raw: bool = False,
) -> Dataset:
    """Reads sorted uploads. With `keep_order`, folders make no splits, so that no row changes its place."""
    packer = Packer(
        unpacker.scratch, bool(options.skip_broken), progress, options.for_tables(), contents.known_void
    )
    types: Mapping[str, ColumnType] = options.types or {}
    if contents.arrays:
        dataset = read_arrays(contents.arrays, unpacker, progress)
    elif contents.boxes and not keep_order:
        dataset = read_boxes(contents.boxes, options, packer)
    elif contents.is_prose:
        dataset = read_prose(contents.tables, options, unpacker.scratch, progress)
    elif contents.images:
        dataset = _read_images(contents, options, packer, keep_order, raw)
    else:
        dataset = read_stacked(contents.tables, options.for_tables(), unpacker.scratch, progress, raw)
    dataset = convert_types(dataset, types, packer._replace(progress=no_progress))
    dataset = with_void(dataset, packer.options) if contents.arrays else dataset
    return replace(dataset, warnings=[*contents.warnings, *dataset.warnings])


def _read_images(
    contents: Contents, options: ImportOptions, packer: Packer, keep_order: bool, raw: bool
) -> Dataset:
    warnings, pairing = [], find_masks(contents.images, options.masks)
    if contents.tables:
        if table := _read_table_beside_images(contents, options, packer, raw):
            rest = packer._replace(progress=progress_stage(packer.progress, 0.1, 1))
            images = Images(contents.images, pairing)
            split = split_of(next(iter(contents.tables.values())).name)
            types = options.types or {}
            if dataset := read_listed(table, images, types, rest, named_split=split, keep_order=keep_order):
                lists = listing(file.name for file in contents.listed.files) if contents.listed else ""
                notes = [f"The table was read in place of the lists {lists}."] if lists else []
                return replace(dataset, warnings=[*dataset.warnings, *notes])
        names = listing(file.name for file in contents.tables.values())
        noun = noun_for(contents.images)
        cause = f"No column of {names} names the {noun}s, such as `{contents.images[0].name}`"
        if not contents.tables_are_optional:
            raise Refusal(f"{cause}. Add one with each row's file name, or upload the two apart.")
        warnings.append(f"{cause}, so it was left out.")
    listed = None if keep_order else contents.listed
    if pairing:
        dataset = read_pairs(contents.images, pairing, listed, packer)
    else:
        dataset = read_class_folders(contents.images, listed, packer, keep_order=keep_order)
    return replace(dataset, warnings=[*warnings, *dataset.warnings])


def _read_table_beside_images(
    contents: Contents, options: ImportOptions, packer: Packer, raw: bool
) -> Dataset | None:
    """Returns the table, or None for notes in a zip. One that may hold the labels is refused instead."""
    try:
        first, for_tables = next(iter(contents.tables.values())), options.for_tables()
        # Masks that were paired with a table's images have a type, but no cells in it.
        if MASK_COLUMN in (for_tables.types or ()) and MASK_COLUMN not in header_of(first, for_tables).names:
            del (for_tables.types or {})[MASK_COLUMN]
        progress = progress_stage(packer.progress, 0, 0.1)
        return read_stacked(contents.tables, for_tables, packer.scratch, progress, raw)
    except Refusal:
        suffixes = {Entry.of_upload(table).suffix for table in contents.tables.values()}
        if contents.tables_are_optional and suffixes.isdisjoint(TABLE_SUFFIXES):
            return None
        raise
