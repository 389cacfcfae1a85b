"""Gives a column's cells as they were sent, a block of rows at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.cell_arrays import CellArray, are_numbers, distinct, gather, is_padded, texts_of
from app.data.dataset import Column
from app.data.shapes import shapes_of, with_hidden_zero
from app.data.spelling import EXACT, DecimalMark, marks_of, split_unit

Block = list[Any] | CellArray
"""A value in a list is a string, a number, None or other JSON."""

Arrays = Callable[[], Iterable[CellArray]]

MIN_DECIMAL_MARK_EVIDENCE = 5
"""Fewer cells with another decimal mark than training's may be slips, and say nothing of the rest."""

_ROWS_AT_ONCE = 1 << 16
_MIN_ARRAY_ROWS = 100  # Fewer are quicker one by one.


class RawColumn(NamedTuple):
    """Holds a column as it was sent."""

    blocks: Callable[[], Iterable[Block]]
    place: Callable[[int], str]
    """Names the place of a row, for a message."""
    advice: str = ""
    """Says what to do about a cell that cannot be read."""

    def proofs(self) -> Counter[DecimalMark]:
        """Counts the different cells that can be read with one decimal mark alone, until there are enough."""
        found: dict[str, DecimalMark] = {}
        for block in self.blocks():
            for text in _possible_proofs(block):
                if not text.endswith(EXACT) and (mark := _only_mark(text)):
                    found[text] = mark
                if len(found) >= 2 * MIN_DECIMAL_MARK_EVIDENCE:
                    return Counter(found.values())
        return Counter(found.values())


def _only_mark(text: str) -> DecimalMark | None:
    quantity = split_unit(text.strip()) if "." in text or "," in text else None
    return marks[0] if quantity and len(marks := marks_of(quantity.number)) == 1 else None


def _possible_proofs(block: Block) -> Iterable[str]:
    if isinstance(block, list):
        return dict.fromkeys(each for each in block if isinstance(each, str))
    if are_numbers(block):
        return ()
    if is_padded(block) and b"." not in (data := block.tobytes()) and b"," not in data:
        return ()
    block = block[~np.strings.endswith(block, EXACT.encode())] if is_padded(block) else block
    return distinct(block[shapes_of(block).spread(_may_prove, bool)]).texts


def _may_prove(shape: str) -> bool:
    return bool(_only_mark(shape) or _only_mark(with_hidden_zero(shape)))


def values_of(block: Block, rows: NDArray[Any] | None = None) -> tuple[Sequence[Any], NDArray[Any]]:
    """Returns the values of a block's rows in order, each text only once, and each row's place among them."""
    if not isinstance(block, list):
        cells = block if rows is None else block[rows]
        if not are_numbers(cells):
            return distinct(cells)
        numbers, codes_of_rows = np.unique(cells, return_inverse=True)
        return numbers.tolist(), codes_of_rows
    values, codes, places = list[Any](), [], dict[str, int]()
    for value in block if rows is None else map(block.__getitem__, rows.tolist()):
        codes.append(places.setdefault(value, len(values)) if isinstance(value, str) else len(values))
        if codes[-1] == len(values):
            values.append(value)
    return values, np.array(codes, np.intp)


def arrays_of(name: str, arrays: Arrays, place: Callable[[int], str]) -> RawColumn:
    def blocks() -> Iterator[Block]:
        return (x if len(x) >= _MIN_ARRAY_ROWS or are_numbers(x) else texts_of(x) for x in arrays())

    return RawColumn(blocks, partial(_place, name, place))


def _place(name: str, place: Callable[[int], str], row: int) -> str:
    return f"`{name}` in {place(row)}"


def cells_of(column: Column, place: Callable[[int], str]) -> RawColumn:
    def blocks() -> Iterator[Block]:
        for start in range(0, len(column.values), _ROWS_AT_ONCE):
            values = np.asarray(column.values[start : start + _ROWS_AT_ONCE])
            if column.type == "number":
                yield values.tolist()
            elif column.blob is None:
                yield column.texts(range(start, start + len(values)))
            else:
                first = values.min()
                yield _texts(np.asarray(column.blob[first : values.max()]), values - first)

    return RawColumn(blocks, partial(_place, column.name, place))


def _texts(data: NDArray[np.uint8], spans: NDArray[Any]) -> Block:
    if len(spans) >= _MIN_ARRAY_ROWS and data.all():  # An array's cells have no NUL.
        return gather(data, spans[:, :1], spans[:, 1:])[0]
    text = data.tobytes()
    return [text[start:stop].decode() for start, stop in spans.tolist()]
