"""Files to raw rows, and stored JSON to the classes that it came from."""

import base64
import csv
import io
import json
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from app.data.dataset import GapRules
from app.data.spelling import NUMBER, clean, to_number
from app.errors import Refusal, listing
from app.exporting.script.network import complaining_of, read_arrays
from app.learning.features.base import Cell


def revived(hint: Any, stored: Any) -> Any:
    """JSON as the type that `hint` names. In a union, a `kind` or a `task` tells the classes apart."""
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if isinstance(stored, list):
        item = next(get_args(option)[0] for option in options if get_origin(option) is tuple)
        return tuple(revived(item, each) for each in stored)
    if not isinstance(stored, dict):
        return stored
    if get_origin(hint) is dict:
        return {key: revived(get_args(hint)[1], value) for key, value in stored.items()}
    tag = "task" if "task" in stored else "kind"
    kinds = (each for each in options if is_dataclass(each))
    kind: Any = next((each for each in kinds if getattr(each, tag, None) in (None, stored.get(tag))), None)
    if kind is None:
        raise Refusal(f"This script is another model's, and lacks `{stored[tag]}`. Use this model's own.")
    return kind(**{at.name: revived(at.type, stored[at.name]) for at in fields(kind) if at.name in stored})


def lone_column(cells: Sequence[Cell], kind: str, source: object) -> str:
    """For input that does not name its column."""
    if [cell.type for cell in cells] != [kind]:
        needed = listing(cell.column for cell in cells)
        raise Refusal(f"The model needs a table with {needed}, as .csv or .json, and {source} is not that.")
    return cells[0].column


def read_rows(path: Path, cells: Sequence[Cell], rules: GapRules) -> list[dict[str, Any]]:
    with complaining_of(path):
        rows = _parsed(path, cells)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise Refusal(f"{path} must hold a list of rows, each an object with a value for every column.")
    rows = [_as_in_training(row, cells, rules, path.parent) for row in rows]
    for name in (cell.column for cell in cells if cell.type == "number"):
        _read_decimal_commas([row for row in rows if isinstance(row.get(name), str)], name)
    return rows


def _parsed(path: Path, cells: Sequence[Cell]) -> Any:
    """What has no known suffix is taken for a picture."""
    match path.suffix.lower():
        case ".csv" | ".tsv":
            return _delimited(path)
        case ".json":
            rows = json.loads(path.read_bytes())
            return rows.get("rows", [rows]) if isinstance(rows, dict) else rows
        case ".jsonl":
            return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        case ".npz":
            arrays = read_arrays(path)
            return [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]
        case ".txt":
            name = lone_column(cells, "text", path)
            return [{name: line} for line in path.read_text("utf-8-sig").removesuffix("\n").split("\n")]
    return [{lone_column(cells, "image", path): path.name}]


def _read_decimal_commas(rows: list[dict[str, Any]], name: str) -> None:
    """Only if some cell can be read in no other way, which 1,234 can."""
    texts = [row[name].strip() for row in rows]
    if any(NUMBER[","].fullmatch(text) and not NUMBER["."].fullmatch(text) for text in texts):
        for row, text in zip(rows, texts, strict=True):
            row[name] = to_number(text, ",") if NUMBER[","].fullmatch(text) else text


def _delimited(path: Path) -> Any:
    text = path.read_bytes().decode("utf-8-sig")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    csv.field_size_limit(max(len(text), 1))
    header, *lines = [*csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)] or [[]]
    # With one column, an empty line is a gap.
    lines = [line or [""] for line in lines if line or len(header) == 1]
    for number, line in enumerate(lines, 1):
        if len(line) != len(header):
            raise Refusal(f"Row {number} of {path} has {len(line)} cells, but its header has {len(header)}.")
    return [dict(zip(header, line, strict=True)) for line in lines]


def _as_in_training(row: dict[str, Any], cells: Sequence[Cell], rules: GapRules, folder: Path) -> Any:
    """A column is found in any letter case, and what training took for a gap is one again."""
    spelt = {clean(key).casefold(): key for key in row} | {clean(key): key for key in row}
    keys = {cell: spelt.get(cell.column) or spelt.get(cell.column.casefold()) for cell in cells}
    return {cell.column: _cell(row[key], cell, rules, folder) for cell, key in keys.items() if key}


def _cell(value: Any, cell: Cell, rules: GapRules, folder: Path) -> Any:
    if isinstance(value, str) and cell.type == "image":
        return {"base64": base64.b64encode((folder / value).read_bytes()).decode()}
    if clean(str(value)).casefold() in (clean(gap).casefold() for gap in rules.gaps):
        return None
    # One with a digit may be a number in a form that only the server reads, so that is refused instead.
    is_bad = cell.type in ("number", "date") and isinstance(value, str) and not any(map(str.isdigit, value))
    return None if is_bad and rules.bad_cells == "gap" else value
