"""Turns files into raw rows, and stored JSON into the classes that it came from."""

import base64
import json
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from app.data.dataset import FILE_TYPES
from app.data.tables.notation import WHOLE_LINES
from app.errors import Refusal, listing
from app.exporting.script.network import read_arrays, refusing_unreadable
from app.exporting.script.tables import Rows, ScriptOptions, open_text, read_delimited
from app.learning.column_reader import find_columns
from app.learning.preprocessing import Preprocessing
from app.learning.raw import header_of, lone_text


def from_json(hint: Any, stored: Any) -> Any:
    """Returns JSON as the type that `hint` names. In a union, `kind` or `task` tells the classes apart."""
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if isinstance(stored, list):
        item = next(get_args(option)[0] for option in options if get_origin(option) is tuple)
        return tuple(from_json(item, each) for each in stored)
    if not isinstance(stored, dict):
        return stored
    if get_origin(hint) is dict:
        return {key: from_json(get_args(hint)[1], value) for key, value in stored.items()}
    tag = "task" if "task" in stored else "kind"
    kinds = (each for each in options if is_dataclass(each))
    kind: Any = next((each for each in kinds if getattr(each, tag, None) in (None, stored.get(tag))), None)
    if kind is None or stored.keys() - {each.name for each in fields(kind)}:
        raise Refusal("This model is from a newer Layersmith than this script. Use the model's own script.")
    return kind(**{at.name: from_json(at.type, stored[at.name]) for at in fields(kind) if at.name in stored})


def lone_column(preprocessing: Preprocessing, kind: str, source: object) -> str:
    """Returns the model's only column, for input that does not name its column."""
    cells = preprocessing.cells()
    if [cell.type for cell in cells] != [kind]:
        needed = listing(cell.column for cell in cells)
        raise Refusal(f"The model needs a table with {needed}, as .csv or .json, and {source} is not that.")
    return cells[0].column


def read_rows(path: Path, options: ScriptOptions, preprocessing: Preprocessing) -> Rows:
    """Returns the rows as they are written, with the images and sounds that they name."""
    with refusing_unreadable(path):
        found = _parsed(path, options, preprocessing)
    rows = found.rows
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise Refusal(f"{path} must hold a list of rows, each an object with a value for every column.")
    images = [cell.column for cell in preprocessing.cells() if cell.type in FILE_TYPES]
    for row in rows if images else ():
        for key in (key for key in find_columns(images, row).values() if isinstance(row[key], str)):
            row[key] = {"base64": base64.b64encode((path.parent / row[key]).read_bytes()).decode()}
    return found


def _parsed(path: Path, options: ScriptOptions, preprocessing: Preprocessing) -> Rows:
    """Returns a file's rows. A file with no known suffix is taken for an image or a sound."""
    match path.suffix.lower():
        case ".csv" | ".tsv":
            return read_delimited(path, options, preprocessing)
        case ".json":
            rows = json.loads(path.read_bytes())
            return Rows(rows.get("rows", [rows]) if isinstance(rows, dict) else rows)
        case ".jsonl":
            return Rows([json.loads(line) for line in path.read_bytes().splitlines() if line.strip()])
        case ".npz":
            arrays = read_arrays(path)
            return Rows([dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)])
        case ".txt":
            column, source = lone_text(preprocessing), open_text(path, options, preprocessing)
            first = next((line.rstrip("\r\n") for line in source.lines() if line.strip()), "")
            if column and len(names := header_of(first, column)) < 2:
                lines = replace(options, header_row=len(names), **WHOLE_LINES)
                found = read_delimited(path, lines, preprocessing)
                return found._replace(rows=[{column: text} for row in found.rows for text in row.values()])
            return read_delimited(path, options, preprocessing)
    kind = "audio" if preprocessing.cells()[0].type == "audio" else "image"
    return Rows([{lone_column(preprocessing, kind, path): path.name}])
