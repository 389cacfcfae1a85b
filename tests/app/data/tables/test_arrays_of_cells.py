"""Work on whole arrays of cells gives what work on single cells does, wherever in a file they are."""

import csv
import io
import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from app.common.threads import map_ahead
from app.data.cell_arrays import cell_array, distinct, texts_of
from app.data.date_arrays import WrittenDates
from app.data.dates import ORDERS, offsets_of, to_seconds
from app.data.shapes import read_numbers, shapes_of
from app.data.tables import cell_buffer, delimited, text
from app.data.tables.cutting import cut
from app.data.tables.dialect import Dialect
from app.errors import Refusal
from tests.app.data.tables.saving import column

ROWS = 600
LATE = 500


def test_a_text_is_cut_as_csv_cuts_it_or_not_at_all():
    chance, cut_count = random.Random(0), 0
    pieces = ["a", "é", "7", " ", "\u2003", "\t", ",", '"', "\n", "\r\n", "\r", "x" * 70]
    for _ in range(1500):
        width, file = chance.randint(1, 3), io.StringIO()
        rows = [["".join(chance.choices(pieces, k=chance.randrange(4))) for _ in range(width)] for _ in "abc"]
        csv.writer(file, quoting=chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])).writerows(rows)
        written, is_damaged = file.getvalue(), chance.random() < 0.5
        if is_damaged:
            place = chance.randrange(len(written))
            written = written[:place] + chance.choice(["", *pieces]) + written[place + chance.randrange(2) :]
        if (grid := cut(written, Dialect(",", "double"))) is None:
            assert is_damaged
            continue
        cut_count += is_damaged
        reader = csv.reader(io.StringIO(written, newline=None), skipinitialspace=True, strict=True)
        expected = [(tuple(map(str.strip, row or [""])), reader.line_num) for row in reader]
        found = zip(*map(texts_of, grid.columns), strict=True)
        assert list(zip(found, grid.heights.cumsum().tolist(), strict=True)) == expected
    assert cut_count > 100


@pytest.mark.parametrize("prefix", ["", "a longer name ", "x" * 70])
def test_different_cells_come_in_the_order_that_they_first_do(prefix):
    texts = [f"{prefix}{number}" for number in random.Random(0).choices(range(3000), k=5000)]
    found, codes = distinct(cell_array(texts))
    assert found == list(dict.fromkeys(texts))
    assert [found[code] for code in codes] == texts


@pytest.mark.parametrize("form", ["{!r}", "{:.2f}", "{:,.3f}", "{:.18e}", "{:.17g}", "{:.0f}", "{:.3E}"])
def test_numbers_are_pythons_to_the_last_bit(form):
    chance = random.Random(0)
    texts = [form.format(chance.gauss(0, 1) * 10 ** chance.randint(-3, 9)) for _ in range(5000)]
    # The first lies halfway between two floats. The others seem to, when rounded to 64 bits.
    texts += ["9007199254740993", *(f"0.{_near_halfway(n)}" for n in range(300))]
    cells = cell_array(texts)
    values = read_numbers(cells, shapes_of(cells), ".", bool)
    is_read = ~np.isnan(values)
    expected = np.array([float(each.replace(",", "")) for each in texts])
    assert values[is_read].tobytes() == expected[is_read].tobytes()
    assert is_read.mean() > 0.9 or np.finfo(np.longdouble).nmant not in (63, 112)


