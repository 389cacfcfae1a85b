"""Reads Excel and OpenDocument workbooks."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from app.data.tables import extents, xlsx
from app.data.tables.base import (
    Added,
    Block,
    FileKind,
    Line,
    Placement,
    ReadReport,
    TableFile,
    added_rows,
    in_blocks,
)
from app.data.tables.options import TableOptions
from app.data.tables.sheet_choice import MAX_NOTE_ROWS, SheetSummary, data_sheet
from app.data.uploads import Upload
from app.errors import Refusal, listing
from app.limits import EMPTY_CELLS, UNPACKED

MAX_UNPACKED_BYTES = 512 << 20

_MAX_EMPTY_RUN = 1000
_WHOLE_BOOK_EXTENTS = {"xls": extents.xls_extents, "xlsb": extents.xlsb_extents, "ods": extents.ods_extents}
_DAMAGE = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, ParseError, ExpatError, struct.error),
    *(LookupError, ValueError, OverflowError, EOFError, NotImplementedError),
)


class Workbook(TableFile):
    unit = "row"

    def __init__(self, upload: Upload, options: TableOptions, report: ReadReport, kind: str) -> None:
        super().__init__(upload, options, report)
        self._kind = kind
        self._errors: dict[str, dict[int, dict[int, str]]] = {}
        self._extents: list[extents.Extent] = []
        with self._book() as book:
            report.record(sheets=book.sheet_names)
            self._sheet = self._choose_sheet(book)
        report.record(sheet=self._sheet.name)

    @contextmanager
    def _book(self) -> Iterator[CalamineWorkbook]:
        try:
            self._check_size()
            if scan := _WHOLE_BOOK_EXTENTS.get(self._kind):
                self._check_extents(scan(self.path), f"A sheet of `{self.name}`")
            with self.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                yield book
        except PasswordError as error:
            raise Refusal(f"`{self.name}` has a password. Save a copy without one.") from error
        except BaseException as error:
            if not (isinstance(error, _DAMAGE) or _is_panic(error)):
                raise
            raise Refusal(f"`{self.name}` cannot be read as a workbook ({error}). Save it again.") from error

    def _check_extents(self, found: list[extents.Extent], what: str) -> None:
        if extents.are_too_sparse(found):
            largest = max(found, key=lambda extent: extent.cells - extent.needed_cells)
            reach = f"{what} reaches to {largest.corner}, too far for the values in it: its empty cells are"
            advice = "Delete the rows and columns outside the table, or save the table as CSV."
            raise Refusal(EMPTY_CELLS.passed(reach, advice))

    def _check_size(self) -> None:
        size = self.path.stat().st_size
        if self._kind != "xls":
            with zipfile.ZipFile(self.path) as archive:
                size = sum(part.file_size for part in archive.infolist())
        if size > UNPACKED.maximum:
            raise Refusal(UNPACKED.passed(f"Unpacked, `{self.name}` is"))
        if size > MAX_UNPACKED_BYTES:
            raise Refusal(
                f"`{self.name}` unpacks to over {MAX_UNPACKED_BYTES >> 20} MB, the limit for a workbook. "
                "Save the sheet as CSV."
            )

    def _choose_sheet(self, book: CalamineWorkbook) -> CalamineSheet:
        if (name := self.options.sheet) is not None:
            if name not in book.sheet_names:
                raise Refusal(f"`{self.name}` has no sheet `{name}`. It has {listing(book.sheet_names)}.")
            return self._load(book, name)
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        loaded: dict[str, CalamineSheet] = {}
        chosen = data_sheet(
            self._outline(loaded.setdefault(name, self._load(book, name))) for name in visible
        )
        if chosen is None:
            raise Refusal(f"`{self.name}` shows no sheet. Set `sheet` to one of {listing(book.sheet_names)}.")
        if others := [name for name in visible if name != chosen]:
            self.report.warn(
                f"Of `{self.name}`, the sheet `{chosen}` was read, and not {listing(others)}. "
                "Set `sheet` to choose another."
            )
        return loaded[chosen]

    def _outline(self, sheet: CalamineSheet) -> SheetSummary:
        rows = [cells for _, cells in self._values(sheet)] if sheet.height <= MAX_NOTE_ROWS else []
        return SheetSummary(sheet.name, sheet.height, sheet.width, rows)

    def _load(self, book: CalamineWorkbook, name: str) -> CalamineSheet:
        if self._kind == "xlsx":
            content, what = xlsx.sheet_content(self.path, name), f"The sheet `{name}` of `{self.name}`"
            self._extents.append(extent := extents.Extent.of(extents.xlsx_cells(content)))
            self._check_extents(self._extents, what)
            if extent.cells > extents.MAX_CELLS:
                raise Refusal(
                    f"{what} reaches to {extent.corner}, past the limit of {extents.MAX_CELLS:,} cells. "
                    "Save it as CSV."
                )
            self._errors[name] = xlsx.error_cells(content)
        return book.get_sheet_by_name(name)

    def blocks(self) -> Iterator[Block]:
        return in_blocks(self._rows(), self._sheet.width)

    def _values(self, sheet: CalamineSheet) -> Iterator[tuple[int, list[Any]]]:
        """Yields rows from the first used column on. Of a long run of empty ones, it yields the start."""
        line = empty_run = 0
        errors, empty = self._errors.get(sheet.name, {}), [""] * sheet.width
        try:
            for line, cells in enumerate(sheet.iter_rows() if sheet.start else (), 1):
                empty_run = empty_run + 1 if cells == empty and line not in errors else 0
                if empty_run <= _MAX_EMPTY_RUN:
                    yield line, cells
        except BaseException as error:
            if not (isinstance(error, OverflowError) or _is_panic(error)):
                raise
            raise Refusal(
                f"Row {line + 1} of the sheet `{sheet.name}` of `{self.name}` has a cell that is "
                "formatted as a date or time, but its number is too large for one. Correct it, or format it "
                "as a number."
            ) from error

    def _rows(self) -> Iterator[Line]:
        top, left = self._sheet.start or (0, 0)
        errors, merges = self._errors.get(self._sheet.name, {}), self._merges()
        running: dict[int, tuple[int, Any]] = {}
        for line, cells in self._values(self._sheet):
            self.share_read = line / (top + self._sheet.height)
            # The library gives an error such as #DIV/0! as an empty cell.
            for column, text in errors.get(line, {}).items():
                if left < column <= left + len(cells):
                    cells[column - left - 1] = text
            for index, last in merges.get(line, ()):
                running[index] = last, cells[index]
            for index, (last, value) in running.items():
                if line <= last:
                    cells[index] = value
            yield line, [cell if isinstance(cell, str) else self._text(cell) for cell in cells]

    def _merges(self) -> dict[int, list[tuple[int, int]]]:
        """Returns the cells that are merged downwards: by first line, each one's index and last line."""
        merges: dict[int, list[tuple[int, int]]] = {}
        (_, first), (last_row, last) = self._sheet.start or (0, 0), self._sheet.end or (0, 0)
        for (top, left), (bottom, right) in self._sheet.merged_cell_ranges or ():
            if first <= left == right <= last and top < bottom <= last_row:
                merges.setdefault(top + 1, []).append((left - first, bottom + 1))
        if merges:
            self.report.warn(f"In `{self.name}`, a cell merged over several rows counts for each of them.")
        return merges

    def _text(self, cell: Any) -> str:
        if isinstance(cell, bool):
            return str(cell).upper()
        if isinstance(cell, int | float):
            return self.spell(cell)
        if isinstance(cell, datetime):
            return cell.isoformat(" ").removesuffix(" 00:00:00")
        return cell.isoformat() if isinstance(cell, date | time) else str(cell)

    def append(self, added: Added, placement: Placement, out: Path) -> FileKind:
        """Writes the workbook with more columns. It is always xlsx, as nothing at hand writes the others."""
        rows: dict[int, xlsx.Cells] = {placement.header_line: tuple(added)}
        rows.update(added_rows(added, placement.lines))
        if self._kind == "xlsx":
            xlsx.extend_rows(self.path, self._sheet.name, rows, out)
            return xlsx.KIND
        with self._book() as book:
            sheets = {
                name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
        own = sheets[self._sheet.name]
        extended: list[xlsx.Cells] = [(*cells, *rows.get(line, ())) for line, cells in enumerate(own, 1)]
        xlsx.write_values({**sheets, self._sheet.name: extended}, out)
        return xlsx.KIND


def _is_panic(error: BaseException) -> bool:
    """Returns whether an error is Rust's panic, which is no `Exception` and cannot be imported."""
    return type(error).__name__ == "PanicException"
