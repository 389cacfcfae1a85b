"""Reads files or JSON rows as more rows of a dataset, with its columns, types and spellings."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from app.data.boxes import boxes_column, with_labels
from app.data.dataset import FILE_TYPES, SCALAR_TYPES, Column, ColumnType, Dataset
from app.data.readers import read_contents
from app.data.readers.boxes.json_cells import boxes_from_json
from app.data.readers.boxes.search import BoxSearch
from app.data.readers.contents import Contents, classify_uploads
from app.data.readers.conversion import convert_types, files_of
from app.data.readers.entries import Unpacker
from app.data.readers.options import ImportOptions
from app.data.readers.packing import Packer
from app.data.readers.stacking import header_of
from app.data.spelling import ClassIndex, is_missing
from app.data.tables.notation import WHOLE_LINES
from app.data.tables.text import encoding_that_spells
from app.data.uploads import ReportProgress, Upload, no_progress
from app.errors import Refusal, listing
from app.learning.column_reader import FOR_A_FILE, ColumnReader, find_columns
from app.learning.features.base import CellSpec
from app.learning.nested import nested_column
from app.learning.raw_columns import RawColumn, cells_of
from engine.errors import show_shape

_UNNAMED = re.compile(r"column [0-9]+")
_LAYOUTS: list[dict[str, Any]] = [
    {},
    {"header_row": 1},
    {"header_row": 0},
    WHOLE_LINES | {"header_row": 1},
    WHOLE_LINES | {"header_row": 0},
]


@dataclass(frozen=True)
class FileRows:
    uploads: Sequence[Upload]
    options: ImportOptions

    def read(
        self, parent: Dataset, optional: Collection[str], scratch: Path, progress: ReportProgress
    ) -> Dataset:
        """Returns the files' rows, in any splits that they name. They may lack the `optional` columns."""
        options = self.options
        for name in {"types", "classes"}.intersection(options.model_dump(exclude_none=True)):
            raise Refusal(f"New rows take the dataset's types and classes, so leave `{name}` out.")
        with Unpacker(scratch) as unpacker:
            if parent.columns[0].is_prose:
                options = options.model_copy(update={"prose": True})
                contents = classify_uploads(self.uploads, unpacker, options=options)
                if not contents.is_prose:
                    raise Refusal("This dataset is prose, so add files of text to it.")
                return read_contents(contents, options, unpacker, progress)
            wanted = {each.type for each in parent.columns}
            contents = classify_uploads(self.uploads, unpacker, _box_search(options, parent), wanted=wanted)
            contents.known_void = _void_levels(parent)
            raw = read_contents(contents, _fitted(options, contents, parent), unpacker, progress, raw=True)
        raw = _with_folder_as_label(raw, parent)
        found = _matched(parent, raw.names, optional, listing(each.name for each in self.uploads))
        written, others = {}, {}
        for column in parent.columns:
            own = raw[found[column.name]] if column.name in found else Column.of_labels("", [""] * len(raw))
            if column.type in SCALAR_TYPES and own.type in SCALAR_TYPES:
                written[column.name] = cells_of(own, raw.place_of)._replace(advice=FOR_A_FILE)
            else:
                others[column.name] = replace(own, name=column.name)
        reader = _reader(parent)
        gaps = {name: (options.column_gaps or {}).get(own, ()) for name, own in found.items()}
        reader = replace(
            reader,
            rules=replace(
                reader.rules,
                gaps=(*reader.rules.gaps, *(options.gaps or ())),
                bad_cells=options.bad_cells or reader.rules.bad_cells,
            ),
            spellings={x: replace(y, gaps=(*y.gaps, *gaps.get(x, ()))) for x, y in reader.spellings.items()},
            decimal=options.decimal,
            date_order=options.date_order,
            separator=(raw.reading or {}).get("separator"),
        )
        packer = Packer(scratch, False, no_progress, known_void=contents.known_void)
        read = _read(parent, reader, written, others, packer, keep_labels=bool(options.keep_labels))
        return replace(raw, columns=read.columns, warnings=[*raw.warnings, *read.warnings])