def _near_halfway(step):
    """The first 19 decimals of a number between two floats above a half."""
    return str((2**53 + 2 * step + 1) * 10**19 // 2**54)


def test_a_zero_after_a_currency_starts_no_thousands(read):
    with pytest.raises(Refusal, match="line 4 of `table` has `CHF 0,125`"):
        read("a;b\nCHF 1.5;x\nCHF 1,250.5;x\nCHF 0,125;x\n", decimal=".", types={"a": "number"})


@pytest.mark.parametrize("order", ORDERS)
def test_dates_are_those_of_single_cells(order):
    chance = random.Random(0)
    days = ["%Y-%m-%d", "%d/%m/%y", "%m/%d/%Y", "%a, %d %B %Y", "%Y年%m月%d日", "31.02.%Y"]
    clocks = ["", "T%H:%M:%S.%fZ", " %I:%M %p", " at %H:%M:%S CET", " %H:%M-03:30", " 24:%M", " %H:61"]
    moments = (datetime(1980, 1, 1, tzinfo=UTC) + timedelta(chance.uniform(0, 2e4)) for _ in range(1500))
    texts = [format(moment, chance.choice(days) + chance.choice(clocks)) for moment in moments]
    cells = cell_array(texts)
    dates = WrittenDates(cells, shapes_of(cells))
    seconds = dates.seconds(order, 1969, np.inf).tolist()
    for written, found in zip(texts, seconds, strict=True):
        expected = to_seconds(written, order)
        assert not np.isfinite(found) if expected is None else found == expected
    np.testing.assert_array_equal(dates.offsets(), offsets_of(texts))


def test_results_come_in_order_and_before_a_later_error():
    def numbers():
        yield from range(20)
        raise Refusal("No more.")

    found = []
    with pytest.raises(Refusal):
        found.extend(map_ahead(str, numbers()))
    assert found == list(map(str, range(20)))


@pytest.fixture
def read_long(read, monkeypatch):
    """Read a table of many blocks and chunks, with other text in place of a late row."""
    monkeypatch.setattr(text, "_BATCH_CHARACTERS", 50)
    monkeypatch.setattr(delimited, "_FIRST_CHARACTERS", 100)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(cell_buffer, "_CHUNK_BYTES", 100)

    def read_long(late, end="", **options):
        lines = [f"{row},2024-01-{row % 28 + 1:02},{'xy'[row % 2]}" for row in range(ROWS)]
        lines[LATE] = late
        return read("\n".join(["a,day,c", *lines, end]), **options)

    return read_long


@pytest.mark.parametrize(
    ("late", "name", "value", "lines"),
    [
        ("1.6,2024-01-01,x", "a", 1.6, 1),
        ('"1,600.5",2024-01-01,x', "a", 1600.5, 1),
        ("NA,2024-01-01,x", "a", None, 1),
        ("007,2024-01-01,x", "a", "007", 1),
        ("12345678901234567891,2024-01-01,x", "a", "12345678901234567891", 1),
        ("1,5 March 2024 2:30 pm,x", "day", "2024-03-05T14:30:00", 1),
        ('1,2024-01-01,"two\r\n""lines"""', "c", 'two\n"lines"', 2),
        ('1,2024-01-01,5" disk', "c", '5" disk', 1),
        ('1,2024-01-01,"x' + "\n" * 1000 + 'y"', "c", "x" + "\n" * 1000 + "y", 1001),
        ("1,2024-01-01, e\u0301\u00a0", "c", "é", 1),
        ("1,2024-01-01,z\n\n,,", "c", "z", 3),
    ],
    ids=range(11),
)
def test_a_late_cell_is_read_as_an_early_one(read_long, late, name, value, lines):
    dataset = read_long(late)
    assert (len(dataset), column(dataset, name)[LATE]) == (ROWS, value)
    assert dataset.place_of(ROWS - 1) == f"line {ROWS + lines} of `table`"


@pytest.mark.parametrize(
    ("late", "end", "cause"),
    [
        ("1,2024-01-01", "", "Line 502 of `table` should have 3 cells"),
        ("1,2024-01-01,x,y\n1,2024-01-01", "", "Line 502 of `table` should have 3 cells"),
        ("a,day,c", "", "Line 502 of `table` repeats the header"),
        ("oops,2024-01-01,x", "", "line 502 of `table` has `oops`, which is not a number"),
        ("1e39,2024-01-01,x", "", "line 502 of `table` has `1e39`, which is too large"),
        ("1,2024-02-30,x", "", "line 502 of `table` has `2024-02-30`, which is not a date"),
        ('1,2024-01-01,"x', "", "Line 502 of `table` has a quoted cell that does not close"),
        ("1,2024-01-01,x", "Total,,5", "Line 602 of `table` is a summary"),
    ],
)
def test_a_late_fault_is_refused_with_its_line(read_long, late, end, cause):
    with pytest.raises(Refusal, match=cause):
        read_long(late, end)
