"""Finds the examples among a file's rows. A row that is left out or repaired is always reported."""

import re
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import NamedTuple

import numpy as np

from app.data.cell_arrays import CellArray, Flags, concatenated, distinct
from app.data.spelling import is_missing, split_unit
from app.data.tables.base import Block, Line, Remedy, TableFile, capitalised
from app.data.tables.header import Header, column_names, find_header, is_rule, is_units_row, shown_cells
from app.data.tables.notation import line_ranges
from app.data.tables.sections import LOOK_AHEAD, FirstTable, first_section, up_to_a_break
from app.data.tables.totals import find_totals, has_label
from app.errors import Refusal
from app.limits import COLUMNS

_HEAD_ROWS, _MIN_HEAD_ROWS = 200, 50
_HEAD_CELLS = 1_000_000
_LABEL_COLUMNS = 4
_MAX_GROUP_ROWS = 50_000
"""The first subtotal is looked for within so many rows."""
_LAST_ROWS = 10
_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|average|mean|summe|gesamt|totaal|totale|итого|合计|合計):?", re.IGNORECASE
)
_NOTE = re.compile(
    r"(sources?|notes?|quelle)\b.*:|[*©#] ?\w.* |(generated|exported|downloaded) ", re.IGNORECASE
)


class RowBatch(NamedTuple):
    """Holds some examples, column by column, with their cells trimmed."""

    lines: Sequence[int]
    cells: list[CellArray]