@dataclass(frozen=True)
class JsonRows:
    rows: Sequence[Mapping[str, Any]]

    def read(
        self, parent: Dataset, optional: Collection[str], scratch: Path, progress: ReportProgress
    ) -> Dataset:
        """Returns the rows as a dataset. They may lack the `optional` columns."""
        keys, values = dict[tuple[str, ...], dict[str, str]](), {name: list[Any]() for name in parent.names}
        for index, row in enumerate(self.rows):
            if (names := tuple(row)) not in keys:
                keys[names] = _matched(parent, names, optional, f"`rows[{index}]`")
            for name, cells in values.items():
                cells.append(row.get(keys[names].get(name, name)))

        def raw_column(name: str) -> RawColumn:
            return RawColumn(lambda: [values[name]], lambda row: f"`{name}` in `rows[{row}]`")

        packer = Packer(scratch, False, progress, known_void=_void_levels(parent))
        written = {each.name: raw_column(each.name) for each in parent.columns if each.type in SCALAR_TYPES}
        others = {
            each.name: _nested(each, raw_column(each.name), packer)
            for each in parent.columns
            if each.name not in written and each.type != "boxes"
        }
        notes: list[str] = []
        for name in (each.name for each in parent.columns if each.type == "boxes"):
            placed = [(value, raw_column(name).place(row)) for row, value in enumerate(values[name])]
            others[name], notes = boxes_from_json(others["image"], placed)
        read = _read(parent, _reader(parent), written, others, packer, keep_labels=False)
        return replace(read, warnings=[*notes, *read.warnings])


def _box_search(options: ImportOptions, parent: Dataset) -> BoxSearch:
    """Returns a search for boxes in any format if the dataset has them, and otherwise for none."""
    has_boxes = any(each.type == "boxes" for each in parent.columns)
    return BoxSearch.of(options, is_asked=True) if has_boxes else BoxSearch(formats=())


def _reader(parent: Dataset) -> ColumnReader:
    return ColumnReader(rules=parent.gap_rules, spellings={x.name: x.spelling for x in parent.columns})


def _void_levels(parent: Dataset) -> dict[str, list[str]]:
    return {each.name: list(each.spelling.gaps) for each in parent.columns if each.type == "mask"}


def _fitted(options: ImportOptions, contents: Contents, parent: Dataset) -> ImportOptions:
    """Returns the options under which a table has the dataset's columns. A few rows show too little alone."""
    if (table := next(iter(contents.tables.values()), None)) is None:
        return options
    if not options.encoding:
        words = [word for column in parent.columns for word in (column.name, *column.labels)]
        options = options.model_copy(update={"encoding": encoding_that_spells(table.path, words)})
    given = options.model_dump(exclude_none=True)
    wanted = {each.name.casefold() for each in parent.columns if each.type in SCALAR_TYPES}
    is_lone = len(parent.columns) == 1
    for layout in _LAYOUTS if is_lone else [each for each in _LAYOUTS if "separator" not in each]:
        tried = ImportOptions(**layout | given)
        try:
            header = header_of(table, tried.for_tables())
        except Refusal:
            continue  # If no layout fits, reading the file says what is wrong with it.
        if contents.images and wanted <= header.keys:
            # Only the dataset's image columns name files, as a number may match a name by chance.
            files = {each.name.casefold(): each.type for each in parent.columns if each.type in FILE_TYPES}
            types = {name: files.get(name.casefold(), "text") for name in header.names}
            return tried.model_copy(update={"types": types})
        if header.keys == wanted:
            return tried
    return options


def _has_class_folders(dataset: Dataset) -> bool:
    return dataset.names in (["image", "label"], ["audio", "label"])


def _with_folder_as_label(raw: Dataset, parent: Dataset) -> Dataset:
    """Labels files that all lie in the folder of one class, which an import takes for a mere wrapper."""
    if not _has_class_folders(parent) or raw.names != parent.names[:1] or not raw.columns[0].sources:
        return raw
    folders = [PurePosixPath(source).parent.name for source in raw.columns[0].sources]
    classes = [*parent["label"].labels, *(old for old, _ in parent["label"].spelling.renames)]
    if len(set(folders)) > 1 or ClassIndex(classes).position(folders[0]) == len(classes):
        return raw
    return replace(raw, columns=[*raw.columns, Column.of_labels("label", folders)])


def _matched(parent: Dataset, names: Sequence[str], optional: Collection[str], source: str) -> dict[str, str]:
    """Returns the name in `source` of each of the dataset's columns, or refuses other columns."""
    found = find_columns(parent.names, names)
    used = set(found.values())
    missing = [name for name in parent.names if name not in found and name not in optional]
    extra = [name for name in names if name not in used]
    faults = [f"has no {listing(missing)}"] if missing else []
    faults += [f"has {listing(extra)}, which the dataset lacks"] if extra else []
    if not faults:
        return found
    advice = "New rows need just the dataset's columns, in any order; a cell may be empty."
    if _has_class_folders(parent) and missing == ["label"]:
        noun = "sound" if parent.columns[0].type == "audio" else "image"
        advice = f"Put each {noun} in a folder named after its class. A new class needs another beside it."
    elif extra and all(map(_UNNAMED.fullmatch, extra)) and len(missing) > 1:
        advice = "Give the file a header that names its columns."
    raise Refusal(f"{source} {', and '.join(faults)}. {advice}")


