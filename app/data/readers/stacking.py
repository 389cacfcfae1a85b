"""Reads several tables as one dataset: the parts of a split, and a test table that lacks the target."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from app.data.dataset import Dataset
from app.data.readers.naming import split_of_part, split_order, words_of
from app.data.tables import TableOptions, read_tables
from app.data.tables.appending import append_empty_columns
from app.data.tables.base import ReadReport
from app.data.tables.formats import open_table_file
from app.data.tables.table import Table
from app.data.uploads import ReportProgress, Upload
from app.errors import Refusal, listing

NO_SPLIT_WORDS = (
    "Tables make splits by their names, but {} do not say which. "
    "Put `train`, `validation` or `test` in each file's name, or upload one table alone."
)
_JOIN_FIRST = "If one has the other's labels, put their columns side by side in one file."


class Header(NamedTuple):
    names: list[str]
    is_written: bool
    """Is true if the file has these names, and they are not just the columns' numbers."""

    @property
    def keys(self) -> set[str]:
        return {name.casefold() for name in self.names}


def header_of(upload: Upload, options: TableOptions) -> Header:
    """Returns the columns that have names or, of a table with no header, all of them."""
    table = Table(open_table_file(upload, options, ReadReport(previewing=True)))
    if not table.header.line and table.source.names is None:
        return Header(table.names, is_written=False)
    return Header([name for name, cell in zip(table.names, table.header.cells, strict=True) if cell], True)


def read_stacked(
    tables: Mapping[str | None, Upload],
    options: TableOptions,
    scratch: Path,
    progress: ReportProgress,
    raw: bool,
) -> Dataset:
    """Reads tables that are given by `part_key`."""
    parts = sorted(tables, key=split_order)
    groups: dict[str | None, list[Upload]] = {split_of_part(part): [] for part in parts}
    for part in parts:
        groups[split_of_part(part)].append(tables[part])
    notes = [_check_alike(split, group, options) for split, group in groups.items() if group[1:]]
    if "train" in groups and "test" in groups:
        lacking = _lacking(groups["train"][0], groups["test"][0], options)
        for split, group in groups.items():
            if names := lacking["test" if split == "test" else "train"]:
                group[:] = [_with_empty_columns(upload, names, options, scratch) for upload in group]
        if names := lacking["test"]:
            notes.append(
                f"The test split has no {listing(names)}, so its rows can be predicted but not scored."
            )
    dataset = read_tables(groups, options, scratch, progress, raw)
    return replace(dataset, warnings=[*notes, *dataset.warnings])


def _check_alike(split: str | None, group: Sequence[Upload], options: TableOptions) -> str:
    """Refuses tables that are not parts of one, and returns a note on those that are."""
    names, first = listing((each.name for each in group), 12), header_of(group[0], options)
    # A folder of documents has no headers either, and its lines are no rows.
    if not first.is_written and options.header_row is None and group[0].name.lower().endswith(".txt"):
        raise Refusal(f"{NO_SPLIT_WORDS.format(names)} To join files with no header, set `header_row` to 0.")
    for upload in group[1:]:
        other = header_of(upload, options)
        if odd := first.keys ^ other.keys:
            differing = listing((each for each in first.names + other.names if each.casefold() in odd), 5)
            advice = _JOIN_FIRST if split else NO_SPLIT_WORDS.format(names)
            raise Refusal(
                f"Only one of `{group[0].name}` and `{upload.name}` has {differing}, so they are not parts "
                f"of one table. {advice}"
            )
    return f"These tables have the same columns, so their rows were joined in this order: {names}."


def _lacking(train_table: Upload, test_table: Upload, options: TableOptions) -> dict[str, list[str]]:
    """Returns the columns that each table lacks, if the test table has only fewer, and perhaps an id."""
    train, test = header_of(train_table, options), header_of(test_table, options)
    shared = train.keys & test.keys
    only_train, only_test = ([x for x in each.names if x.casefold() not in shared] for each in (train, test))
    is_contest = shared and only_train and all("id" in words_of(name) for name in only_test)
    if is_contest and train.is_written and test.is_written:
        return {"train": only_test, "test": only_train}
    return {"train": [], "test": []}


def _with_empty_columns(upload: Upload, names: list[str], options: TableOptions, scratch: Path) -> Upload:
    """Returns a copy with empty columns, so that the splits are typed together. Lines keep their numbers."""
    path = scratch / uuid.uuid4().hex
    append_empty_columns(upload, options, names, path)
    return Upload(upload.name, path)
