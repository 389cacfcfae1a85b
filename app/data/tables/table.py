"""The examples among a file's rows. A row that is left out or mended is always reported."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from app.data.spelling import is_gap, split_unit
from app.data.tables.header import Header, column_names, find_header, is_rule, is_units_row
from app.data.tables.source import Block, Line, Source, capitalised
from app.errors import Refusal, listing
from app.limits import COLUMNS

_HEAD_ROWS = 200
_LAST_ROWS = 10
_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|average|mean|summe|gesamt|totaal|totale|итого|合计|合計):?", re.IGNORECASE
)
_NOTE = re.compile(
    r"(sources?|notes?|quelle)\b.*:|[*©#] ?\w.* |(generated|exported|downloaded) ", re.IGNORECASE
)


class Columns(NamedTuple):
    """Some examples, column by column, with their cells trimmed."""

    lines: Sequence[int]
    cells: list[list[str]]


class Table:
    def __init__(self, source: Source, known_names: Iterable[str] = ()) -> None:
        self.source = source
        self._options, self._account = source.options, source.account
        self._skipped = source.options.skipped_ranges()
        self._reported: dict[str, list[int]] = defaultdict(list)
        self._counts: dict[str, int] = defaultdict(int)
        self._blocks: Iterator[Block] = filter(
            lambda block: block.rows, map(self._unskipped, source.blocks())
        )
        self._units_line = self._rule_line = 0
        self.header = self._find_header() if source.names is None else Header(0, source.names, 1)
        if not self.header.cells:
            raise Refusal(f"`{source.name}` is empty.")
        if len(self.header.cells) > COLUMNS.most:
            raise source.too_wide()
        self.names = column_names(source, self.header, {*known_names, *(source.options.types or ())})

    def _unskipped(self, block: Block) -> Block:
        if not block.rows or not any(
            block.lines[0] < each.stop and each.start <= block.lines[-1] for each in self._skipped
        ):
            return block
        kept = []
        for line, row in zip(*block, strict=True):
            if any(line in each for each in self._skipped):
                self._report("left out by `skip_lines`", line)
            else:
                kept.append((line, row))
        return Block([line for line, _ in kept], [row for _, row in kept])

    def _find_header(self) -> Header:
        head: list[Line] = []
        taken = []
        wanted = self._options.header_row or 0
        for block in self._blocks:
            taken.append(block)
            for line, row in zip(*block, strict=True):
                if any(cells := [cell.strip() for cell in row]):
                    head.append((line, cells))
                if full := len(head) >= _HEAD_ROWS and head[-_HEAD_ROWS][0] >= min(wanted, 10_000):
                    break
            if full:
                break
        self._blocks = chain(taken, self._blocks)
        header = find_header(self.source, head)
        self._account.record(header_row=header.line)
        rows = [(line, cells) for line, cells in head if line >= header.first_row]
        if header.line and len(rows) > 1 and len(header.cells) > 1 and is_rule(rows[0][1]):
            self._rule_line, _ = rows.pop(0)
        if header.line and rows and is_units_row(rows[0][1], [cells for _, cells in rows[1:]]):
            self._units_line = rows[0][0]
        return header

    def examples(self) -> Iterator[Columns]:
        pieces = (piece for piece in map(self._columns, self._blocks) if piece.lines)
        last = next(pieces, None)
        for piece in pieces:
            assert last is not None
            if len(piece.lines) > _LAST_ROWS:
                yield last
                last = piece
            else:
                last = Columns(
                    [*last.lines, *piece.lines], [a + b for a, b in zip(last.cells, piece.cells, strict=True)]
                )
        if last is not None:
            last = self._without_footer(last) if self.source.names is None else last
        if last is None or not last.lines:
            raise Refusal(f"`{self.source.name}` has a header but no rows.")
        yield last
        self._warn_of_rows()

    def _columns(self, block: Block) -> Columns:
        """Most blocks hold nothing but examples, and are not looked at row by row."""
        if self.source.names is not None:
            return Columns(block.lines, _transposed(block.rows))
        top = max(self.header.first_row, self._units_line, self._rule_line)
        if block.lines[0] > top and {*map(len, block.rows)} == {len(self.names)}:
            cells = _transposed(block.rows)
            if not self._holds_other_rows(cells):
                return Columns(block.lines, cells)
        rows = [(line, row) for line, row in zip(*block, strict=True) if line >= self.header.first_row]
        kept = [(line, fitted) for line, row in rows if (fitted := self._example(line, row))]
        return Columns(array("q", (line for line, _ in kept)), _transposed([row for _, row in kept]))

    def _holds_other_rows(self, cells: list[list[str]]) -> bool:
        if all("" in column for column in cells) and not all(map(any, zip(*cells, strict=True))):
            return True
        return all(name in column for name, column in zip(self.header.cells, cells, strict=True))

    def _example(self, line: int, row: Sequence[str]) -> list[str] | None:
        cells, header = list(map(str.strip, row)), self.header.cells
        if not any(cells):
            if len(cells) > 1 or len(header) == 1:
                self._report("left out as empty", line)
            return None
        if line == self._rule_line:
            self._report("left out as nothing but dashes", line)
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
            fault = f"holds units or names, not an example ({_shown(cells)})"
            advice = f" If it is the header, set `header_row` to {line}."
            return cells if self._keeps(line, "units or names", fault, advice) else None
        return cells

    def _keeps_ragged(self, line: int, cells: list[str]) -> bool:
        model = "the header" if self.header.line else "the others"
        fault = f"should have {len(self.names)} cells like {model}, but has {len(cells)}: {_shown(cells)}"
        advice = " Keeping fills a short row with gaps and cuts a long one."
        return self._keeps(line, "too short" if len(cells) < len(self.names) else "too long", fault, advice)

    def _without_footer(self, piece: Columns) -> Columns:
        """Totals and notes below the examples."""
        count = len(piece.lines)
        while count > max(1, len(piece.lines) - _LAST_ROWS):
            row = [column[count - 1] for column in piece.cells]
            word, column = next(
                (cell, column)
                for cell, column in zip(row, piece.cells, strict=True)
                if cell or column is piece.cells[-1]
            )
            rest = [cell for cell in row[row.index(word) + 1 :] if not is_gap(cell)]
            if column.count(word) > 1:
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
            if self._keeps(piece.lines[count - 1], kind, f"is {kind} (`{word[:60]}`), not an example"):
                break
            count -= 1
        return Columns(piece.lines[:count], [column[:count] for column in piece.cells])

    def _keeps(self, line: int, kind: str, fault: str, advice: str = "") -> bool:
        if self._options.bad_rows is None:
            self._account.refuse(
                f"{capitalised(self.source.place(line))} {fault}. Set `bad_rows` to `skip` to leave such "
                f"rows out, or to `keep`.{advice}"
            )
            return False
        keep = self._options.bad_rows == "keep"
        self._report(f"kept though {kind}" if keep else f"left out as {kind}", line)
        return keep

    def _report(self, fate: str, line: int) -> None:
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
            self._account.warn(f"{rows} {fate}: {unit}{'s' * (count > 1)} {numbers}.")


def _transposed(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    return [list(map(str.strip, column)) for column in zip(*rows, strict=True)]


def _shown(cells: list[str]) -> str:
    return listing((cell[:30] for cell in cells if cell), 4)
