"""Reads and extends the XML inside an xlsx file.

Cells are added to a sheet's own XML. Saving through openpyxl would drop the charts and the result of every
formula.
"""

import html
import posixpath
import re
import zipfile
from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from app.errors import Refusal

KIND = ".xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

Cells = Sequence[Any]

MAX_COLUMNS = 16_384
_ROW = re.compile(
    r"<(?P<prefix>(?:\w+:)?)row\b(?P<attributes>[^>]*?)(?:/>|>(?P<cells>.*?)</(?P=prefix)row>)", re.S
)
_CELL = re.compile(r"<((?:\w+:)?)c\b(?P<attributes>[^>]*?)(?:/>|>(?P<content>.*?)</\1c>)", re.S)
_ADDRESS = re.compile(r"""\br=["']([A-Z]*)([0-9]+)""")
_DIMENSION = re.compile(r"""(dimension ref=["'])(?:[A-Z]+[0-9]+:)?([A-Z]{1,3})([0-9]{1,9})""")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def sheet_content(path: Path, sheet: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        return archive.read(_part_of(archive, sheet))


def error_cells(content: bytes) -> dict[int, dict[int, str]]:
    """Returns cells such as #DIV/0!, by row and then column, both from 1."""
    errors: dict[int, dict[int, str]] = {}
    for cell in _CELL.finditer(content.decode(errors="replace")) if b't="e"' in content else ():
        if 't="e"' in cell["attributes"] and (address := _ADDRESS.search(cell["attributes"])):
            text = re.search(r"v>(#[^<]*)", cell["content"] or "")
            errors.setdefault(int(address[2]), {})[column_number(address[1])] = text[1] if text else "#VALUE!"
    return errors


def extend_rows(path: Path, sheet: str, rows: Mapping[int, Cells], out: Path) -> None:
    """Copies a workbook, with more cells to the right of all that a sheet holds."""
    with zipfile.ZipFile(path) as own, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as copy:
        part = _part_of(own, sheet)
        for name in dict.fromkeys(own.namelist()):
            content = own.read(name)
            copy.writestr(name, _extended(content.decode(), rows) if name == part else content)


def write_values(sheets: Mapping[str, Sequence[Cells]], out: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(re.sub(r"[\\*?:/\[\]]", " ", name)[:31])
        for row in rows:
            cells = [
                WriteOnlyCell(sheet, _NOT_XML.sub("", each) or None if isinstance(each, str) else each)
                for each in row
            ]
            for cell in cells:
                if cell.data_type in ("f", "e"):  # openpyxl takes text that starts with = for a formula.
                    cell.data_type = "s"
            sheet.append(cells)
    book.save(out)


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = {each.get("name"): each.attrib for each in sheets}[sheet]
    link = {key.rpartition("}")[2]: value for key, value in attributes.items()}["id"]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _extended(content: str, rows: Mapping[int, Cells]) -> str:
    used = max(
        (column for row in _ROW.finditer(content) for column, cell in _cells(row) if cell["content"]),
        default=0,
    )
    last = used + max(map(len, rows.values()))
    if last > MAX_COLUMNS:
        raise Refusal(f"A sheet has room for {MAX_COLUMNS:,} columns, but this needs {last:,}. Use CSV.")
    line = 0

    def extend(row: re.Match[str]) -> str:
        nonlocal line
        address = _ADDRESS.search(row["attributes"])
        line = int(address[2]) if address else line + 1
        if line not in rows:
            return row[0]
        # Further right there can only be cells with a style and no value.
        own = "".join(cell[0] for column, cell in _cells(row) if column <= used)
        new = "".join(
            _cell(row["prefix"], f"{column_letters(column)}{line}", value)
            for column, value in enumerate(rows[line], used + 1)
            if value is not None
        )
        attributes = re.sub(r'\sspans="[^"]*"', "", row["attributes"])
        return f"<{row['prefix']}row{attributes}>{own}{new}</{row['prefix']}row>"

    content = _DIMENSION.sub(lambda stated: f"{stated[1]}A1:{column_letters(last)}{stated[3]}", content, 1)
    return _ROW.sub(extend, content)


def _cells(row: re.Match[str]) -> list[tuple[int, re.Match[str]]]:
    cells, column = [], 0
    for cell in _CELL.finditer(row["cells"] or ""):
        address = _ADDRESS.search(cell["attributes"])
        column = column_number(address[1]) if address else column + 1
        cells.append((column, cell))
    return cells


def _cell(prefix: str, address: str, value: str | float) -> str:
    if isinstance(value, str):
        text = html.escape(_NOT_XML.sub("", value))
        cell = f'<c r="{address}" t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'
    else:
        cell = f'<c r="{address}"><v>{value}</v></c>'
    return re.sub("</?", lambda bracket: bracket[0] + prefix, cell) if prefix else cell


@lru_cache(maxsize=MAX_COLUMNS)
def column_number(letters: str) -> int:
    return reduce(lambda number, letter: 26 * number + ord(letter) - ord("A") + 1, letters.upper()[:7], 0)


def column_letters(number: int) -> str:
    before, last = divmod(number - 1, 26)
    return (column_letters(before) if before else "") + chr(ord("A") + last)
