"""Reads an import's source and writes the dataset's folder, in the importing process."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from app.data.classes import with_classes
from app.data.column_pages import ALL_COLUMNS, ColumnPage
from app.data.dataset import FILE_TYPES, ColumnType, Dataset
from app.data.fingerprints import with_array_keys
from app.data.profile import save_profile
from app.data.readers import read_contents
from app.data.readers.boxes.search import BoxSearch
from app.data.readers.contents import Contents, classify_uploads
from app.data.readers.conversion import convert_types, files_of
from app.data.readers.entries import Unpacker
from app.data.readers.naming import split_order
from app.data.readers.options import ImportOptions
from app.data.readers.packing import Packer
from app.data.readers.prose import preview_prose
from app.data.tables import TableOptions, check_table, preview_table
from app.data.tables.text import encoding_that_spells
from app.data.uploads import ReportProgress, Upload, progress_stage
from app.errors import Refusal, listing

_ORIGIN = "origin.json"
_NAMING_OPTIONS = {"header_row", "separator", "sheet", "unnamed_column"}


class ImportSource(Protocol):
    def read(self, folder: Path, scratch: Path, progress: ReportProgress) -> Dataset:
        """Returns the dataset. What a later retype needs may be put into its `folder`."""


@dataclass(frozen=True)
class Uploaded:
    uploads: Sequence[Upload]
    options: ImportOptions

    def read(self, folder: Path, scratch: Path, progress: ReportProgress) -> Dataset:
        with Unpacker(scratch) as unpacker:
            contents = classify_uploads(self.uploads, unpacker, BoxSearch.of(self.options), self.options)
            dataset = _read_and_keep(contents, self.options, unpacker, folder, progress)
        return with_classes(dataset, self.options.classes)


@dataclass(frozen=True)
class Derived:
    """Is the base of sources that read another dataset, which must stay until they have ended."""

    original: Path


@dataclass(frozen=True)
class Retyped(Derived):
    changes: ImportOptions

    def read(self, folder: Path, scratch: Path, progress: ReportProgress) -> Dataset:
        """Returns the dataset read anew. Its own renames come first, as new ones are for what it shows."""
        original, changes = Dataset.load(self.original), self.changes.model_dump(exclude_unset=True)
        classes = changes.pop("classes", {})
        dataset = self._read_again(original, changes, folder, scratch, progress)
        if dataset.reading is not None and classes is not None:
            retyped = {name for name, kind in (self.changes.types or {}).items() if kind != "category"}
            earlier = {each.name: dict(each.spelling.renames) for each in original.columns}
            dataset = with_classes(
                dataset, {name: earlier[name] for name in earlier.keys() - retyped}, strict=False
            )
        return with_classes(dataset, classes)

    def _read_again(
        self, dataset: Dataset, changes: dict[str, Any], folder: Path, scratch: Path, progress: ReportProgress
    ) -> Dataset:
        types: dict[str, ColumnType] = changes.pop("types", None) or {}
        if not (self.original / _ORIGIN).exists():
            if given := [key for key, value in changes.items() if value is not None]:
                raise Refusal(f"This dataset keeps no table to read again, so {listing(given)} cannot apply.")
            return convert_types(dataset, types, Packer(scratch, False, progress))
        origin = json.loads((self.original / _ORIGIN).read_bytes())
        options = origin["options"] | changes
        tables = {
            split: Upload(name, self.original / f"table-{index}")
            for index, (split, name) in enumerate(origin["tables"])
        }
        if "encoding" not in options:
            # Its names and classes stay as they are, whichever encoding would be detected now.
            words = [word for column in dataset.columns for word in (column.name, *column.labels)]
            found = {encoding_that_spells(table.path, words) for table in tables.values()}
            options["encoding"] = found.pop() if len(found) == 1 else None
        # Under another header, the columns that had types may have other names.
        earlier = {} if changes.keys() & _NAMING_OPTIONS else options.get("types")
        if added := changes.get("column_gaps"):
            gaps = origin["options"].get("column_gaps", {})
            options["column_gaps"] = gaps | {
                name: [*gaps.get(name, ()), *more] for name, more in added.items()
            }
        files = [column for column in dataset.columns if column.sources]
        options["types"] = (earlier or {}) | {column.name: column.type for column in files} | types
        still = [column for column in files if options["types"][column.name] in FILE_TYPES]
        contents = Contents(
            images=[*{file.name: file for column in still for file in files_of(column) if file}.values()],
            tables=tables,
            is_prose=_stays_prose(dataset, changes),
        )
        if not changes.get("keep_labels"):
            # What `gaps` made void stays so only while `gaps` says it.
            asked = origin["options"].get("gaps") or ()
            for column in still:
                contents.known_void[column.name] = [x for x in column.spelling.gaps if x not in asked]
        with Unpacker(scratch) as unpacker:
            return _read_and_keep(contents, ImportOptions(**options), unpacker, folder, progress)


def _stays_prose(dataset: Dataset, changes: dict[str, Any]) -> bool:
    """Returns whether files that are read again are prose. The options of a table make them one."""
    if changes.get("prose") is not None:
        return bool(changes["prose"])
    is_table = any(changes.get(key) is not None for key in _NAMING_OPTIONS)
    return dataset.columns[0].is_prose and not is_table


def _read_and_keep(
    contents: Contents, options: ImportOptions, unpacker: Unpacker, folder: Path, progress: ReportProgress
) -> Dataset:
    """Reads the files and keeps the tables, so that a retype sees 007 as written, and not as 7."""
    dataset = read_contents(contents, options, unpacker, progress)
    if dataset.reading is not None:
        for index, table in enumerate(contents.tables.values()):
            keep = shutil.move if table.path.is_relative_to(unpacker.scratch) else shutil.copyfile
            keep(table.path, folder / f"table-{index}")
        tables = [(split, table.name) for split, table in contents.tables.items()]
        origin = {"tables": tables, "options": options.model_dump(exclude_none=True, exclude={"classes"})}
        (folder / _ORIGIN).write_text(json.dumps(origin), encoding="ascii")
    return dataset


def build_dataset(
    source: ImportSource, folder: Path, scratch: Path, progress: ReportProgress
) -> dict[str, Any]:
    """Writes a dataset's folder, and returns what the store keeps about it."""
    folder.mkdir()
    dataset = source.read(folder, scratch, progress_stage(progress, 0, 0.85))
    save_profile(dataset, folder, progress_stage(progress, 0.85, 0.95))
    with_array_keys(dataset).save(folder)
    return {
        "rows": len(dataset),
        "splits": dataset.splits,
        "columns": [column.describe() for column in dataset.columns],
        "warnings": dataset.warnings,
        "reading": dataset.reading,
    }


def preview(
    uploads: Sequence[Upload],
    options: TableOptions,
    scratch: Path,
    whole: bool,
    page: ColumnPage = ALL_COLUMNS,
) -> dict[str, Any]:
    """Returns how the first table would be read. `reading` is None if there is none.

    With `whole`, the `error` is that of any row of any table.
    """
    nothing: dict[str, Any] = {"reading": None, "error": None, "total_columns": 0}
    nothing |= {key: [] for key in ("columns", "rows", "warnings", "remedies")}
    with Unpacker(scratch) as unpacker:
        try:
            contents = classify_uploads(uploads, unpacker, options=(asked := ImportOptions.of(options)))
        except Refusal as refusal:
            return nothing | {"error": str(refusal)}
    if not (tables := [contents.tables[split] for split in sorted(contents.tables, key=split_order)]):
        return nothing
    options = asked.for_tables()
    if contents.is_prose:
        return preview_prose(tables[0], options)
    first = preview_table(tables[0], options, scratch, page)
    refusals = (check_table(table, options, scratch) for table in tables if whole and not first["error"])
    return first | next(filter(None, refusals), {})
