"""Excel and OpenDocument workbooks."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from app.data.tables import xlsx
from app.data.tables.options import TableOptions
from app.data.tables.source import Account, Added, Block, FileKind, Line, Placement, Source, in_blocks
from app.data.uploads import Upload
from app.errors import Refusal, listing
from app.limits import UNPACKED

MOST_UNPACKED_BYTES = 512 << 20

_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ParseError, KeyError, EOFError, NotImplementedError)


class Workbook(Source):
    unit = "row"

    def __init__(self, upload: Upload, options: TableOptions, account: Account, kind: str) -> None:
        super().__init__(upload, options, account)
        self._kind = kind
        self._errors: dict[str, dict[tuple[int, int], str]] = {}
        with self._book() as book:
            account.record(sheets=book.sheet_names)
            self._sheet = self._choose_sheet(book)
        account.record(sheet=self._sheet.name)

    @contextmanager
    def _book(self) -> Iterator[CalamineWorkbook]:
        try:
            self._check_size()
            with self.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                yield book
        except PasswordError as error:
            raise Refusal(f"`{self.name}` has a password. Save a copy without one.") from error
        except _DAMAGE as error:
            raise Refusal(f"`{self.name}` cannot be read as a workbook ({error}). Save it again.") from error

    def _check_size(self) -> None:
        size = self.path.stat().st_size
        if self._kind != "xls":
            with zipfile.ZipFile(self.path) as archive:
                size = sum(part.file_size for part in archive.infolist())
        if size > UNPACKED.most:
            raise Refusal(UNPACKED.passed(f"Unpacked, `{self.name}` is"))
        if size > MOST_UNPACKED_BYTES:
            raise Refusal(
                f"`{self.name}` unpacks to over {MOST_UNPACKED_BYTES >> 20} MB, the limit for a workbook. "
                "Save the sheet as CSV."
            )

    def _choose_sheet(self, book: CalamineWorkbook) -> CalamineSheet:
        """The first that can be seen and holds more than a note."""
        if (name := self.options.sheet) is not None:
            if name not in book.sheet_names:
                raise Refusal(f"`{self.name}` has no sheet `{name}`. It has {listing(book.sheet_names)}.")
            return self._load(book, name)
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        chosen = None
        for sheet in (self._load(book, name) for name in visible):
            if sheet.width > 1 and sheet.height > 1:
                chosen = sheet
                break
            if chosen is None or sheet.height > chosen.height:
                chosen = sheet
        if chosen is None:
            raise Refusal(f"`{self.name}` shows no sheet. Set `sheet` to one of {listing(book.sheet_names)}.")
        if others := [name for name in visible if name != chosen.name]:
            self.account.warn(
                f"Of `{self.name}`, the sheet `{chosen.name}` was read, and not {listing(others)}. "
                "Set `sheet` to choose another."
            )
        return chosen

    def _load(self, book: CalamineWorkbook, name: str) -> CalamineSheet:
        if self._kind == "xlsx":
            content = xlsx.sheet_content(self.path, name)
            xlsx.check_extent(content, f"The sheet `{name}` of `{self.name}`")
            self._errors[name] = xlsx.error_cells(content)
        return book.get_sheet_by_name(name)

    def blocks(self) -> Iterator[Block]:
        return in_blocks(self._rows(), self._sheet.width)

    def _rows(self) -> Iterator[Line]:
        rows: list[list[Any]] = self._sheet.to_python(skip_empty_area=False)
        # The library gives an error such as #DIV/0! as an empty cell.
        for (row, column), text in self._errors.get(self._sheet.name, {}).items():
            if row < len(rows) and column < len(rows[row]):
                rows[row][column] = text
        self._fill_merged(rows)
        left = self._sheet.start[1] if self._sheet.start else 0
        for line, cells in enumerate(rows, 1):
            self.share_read = line / len(rows)
            yield line, [cell if isinstance(cell, str) else self._text(cell) for cell in cells[left:]]

    def _fill_merged(self, rows: list[list[Any]]) -> None:
        for (top, left), (bottom, right) in self._sheet.merged_cell_ranges or ():
            if left == right and top < bottom < len(rows) and left < len(rows[top]):
                for row in rows[top : bottom + 1]:
                    row[left] = rows[top][left]
                self.account.warn(
                    f"In `{self.name}`, a cell merged over several rows counts for each of them."
                )

    def _text(self, cell: Any) -> str:
        if isinstance(cell, bool):
            return str(cell).upper()
        if isinstance(cell, int | float):
            return self.spell(cell)
        if isinstance(cell, datetime):
            return cell.isoformat(" ").removesuffix(" 00:00:00")
        return cell.isoformat() if isinstance(cell, date | time) else str(cell)

    def append(self, added: Added, placement: Placement, out: Path) -> FileKind:
        """Nothing at hand writes the other kinds, so their values come back as xlsx."""
        rows: dict[int, xlsx.Cells] = {placement.header_line: tuple(added)}
        rows.update(zip(placement.lines, zip(*added.values(), strict=True), strict=True))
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
