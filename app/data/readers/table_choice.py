"""Decides which of an upload's tables hold its examples, and the split of each."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.data.readers.entries import Entry, Unpacker
from app.data.readers.folders import folder_splits, places_of
from app.data.readers.image_index import ImageIndex
from app.data.readers.naming import part_key, split_of, words_of
from app.data.readers.split_lists import MAX_LIST_BYTES
from app.data.readers.stacking import NO_SPLIT_WORDS, header_of
from app.data.tables import TableOptions, preview_table
from app.errors import Refusal, listing

TABLE_SUFFIXES = frozenset(
    {".csv", ".tsv", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".jsonl", ".ndjson"}
)

_SUBMISSION = re.compile(r"submission(?!s)|sample.?(sub|solution)", re.IGNORECASE)
_TEMPLATE = re.compile(r"sample|example|template|format", re.IGNORECASE)
_DOCUMENTATION = re.compile(r"read.?me|code.?book|data.?(dict|description)", re.IGNORECASE)
_FOLD = re.compile(r"fold.?[0-9]+", re.IGNORECASE)
_LAST_WORD = re.compile(r"[-_. ]+[^-_. ]+$")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name: n for n, month in enumerate(_MONTHS.split()) for name in (month, month[:3])}
_MAX_TABLES_TRIED = 20

Groups = dict[str | None, list[Entry]]


def choose_tables(
    tables: Sequence[Entry], images: Sequence[Entry], unpacker: Unpacker
) -> dict[str | None, Entry]:
    """Returns the tables to read, by `part_key`."""
    groups = _grouped(_with_examples(tables, images), images, unpacker, is_alone=len(tables) == 1)
    return {
        part_key(split, index): table
        for split, group in groups.items()
        for index, table in enumerate(_in_order_of_months(group))
    }


def is_template(table: Entry) -> bool:
    """Returns whether a table is named like a contest's form for answers."""
    return bool(_SUBMISSION.search(table.parts[-1]))


def with_test_folder(images: list[Entry], templates: Sequence[Entry]) -> list[Entry]:
    """Puts the images that a form asks about into a test folder, if they lie among the others."""
    if not (templates and images) or "test" in folder_splits(images).values():
        return images
    index = ImageIndex(images)
    lines = (line for each in templates for line in each.read(MAX_LIST_BYTES).splitlines()[1:])
    names = (line.partition(b",")[0].decode(errors="replace").strip('" ') for line in lines)
    asked = {found[0] for found in map(index.matches, names) if len(found) == 1}
    if len(asked) == len(images):
        return images
    return [replace(x, parts=(*x.folders, "test", x.parts[-1])) if x in asked else x for x in images]


def _with_examples(tables: Sequence[Entry], images: Sequence[Entry]) -> list[Entry]:
    """Leaves out a contest's form for answers, notes on the columns, and copies in another format."""
    rest = [each for each in tables if not is_template(each)]
    folders = {image.folders for image in images}
    is_contest = "test" in {*(split_of(each.name) for each in rest), *map(split_of, map("/".join, folders))}
    kept: dict[object, Entry] = {}
    for table in tables:
        if is_template(table) and (is_contest or (_TEMPLATE.search(table.parts[-1]) and (rest or images))):
            continue
        is_format = table.archive and table.suffix in TABLE_SUFFIXES
        kept.setdefault((table.folders, table.stem) if is_format else id(table), table)
    examples = [each for each in kept.values() if not (each.archive and _DOCUMENTATION.search(each.stem))]
    return _without_excerpts(examples or list(kept.values()))


def _without_excerpts(tables: list[Entry]) -> list[Entry]:
    """Leaves out `bank.csv` beside `bank-full.csv` if that has its lines, or they would count twice."""
    by_stem = {(each.folders, each.stem): each for each in tables if each.suffix in (".csv", ".tsv")}
    excerpts = set()
    for (folders, stem), table in by_stem.items():
        namesake = by_stem.get((folders, _LAST_WORD.sub("", stem)), table)
        if namesake is not table and split_of(namesake.name) == split_of(table.name):
            smaller, larger = sorted((table, namesake), key=lambda each: each.size)
            if _has_lines_of(larger, smaller):
                excerpts.add(smaller)
    return [each for each in tables if each not in excerpts]


def _has_lines_of(whole: Entry, part: Entry) -> bool:
    wanted, held = (np.fromiter(map(hash, each.lines()), np.int64) for each in (part, whole))
    return bool(np.isin(wanted, held).all())


def _grouped(tables: list[Entry], images: Sequence[Entry], unpacker: Unpacker, *, is_alone: bool) -> Groups:
    if is_alone or not tables:
        return {None: tables} if tables else {}
    groups: Groups = defaultdict(list)
    for table in tables:
        groups[split_of(table.name)].append(table)
    others = groups.pop(None, [])
    are_optional = bool(images) and all(table.archive for table in tables)
    # `train.csv` is no split beside `bus.csv` and `tank.csv`, nor is a word that all the files have.
    if len(groups) == 1 and (
        _are_alike(tables, unpacker) if others[1:] and not are_optional else not others and tables[1:]
    ):
        groups, others = {}, tables
    if not groups:
        return _with_labels(tables, images, unpacker) if are_optional and tables[1:] else {None: tables}
    if not all(table.archive for table in others):  # A zip may hold more than its data. These were chosen.
        raise Refusal(NO_SPLIT_WORDS.format(listing(table.name for table in tables)))
    # Beside images they may be captions or boxes for each, which are reported as left out.
    is_other = are_optional and not all(_are_alike(group, unpacker) for group in groups.values() if group[1:])
    return {} if is_other else groups


def _are_alike(tables: Sequence[Entry], unpacker: Unpacker) -> bool:
    if any(table.suffix not in TABLE_SUFFIXES for table in tables):
        return False
    try:
        first, *others = (
            header_of(unpacker.on_disk(table), TableOptions.model_construct()).keys for table in tables
        )
    except Refusal:
        return False
    return all(other == first for other in others)


def _with_labels(tables: list[Entry], images: Sequence[Entry], unpacker: Unpacker) -> Groups:
    """Returns the tables that name images which are not for testing, if no folders give their classes."""
    places = dict(zip(images, places_of(images), strict=True))
    named = [table for table in tables if table.suffix in TABLE_SUFFIXES]
    has_classes = any(place.label and not _FOLD.fullmatch(place.label) for place in places.values())
    if len(named) > _MAX_TABLES_TRIED or has_classes:
        return {}
    index = ImageIndex([image for image, place in places.items() if place.split != "test"])

    def names_images(table: Entry) -> bool:
        preview = preview_table(unpacker.on_disk(table), TableOptions.model_construct(), unpacker.scratch)
        rows = preview["rows"]
        columns = [[str(row[name]) for row in rows] for name in (rows[0] if rows else ())]
        return any(len(set(cells)) == len(cells) and all(map(index.matches, cells)) for cells in columns)

    found = list(filter(names_images, named))
    return {None: found} if found and _are_alike(found, unpacker) else {}


def _in_order_of_months(tables: list[Entry]) -> list[Entry]:
    """Puts `jan.csv` before `feb.csv`, where every name has a month's."""
    months = [[_MONTH_NUMBERS[word] for word in words_of(x.name) if word in _MONTH_NUMBERS] for x in tables]
    if not all(months):
        return tables
    years = [re.findall(r"(?<!\d)(?:19|20)\d\d(?!\d)", table.name) for table in tables]
    return [tables[index] for index in sorted(range(len(tables)), key=lambda n: (years[n], months[n]))]
