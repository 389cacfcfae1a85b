"""Cuts delimited text into rows with the server's own reader."""

import argparse
import codecs
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from app.data.cell_arrays import texts_of
from app.data.tables.base import ReadReport
from app.data.tables.delimited import Delimited
from app.data.tables.notation import SEPARATOR_NAMES
from app.data.tables.table import Table
from app.data.tables.text import encoding_that_spells
from app.data.uploads import Upload
from app.learning.preprocessing import Preprocessing
from app.learning.raw import known_words

if TYPE_CHECKING:
    from app.data.tables.options import TableOptions


@dataclass(frozen=True)
class ScriptOptions:
    """Holds the table options that find the rows. The server's own class would need pydantic."""

    encoding: str | None = None
    separator: str | None = None
    quoting: str | None = None
    header_row: int | None = None
    skip_lines: str | None = None
    unnamed_column: str | None = None
    bad_rows: str | None = None
    bad_cells: None = None
    types: dict[str, str] | None = None

    @classmethod
    def of(cls, asked: argparse.Namespace) -> "ScriptOptions":
        return cls(**{each.name: getattr(asked, each.name, None) for each in fields(cls)})


class Rows(NamedTuple):
    """Holds a file's rows as they are written."""

    rows: list[dict[str, Any]]
    separator: str | None = None
    warnings: Sequence[str] = ()


def add_table_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for a table that is refused")
    group.add_argument("--encoding", type=_encoding, help="such as cp1250 or shift_jis")
    group.add_argument("--separator", type=_separator, help="one character, `tab`, `space` or `none`")
    group.add_argument("--quoting", choices=("double", "single", "backslash", "none"))
    group.add_argument("--header-row", type=int, help="the header's line, from 1")
    group.add_argument("--skip-lines", help="such as 2,40-45,90-")
    group.add_argument("--unnamed-column", choices=("first", "last"))
    group.add_argument("--bad-rows", choices=("skip", "keep"))


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _separator(text: str) -> str:
    return SEPARATOR_NAMES.get(text.lower(), text)


def open_text(path: Path, options: ScriptOptions, preprocessing: Preprocessing) -> Delimited:
    encoding = options.encoding or encoding_that_spells(path, known_words(preprocessing))
    options = replace(
        options,
        encoding=encoding or (None if find_spec("chardet") else "utf-8"),
        types={cell.column: "text" for cell in preprocessing.cells()},  # The header is the row that has them.
    )
    return Delimited(Upload(str(path), path), cast("TableOptions", options), ReadReport(raw=True))


def read_delimited(path: Path, options: ScriptOptions, preprocessing: Preprocessing) -> Rows:
    table = Table(source := open_text(path, options, preprocessing))
    rows = [
        dict(zip(table.names, cells, strict=True))
        for batch in table.examples()
        for cells in zip(*map(texts_of, batch.cells), strict=True)
    ]
    return Rows(rows, source.separator, source.report.warnings)