def _nested(column: Column, cells: RawColumn, packer: Packer) -> Column:
    placed = [(value, cells.place(row)) for block in cells.blocks() for row, value in enumerate(block)]
    if column.blob is None:
        return nested_column(CellSpec(column.name, "array", shape=column.shape), placed, None)
    # The dataset keeps files, so lists of pixels will not do.
    placed = [(None if isinstance(value, list) else value, where) for value, where in placed]
    kind: ColumnType = "audio" if column.type == "audio" else "image"
    files = nested_column(CellSpec(column.name, kind, shape=column.shape), placed, None)
    return packer.pack({column.name: column.type}, [[file] for file in files_of(files)]).columns[0]


def _read(
    parent: Dataset,
    reader: ColumnReader,
    written: Mapping[str, RawColumn],
    others: Mapping[str, Column],
    packer: Packer,
    *,
    keep_labels: bool,
) -> Dataset:
    """Returns the dataset's columns, from the `written` cells and the `others`, of images or arrays."""
    specs = {x.name: CellSpec(x.name, x.type, x.labels or None, None, x.date_order) for x in parent.columns}
    columns, warnings = reader.read({specs[name]: cells for name, cells in written.items()})
    for old in parent.columns:
        if old.type == "boxes":
            columns[old.name], notes = _in_known_classes(old, others[old.name])
            warnings += notes
        elif old.name in others:
            columns[old.name] = _same_kind(old, others[old.name], packer)
        elif old.type == "category":
            columns[old.name], notes = _in_known_spellings(old, columns[old.name], keep_labels)
            warnings += notes
    return Dataset([columns[name] for name in parent.names], warnings=warnings)


def _in_known_spellings(old: Column, new: Column, keep_labels: bool) -> tuple[Column, list[str]]:
    index = ClassIndex(old.labels)
    places = {label: index.position(label) for label in new.labels}
    unknown = [label for label, place in places.items() if place == len(old.labels)]
    marks = [] if keep_labels else list(filter(is_missing, unknown))
    names = {label: old.labels[place] for label, place in places.items() if place < len(old.labels)}
    names |= dict.fromkeys(marks, "")
    # The extra entry at the end is the one that a missing value, being -1, picks.
    lookup = Column.of_labels(old.name, [*(names.get(label, label) for label in new.labels), ""])
    notes = []
    if added := [label for label in unknown if label not in names]:
        notes.append(f"`{old.name}` has new categories: {listing(added, 5)}.")
    if marks:
        notes.append(f"In `{old.name}`, {listing(marks)} was read as missing. If not, set `keep_labels`.")
    return lookup.take(new.values.astype(np.int64)), notes


def _in_known_classes(old: Column, new: Column) -> tuple[Column, list[str]]:
    """Returns new boxes with their classes spelt and renamed as the old ones were."""
    if new.type != "boxes":
        if new.present().any():
            raise Refusal(f"`{old.name}` holds boxes, but the new rows have a {new.type} there.")
        return boxes_column(old.name, (), [b""] * len(new.values)), []
    renames = dict(old.spelling.renames)
    renamed = Column.of_labels(old.name, [renames.get(label, label) for label in new.labels])
    known, notes = _in_known_spellings(old, renamed, keep_labels=True)
    return with_labels(new, known.texts(range(len(new.labels)))), notes


def _same_kind(old: Column, new: Column, packer: Packer) -> Column:
    """Returns new images or arrays in the form of the old ones."""
    if old.type in SCALAR_TYPES:
        raise Refusal(f"`{old.name}` has one {old.type} for each row, but the new rows have {new.type}s.")
    (new,) = convert_types(Dataset([new]), {new.name: old.type}, packer).columns
    if (old.blob is None) != (new.blob is None):
        kept, sent = ("arrays", "image files") if old.blob is None else ("image files", "arrays")
        raise Refusal(
            f"The dataset keeps `{old.name}` as {kept}, so send it in that form, and not as {sent}."
        )
    if old.blob is not None:
        return new
    if old.shape != new.shape:
        raise Refusal(
            f"Each row of `{old.name}` is {show_shape(old.shape)}, but the new ones are "
            f"{show_shape(new.shape)}."
        )
    if new.values.dtype == old.values.dtype:
        return new
    with np.errstate(invalid="ignore", over="ignore"):
        values = new.values.astype(old.values.dtype)
    if old.values.dtype.kind != "f" and (wrong := values != new.values).any():
        raise Refusal(
            f"`{old.name}` holds {old.values.dtype.name}, which {new.values[wrong][0]} does not fit."
        )
    return replace(new, values=values, keys=None)