class Table:
    def __init__(self, source: TableFile, known_names: Iterable[str] = ()) -> None:
        self.source = source
        self._options, self._report = source.options, source.report
        self._skipped = line_ranges(source.options.skip_lines)
        self._reported: dict[str, list[int]] = defaultdict(list)
        self._counts: dict[str, int] = defaultdict(int)
        self._blocks: Iterator[Block] = filter(
            lambda block: block.lines, map(self._unskipped, source.blocks())
        )
        self._units_line = self._rule_line = self._examples = self._breaks = self._break_line = 0
        self._totals: set[int] | None = None
        self._is_parted = False
        """Is true if the last row was blank."""
        self.header = self._find_header() if source.names is None else Header(0, source.names, 1)
        if not self.header.cells:
            raise Refusal(f"`{source.name}` is empty.")
        if len(self.header.cells) > COLUMNS.maximum:
            raise source.too_wide()
        self.names = column_names(source, self.header, {*known_names, *(source.options.types or ())})

    def _unskipped(self, block: Block) -> Block:
        if not block.lines or not any(
            block.lines[0] < each.stop and each.start <= block.lines[-1] for each in self._skipped
        ):
            return block
        kept = []
        for place, line in enumerate(block.lines):
            if any(line in each for each in self._skipped):
                self._note_row("left out by `skip_lines`", line)
            else:
                kept.append(place)
        lines = [block.lines[place] for place in kept]
        if rows := list(block.rows):
            return Block(lines, [rows[place] for place in kept])
        return Block(lines, (), [column[kept] for column in block.columns or ()])

    def _find_header(self) -> Header:
        head: list[Line] = []
        taken, widest = [], 1
        wanted = self._options.header_row or 0
        for block in self._blocks:
            taken.append(block)
            for line, row in block.numbered():
                if any(cells := [cell.strip() for cell in row]):
                    head.append((line, cells))
                widest = max(widest, len(row))
                enough = min(max(_HEAD_CELLS // widest, _MIN_HEAD_ROWS), _HEAD_ROWS)
                if full := len(head) >= enough and head[-enough][0] >= min(wanted, 10_000):
                    break
            if full:
                break
        self._blocks = chain(taken, self._blocks)
        self._head = head = first_section(head, wanted)
        header = find_header(self.source, head)
        self._report.record(header_row=header.line)
        rows = [(line, cells) for line, cells in head if line >= header.first_row]
        if header.line and len(rows) > 1 and len(header.cells) > 1 and is_rule(rows[0][1]):
            self._rule_line, _ = rows.pop(0)
        if header.line and rows and is_units_row(rows[0][1], [cells for _, cells in rows[1:]]):
            self._units_line = rows[0][0]
        return header

    @cached_property
    def _top(self) -> int:
        """Returns the last line above the examples."""
        return max(self.header.first_row - 1, self._units_line, self._rule_line)

    @cached_property
    def _first(self) -> FirstTable:
        return FirstTable(
            self.header.cells, up_to_a_break([each for each in self._head if each[0] > self._top])
        )

    @cached_property
    def _watched(self) -> list[int]:
        """Returns two columns of numbers. Words in both may be the header of another table."""
        numbers = [index for index, kind in self._first.kinds.items() if kind == "number"]
        return numbers[:2] if len(numbers) > 1 else []

    def examples(self) -> Iterator[RowBatch]:
        batches = (batch for batch in self._batches() if batch.lines)
        last = next(batches, None)
        for batch in batches:
            assert last is not None
            if len(batch.lines) > _LAST_ROWS:
                yield last
                last = batch
            else:
                last = RowBatch(
                    [*last.lines, *batch.lines],
                    list(map(concatenated, zip(last.cells, batch.cells, strict=True))),
                )
        if last is not None:
            last = self._without_footer(last) if self.source.names is None else last
        if last is None or not last.lines:
            raise Refusal(f"`{self.source.name}` has a header but no rows.")
        yield last
        self._warn_of_rows()

    def _batches(self) -> Iterator[RowBatch]:
        """Yields the examples a block at a time. Most blocks have nothing else, and skip the row checks."""
        while block := next(self._blocks, None):
            if self.source.names is not None:
                yield RowBatch(block.lines, block.columns or self._transposed(block.rows))
                continue
            if self._totals is None and self._examples < _MAX_GROUP_ROWS:
                self._look_for_totals(block)
            if block.lines[0] <= self._top < block.lines[-1]:
                place = bisect_right(block.lines, self._top)
                below = block.columns and [column[place:] for column in block.columns]
                self._blocks = chain([Block(block.lines[place:], block.rows[place:], below)], self._blocks)
                block = Block(block.lines[:place], block.rows[:place])
            if (cells := self._plain_columns(block)) is not None:
                self._examples += len(block.lines)
                yield RowBatch(block.lines, cells)
            elif kept := list(self._examples_in(block)):
                lines, rows = zip(*kept, strict=True)
                yield RowBatch(array("q", lines), self._transposed(rows))

    def _plain_columns(self, block: Block) -> list[CellArray] | None:
        """Returns a block's columns, unless it may hold rows that are no examples."""
        widths = {len(block.columns)} if block.columns else {*map(len, block.rows)}
        if block.lines[0] <= self._top or self._is_parted or widths != {len(self.names)}:
            return None
        if self._totals and not self._totals.isdisjoint(block.lines):
            return None
        cells = block.columns or self._transposed(block.rows)
        names = (name.replace("\0", "").encode(errors="backslashreplace") for name in self.header.cells)
        has_blank_row = _in_one_row(column == b"" for column in cells)
        has_header = _in_one_row(column == name for column, name in zip(cells, names, strict=True))
        has_other_header = self._watched and _in_one_row(_words(cells[index]) for index in self._watched)
        return None if has_blank_row or has_header or has_other_header else cells

    def _transposed(self, rows: Sequence[Sequence[str]]) -> list[CellArray]:
        """Returns rows as the columns that a block would have."""
        return self.source.trimmed(chain.from_iterable(rows), self.names)

    def _examples_in(self, block: Block) -> Iterator[Line]:
        rows, width = list(block.numbered()), len(self.names)
        for place, (line, row) in enumerate(rows):
            if line < self.header.first_row:
                continue
            cells = list(map(str.strip, row))
            # Some files have a blank line after every row.
            is_parted = self._is_parted and self._breaks <= self._examples / 2
            if not (self._is_parted or any(cells)):
                self._breaks, self._break_line = self._breaks + 1, line
            self._is_parted = not any(cells)
            if len(cells) == len(self.names):
                is_odd = bool(self._watched) and all(_is_word(cells[index]) for index in self._watched)
            else:
                is_odd = len(cells) != width
            width = len(cells) or width
            if (is_parted or is_odd) and self._examples and not self._is_parted:
                if is_parted and self.header.line and self._first.is_note(cells, line - self._break_line):
                    self._note_row("left out as a note outside the table", line)
                    self._is_parted = True
                    continue
                if self._first.may_start_another(cells) and self._ends_at(rows, place, is_parted=is_parted):
                    self._blocks = iter(())
                    return
            if self._totals and line in self._totals:
                self._note_row("left out as a total of other rows", line)
            elif fitted := self._example(line, cells):
                self._examples += 1
                yield line, fitted

    def _look_for_totals(self, block: Block) -> None:
        """Finds the rows that sum others. That takes the whole file, so a label has it read once more."""
        kinds, width = self._first.kinds, len(self.names)
        if self._options.bad_rows == "keep" or "number" not in kinds.values():
            self._totals = set()
            return
        columns = [index for index in range(width) if index == 0 or index not in kinds][:_LABEL_COLUMNS]
        if block.columns and block.lines[0] > self._top:
            labels = (distinct(block.columns[at]).texts for at in columns if at < len(block.columns))
        else:
            rows = [row for line, row in block.numbered() if line > self._top]
            labels = ([row[at] for row in rows if at < len(row)] for at in columns)
        if not has_label(labels):
            return
        share = self.source.share_read
        every = (
            (line, [*map(str.strip, row), *[""] * (width - len(row))])
            for each in self.source.blocks()
            for line, row in each.numbered()
            if line > self._top and "".join(row).strip() and not any(line in skip for skip in self._skipped)
        )
        maximum = _MAX_GROUP_ROWS if self._report.previewing else None
        self._totals = find_totals(islice(every, maximum), width, self._first)
        self.source.share_read = share

    def _ends_at(self, rows: list[Line], place: int, *, is_parted: bool) -> bool:
        """Returns whether another table starts at this place in a block's rows."""
        following = rows[place : place + LOOK_AHEAD]
        if len(following) < LOOK_AHEAD and (block := next(self._blocks, None)):
            self._blocks = chain([block], self._blocks)
            following += islice(block.numbered(), LOOK_AHEAD)
        trimmed = [(line, [cell.strip() for cell in row]) for line, row in following]
        if not (second := self._first.second_table(trimmed, is_parted=is_parted)):
            return False
        is_excused = self._options.bad_rows == "keep" or (self._options.bad_cells and not is_parted)
        if is_excused and not second.is_sure:
            return False
        rest = chain(rows[place:], (row for block in self._blocks for row in block.numbered()))
        below = (line for line, row in rest if line > second.header[0] and any(row))
        second.leave_out(self.source, is_longer=any(islice(below, self._examples, None)))
        return True

    def _example(self, line: int, cells: list[str]) -> list[str] | None:
        header = self.header.cells
        if not any(cells):
            if len(cells) > 1 or len(header) == 1:
                self._note_row("left out as empty", line)
            return None
        if line == self._rule_line:
            self._note_row("left out as nothing but dashes", line)
            return None
        if len(cells) != len(header):
            # The two may differ by separators at the end of the line.
            if (
                any(cells[len(header) :])
                or any(header[len(cells) :])
                or (not self.header.line and len(cells) < len(header))
            ) and not self._keeps_ragged(line, cells):
                return None
            cells = (cells + [""] * len(header))[: len(header)]
        if cells == header and not self._keeps(line, "a repeated header", "repeats the header"):
            return None
        if line == self._units_line:
            fault = f"holds units or names, not an example ({shown_cells(cells)})"
            advice = f"If it is the header, set `header_row` to {line}."
            remedy = Remedy("It is the header", {"header_row": line})
            return cells if self._keeps(line, "units or names", fault, advice, remedy) else None
        return cells

    def _keeps_ragged(self, line: int, cells: list[str]) -> bool:
        """Returns whether to keep a row of the wrong width. Its advice never loses most of the file."""
        model = "the header" if self.header.line else "the others"
        fault = (
            f"should have {len(self.names)} cells like {model}, but has {len(cells)}: {shown_cells(cells)}"
        )
        kind, advice, remedies = "too long", "If a cell holds the separator, put it in quotes.", []
        if len(cells) < len(self.names):
            kind, advice = "too short", "If only its last cells are missing, set `bad_rows` to `keep`."
            remedies = [Remedy("Fill short rows up", {"bad_rows": "keep"})]
        if self._options.bad_rows is None and self._is_mostly_ragged:
            self._report.refuse(
                f"{capitalised(self.source.place(line))} {fault}. Most rows do not fit, so check the header, "
                f"`header_row` and `separator`. {advice}",
                *remedies,
            )
            return False
        return self._keeps(line, kind, fault, advice, *remedies)

    @cached_property
    def _is_mostly_ragged(self) -> bool:
        widths = [len(row) for line, row in self._head if line > self._top]
        return len(widths) - widths.count(len(self.names)) > max(len(widths) / 2, 2)

    def _without_footer(self, batch: RowBatch) -> RowBatch:
        """Returns the last examples without the totals and notes below them."""
        count = len(batch.lines)
        while count > max(1, len(batch.lines) - _LAST_ROWS):
            row = [column[count - 1].decode() for column in batch.cells]
            word, column = next(
                (cell, column)
                for cell, column in zip(row, batch.cells, strict=True)
                if cell or column is batch.cells[-1]
            )
            rest = [cell for cell in row[row.index(word) + 1 :] if not is_missing(cell)]
            if np.count_nonzero(column == word.encode()) > 1:
                break
            if (
                _SUMMARY.fullmatch(word)
                and len(row) > 1
                and (all(map(split_unit, rest)) or count > _LAST_ROWS)
            ):
                kind = "a summary"
            elif _NOTE.match(word) and len(row) > 1 and not rest:
                kind = "a note"
            else:
                break
            fault, advice = f"is {kind} (`{word[:60]}`), not an example", "If it is one, set it to `keep`."
            if self._keeps(batch.lines[count - 1], kind, fault, advice):
                break
            count -= 1
        return RowBatch(batch.lines[:count], [column[:count] for column in batch.cells])

    def _keeps(self, line: int, kind: str, fault: str, advice: str = "", *remedies: Remedy) -> bool:
        if self._options.bad_rows is None:
            self._report.refuse(
                f"{capitalised(self.source.place(line))} {fault}. Set `bad_rows` to `skip` to leave such "
                f"rows out. {advice}".strip(),
                Remedy("Leave such rows out", {"bad_rows": "skip"}),
                *remedies,
            )
            return False
        keep = self._options.bad_rows == "keep"
        self._note_row(f"kept though {kind}" if keep else f"left out as {kind}", line)
        return keep

    def _note_row(self, fate: str, line: int) -> None:
        self._counts[fate] += 1
        if self._counts[fate] <= 5:
            self._reported[fate].append(line)

    def _warn_of_rows(self) -> None:
        for fate, lines in self._reported.items():
            count, unit = self._counts[fate], self.source.unit
            rows = (
                f"{count:,} rows of `{self.source.name}` were"
                if count > 1
                else f"A row of `{self.source.name}` was"
            )
            numbers = ", ".join(map(str, lines)) + (" and more" if count > len(lines) else "")
            self._report.warn(f"{rows} {fate}: {unit}{'s' if count > 1 else ''} {numbers}.")


def _is_word(cell: str) -> bool:
    return cell[:1].isalpha() and not is_missing(cell)


def _words(cells: CellArray) -> Flags:
    """Returns which cells are words."""
    found = np.asarray(cells.astype("S1").view(np.uint8) >= ord("A"))
    if found.any():
        found[found] = distinct(cells[found]).spread(_is_word, bool)
    return found


def _in_one_row(columns: Iterable[Flags]) -> bool:
    """Returns whether some row has all the flags. It asks for no more columns than it must."""
    return all(flags.any() for flags in accumulate(columns, np.logical_and))
