"""Reads JSON Lines, and JSON lists of objects."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from app.data.tables.base import (
    Added,
    Block,
    FileKind,
    Placement,
    ReadReport,
    Remedy,
    TableFile,
    added_rows,
    capitalised,
    in_blocks,
)
from app.data.tables.options import TableOptions
from app.data.tables.text import line_batches, resolve_encoding, undecodable
from app.data.uploads import Upload
from app.errors import Refusal
from app.limits import COLUMNS

MAX_DOCUMENT_BYTES = 64 << 20

_PREVIEWED_RECORDS = 50_000

Record = dict[str, Any]


class Records(TableFile):
    """Reads JSON objects as rows. A key is a column, and a nested object's keys are `outer.inner`."""

    names: list[str]

    def __init__(self, upload: Upload, options: TableOptions, report: ReadReport) -> None:
        super().__init__(upload, options, report)
        self._encoding = resolve_encoding(self)
        self._document: Any = None
        self._listed = None if self._has_a_record_a_line() else self._load_list()
        if self._listed is None:
            report.reading["format"] = "jsonl"
        else:
            self.unit = "record"
        self.names = self._find_names()

    def _open(self, errors: str = "strict") -> TextIO:
        return self.path.open(
            encoding="utf-8-sig" if self._encoding == "utf-8" else self._encoding, errors=errors
        )

    def _has_a_record_a_line(self) -> bool:
        with self._open("replace") as file:
            lines = iter(partial(file.readline, MAX_DOCUMENT_BYTES), "")
            first = next((line for line in lines if line.lstrip().startswith(("{", "["))), "")
            more = file.read(1000)
        record = _parsed(first)
        if not isinstance(record, dict):
            return first.startswith('{"') and more.startswith('{"')
        return bool(more.strip()) or not (_lists_in(record) or all(map(_is_nested, record.values())))

    def _load_list(self) -> list[Any]:
        if self.path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise Refusal(
                f"`{self.name}` is one JSON document of over {MAX_DOCUMENT_BYTES >> 20} MB, the limit. "
                "Save it as JSON Lines, with one object on each line."
            )
        try:
            with self._open() as file:
                self._document = json.load(file)
        except UnicodeError as error:
            raise undecodable(self, self._encoding, error) from error
        except (ValueError, RecursionError) as error:
            raise Refusal(f"`{self.name}` is not valid JSON: {error}.") from error
        if isinstance(self._document, list):
            return self._document
        if len(lists := _lists_in(self._document)) != 1:
            raise Refusal(f"`{self.name}` is JSON, but not a table. Save one object for each row, in a list.")
        self.report.warn(f"Of `{self.name}`, only the list `{lists[0]}` was read.")
        return list(self._document[lists[0]])

    def _texts(self) -> Iterator[tuple[int, str]]:
        return enumerate(chain.from_iterable(line_batches(self, self._encoding)), 1)

    def _records(self) -> Iterator[tuple[int, Record]]:
        lines = ((line, _parsed(text)) for line, text in self._texts() if text.strip())
        faulty = []
        for line, record in lines if self._listed is None else enumerate(self._listed, 1):
            if isinstance(record, dict):
                yield line, _flat(record)
                continue
            faulty.append(line)
            if self.options.bad_rows != "skip":
                self.report.refuse(
                    f"{capitalised(self.place(line))} is not a whole JSON object. Set `bad_rows` to `skip` "
                    "to leave it out.",
                    Remedy("Leave such lines out", {"bad_rows": "skip"}),
                )
        if faulty:
            self.report.warn(
                f"What is no JSON object was left out: {len(faulty):,} in all, from {self.place(faulty[0])}."
            )

    def _find_names(self) -> list[str]:
        names: dict[str, Any] = {}
        maximum = COLUMNS.maximum
        for _, record in islice(self._records(), _PREVIEWED_RECORDS if self.report.previewing else None):
            names |= record
            if len(names) > maximum:
                break
        return list(names)

    def blocks(self) -> Iterator[Block]:
        rows = (
            (line, [self._text(record.get(name)) for name in self.names]) for line, record in self._records()
        )
        return in_blocks(rows, len(self.names))

    def _text(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        if isinstance(value, float):
            return self.spell(value)
        return str(value) if type(value) is int else json.dumps(value, ensure_ascii=False)

    def append(self, added: Added, placement: Placement, out: Path) -> FileKind:
        additions = ((n, dict(zip(added, row, strict=True))) for n, row in added_rows(added, placement.lines))
        with out.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if self._listed is not None:
                for number, row in additions:
                    self._listed[number - 1].update(row)
                json.dump(self._document, file, ensure_ascii=False)
                return ".json", "application/json"
            wanted, row = next(additions)
            for line, text in self._texts():
                if line == wanted:
                    own, _, end = text.rpartition("}")
                    comma = "" if own.strip() == "{" else ", "
                    text = own + comma + json.dumps(row, ensure_ascii=False)[1:] + end
                    wanted, row = next(additions, (0, {}))
                file.write(text)
        return ".jsonl", "application/jsonl"


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list)


def _lists_in(document: Record) -> list[str]:
    """Returns the keys under which a document has lists of objects."""
    return [
        key
        for key, value in document.items()
        if value and isinstance(value, list) and isinstance(value[0], dict)
    ]


def _flat(record: Record, depth: int = 8) -> Record:
    if not depth or dict not in map(type, record.values()):
        return record
    flat: Record = {}
    for key, value in record.items():
        inner = _flat(value, depth - 1) if isinstance(value, dict) else None
        flat |= {key: value} if inner is None else {f"{key}.{name}": each for name, each in inner.items()}
    return flat
