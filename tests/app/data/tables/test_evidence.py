"""What holds for the whole file settles its reading, and files that only look alike are left alone."""

import pytest

from app.data.date_column import date_column
from app.data.importing import preview
from app.data.tables import TableOptions, append_columns, preview_table, read_tables
from app.data.tables.text import encoding_that_spells
from app.errors import Refusal
from tests.app.data.tables.saving import as_csv, as_xlsx, cells, column, one_column

SALES = [["region", "item", "units", "price"]]
SALES += [[("north", "south")[n // 6], f"item {n % 3}", 10 + 7 * n, 1.5 + n] for n in range(12)]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Улица", "Садовая улица", "Лесной проезд"]),
        ("koi8-r", ["Улица", "Садовая улица", "Лесной проезд"]),
        ("gbk", ["城市", "东部仓库", "西部仓库"]),
        ("big5", ["城市", "東部倉庫", "西部倉庫"]),
        ("shift_jis", ["都市", "東京の倉庫", "大阪の倉庫"]),
        ("euc_jp", ["都市", "東京の倉庫", "大阪の倉庫"]),
        ("cp949", ["도시", "서울 창고", "부산 창고"]),
        ("cp1250", ["město", "České Budějovice", "Plzeň", "Přerov"]),
        ("cp1250", ["miejscowość", "Łódź", "Białystok", "Częstochowa"]),
        ("cp1252", ["città", "Forlì", "non è qui"]),
        ("cp1252", ["Größe", "Nièvre", "Ærø"]),
        ("cp1252", ["°C", "a £5 note", "it\u2019s ½"]),
        ("cp1252", ["a", "É"]),
        ("cp1252", ["a", "½"]),
        ("cp1252", ["a", "Lo stream è già chiuso"]),
    ],
)
def test_letters_come_out_as_they_were_written(read, encoding, words):
    name, *values = words
    rows = [[name, *"bcdefgh"], *([value, *range(n, n + 7)] for n in range(99) for value in values)]
    dataset = read(as_csv(rows).encode(encoding))
    assert column(dataset, name) == values * 99
    assert "`encoding`" in dataset.warnings[0]


def test_wide_text_with_hardly_any_zero_bytes_and_plain_text_with_one(read):
    assert column(read(one_column("东部仓库" * 200).encode("utf-16"))) == ["东部仓库" * 200]
    assert column(read(b"a,b\nx\0,1\n")) == ["x"]


def test_the_words_that_a_model_knows_show_the_encoding_of_a_short_file(upload):
    path = upload("town,n\nPlzeň,1\n".encode("cp1250")).path
    assert encoding_that_spells(path, ["town", "Plzeň"]) == "cp1250"
    assert encoding_that_spells(path, ["town", "Plzeò"]) == "cp1252"
    assert encoding_that_spells(path, ["town", "Brno"]) is None


@pytest.mark.parametrize("separator", "\t,; ")
def test_a_header_that_is_short_on_every_row_leaves_the_row_names_unnamed(read, separator):
    rows = [["len", "kind", "wid"], *([f"g{n}", n / 2, "ab"[n % 2], n] for n in range(9))]
    assert cells(read(as_csv(rows, separator)))[1] == {"column 1": "g1", "len": 0.5, "kind": "b", "wid": 1}


@pytest.mark.parametrize("end", ["\n", "\t\n"])
def test_columns_that_are_added_beside_row_names_stay_under_their_names(read, upload, tmp_path, end):
    file = upload(end.join(["len\twid", "g0\t0.5\t1", "g1\t1.5\t2", ""]))
    append_columns(file, TableOptions(), {"guess": [7, 8]}, tmp_path / "out")
    assert cells(read((tmp_path / "out").read_bytes()))[0] == {
        "column 1": "g0",
        "len": 0.5,
        "wid": 1,
        "guess": 7,
    }


@pytest.mark.parametrize(
    "content",
    [
        "item,price\npen,1,50\nink,12,05\n",
        "item,n,price\npen,3,$1,500\nink,4,$12,250\n",
        "id,size\n7,0.5,a\n9,1.5,b\n",
        "who,said\nann,well, yes\nbob,no, never\n",
        "a,b,c,d\n" + "1,2,3,4,5,6\n" * 5,
    ],
)
def test_other_rows_longer_than_the_header_are_refused_with_no_advice_to_lose_cells(read, content):
    with pytest.raises(Refusal) as refusal:
        read(content)
    assert "bad_rows" not in str(refusal.value)


@pytest.mark.parametrize("texts", [['"open', "x"], ["x", '"a" b'], ['"from here', "x", 'to here"', '"all"']])
@pytest.mark.parametrize("before", [0, 6000])
def test_quotes_that_never_close_between_tabs_are_text(read, texts, before):
    texts = ["plain" * 20] * before + texts
    dataset = read("b\ta\n" + "".join(f"1\t{text}\n" for text in texts))
    assert dataset["a"].texts(range(len(dataset))) == texts


def test_quotes_that_close_between_tabs_still_quote(read):
    texts = ["two\nlines", "a\ttab", 'say "no"', "plain"]
    assert column(read(as_csv([["b", "a"], *([1, text] for text in texts)], "\t"))) == texts
    with pytest.raises(Refusal, match="`backslash`"):
        read('"a"\t"b"\n"say \\"no\\""\t1\n')


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["$164,781", "$98,001"], [164_781, 98_001]),
        (["($1,234)", "$5"], [-1234, 5]),
        (["1.234", "950", "12.500"], [1234, 950, 12_500]),
        (["1,234", "950", "12,500"], [1234, 950, 12_500]),
        (["$3.459", "$3.120"], [3.459, 3.12]),
        (["1.250", "2", "3.125"], [1.25, 2, 3.125]),
        (["11.250", "12", "13.125"], [11.25, 12, 13.125]),
        (["1.250", "-999", "3.125"], [1.25, -999, 3.125]),
        (["1.234", "950", "12.517"], [1.234, 950, 12.517]),
        (["1.230", "950", "0.500"], [1.23, 950, 0.5]),
        (["808.625", "412", "3.250", "97"], [808.625, 412, 3.25, 97]),
        (["213.370", "300", "24.118", "300"], [213.37, 300, 24.118, 300]),
        (["7.205", "100", "1.930", "12.004"], [7.205, 100, 1.93, 12.004]),
        (["1.230", "950", "4000"], [1.23, 950, 4000]),
    ],
)
def test_a_column_s_amounts_show_its_thousands(read, texts, expected):
    assert column(read(one_column(*texts))) == expected


def test_thousands_that_one_column_shows_hold_for_the_file_and_for_later_cells(read):
    dataset = read("b;a\n4.321;1.234\n5.678;950\n6.789;12.500\n")
    assert column(dataset, "b") == [4321, 5678, 6789]
    assert (dataset["b"].spelling.decimal, dataset["b"].spelling.is_decimal_assumed) == (",", False)
    with pytest.raises(Refusal, match="`decimal`"):
        read(one_column("1,459 €", "1,512 €"))


ABOUT = [["Column", "Meaning"], ["units", "Pieces sold"], ["price", "In euros"]]


@pytest.mark.parametrize(
    ("sheets", "chosen"),
    [
        ({"Read me": [["Version", 2], ["Rows", 12]], "Data": SALES}, "Data"),
        ({"Sheet1": [["Title", "Sales"], ["Rows", 12], ["Year", 2024]], "Sheet2": SALES}, "Sheet2"),
        ({"Sheet1": ABOUT, "Sheet2": SALES}, "Sheet2"),
        ({"README": ABOUT * 9, "Notes": ABOUT, "Data": SALES}, "Data"),
        ({"Data": SALES[:4], "Lookup": SALES * 5}, "Data"),
        ({"Notes": SALES, "Lookup": SALES[:4]}, "Notes"),
        (
            {"Texts": [["text", "label"], *([f"t{n}", "ab"[n % 2]] for n in range(4))], "B": SALES * 2},
            "Texts",
        ),
    ],
)
def test_the_sheet_with_the_data_is_found_behind_notes(read, sheets, chosen):
    assert read(as_xlsx(**sheets)).reading["sheet"] == chosen


SECOND_TABLES = [
    [["region", "total"], ["north", 165], ["south", 417]],
    [["Targets"], [], ["shop", "owner", "goal", "bonus"], ["a", "ann", 5, 1.5], ["b", "bob", 6, 2.5]],
    [list("uvwxyz"), *([n] * 6 for n in range(11))],
]


@pytest.mark.parametrize("second", SECOND_TABLES)
@pytest.mark.parametrize("save", [as_csv, as_xlsx])
def test_a_second_table_is_left_out_and_can_be_asked_for(read, save, second):
    content = save([*SALES, [], *second])
    dataset = read(content)
    assert cells(dataset) == cells(read(save(SALES)))
    start = next(index for index, row in enumerate(second) if len(row) > 1)
    assert f"`header_row` to {15 + start}" in "".join(dataset.warnings)
    assert read(content, header_row=15 + start).names == second[start]


def test_a_second_table_far_down_or_in_doubt(read):
    long = [SALES[0], *SALES[1:] * 1500]
    assert len(read(as_csv([*long, [], *SECOND_TABLES[0]]))) == 18_000
    for rows in (
        [*long, *SECOND_TABLES[1][2:]],
        [*SALES[:4], [], SECOND_TABLES[1][2], *SALES[1:]],
        [["text", "label"], *[["hi", "a"], ["ho", "b"]] * 3, [], ["code", "meaning"], ["x", "y"]],
    ):
        with pytest.raises(Refusal, match="second table"):
            read(as_csv(rows))


def test_blank_lines_within_one_table_and_settings_above_it_end_nothing(read):
    assert len(read(as_csv([*SALES[:7], [], *SALES[7:], [], ["west", "new", "", ""], *SALES[1:3]]))) == 15
    words = [["text", "label"], *[["hi", "a"]] * 50, [], ["ho", "b"], ["ha", "b"]]
    assert len(read(as_csv(words))) == 52
    assert read(as_csv([["Setting", "Value"], ["rate", 5], ["gain", 2], [], *SALES])).names == SALES[0]


@pytest.mark.parametrize(
    "total",
    [
        lambda name, units: ["Subtotal", "", units, ""],
        lambda name, units: [name, "Subtotal", units, 4.0],
        lambda name, units: [f"{name} Total", "all", units, 4.0],
        lambda name, units: ["Sub-total", "", 1, 1],
    ],
)
@pytest.mark.parametrize("save", [as_csv, as_xlsx])
def test_subtotals_are_no_examples(read, save, total):
    rows = [*SALES[:7], total("north", 165), *SALES[7:], total("south", 417), ["Grand total", "", 582, 84]]
    dataset = read(save(rows))
    assert cells(dataset) == cells(read(save(SALES)))
    assert "as a total of other rows" in dataset.warnings[0]
    assert len(read(save(rows), bad_rows="keep")) == 15


def test_a_subtotal_among_names_is_no_example_though_it_sums_nothing(read):
    rows = [[f"shop {n}", n] for n in range(20)]
    assert len(read(as_csv([["name", "sales"], *rows[:9], ["Subtotal", 999], *rows[9:]]))) == 20


def test_total_and_subtotal_may_be_classes_or_names(read):
    rows = [[("Total", "Subtotal", "Partial")[n * n % 7 % 3], 40 + n % 13, n % 2] for n in range(60)]
    assert len(read(as_csv([["surgery", "age", "died"], *rows]))) == 60
    assert len(read(as_csv([*SALES[:7], ["Total Recall", "", 5, 1.5], *SALES[7:]]))) == 13


def test_products_called_total_stay_though_they_lack_a_cell_and_rounded_totals_go(read):
    pastes = [["Minty Total", "", 5, 1.5], *SALES[7:9], ["Fresh Total", "", 9, 2.5]]
    assert len(read(as_csv([*SALES[:7], *pastes, *SALES[9:]]))) == 14
    rows = [*SALES[:7], ["north total", "", 166, ""], *SALES[7:], ["south total", "", 416, ""]]
    assert len(read(as_csv(rows))) == 12


def test_a_group_of_new_words_can_be_kept_with_one_remedy(upload, tmp_path):
    file = upload("word,language\n" + "cat,en\ndog,en\n" * 3 + "\nchat,fr\nHund,de\nKuh,de\n")
    remedy = preview_table(file, TableOptions(), tmp_path)["remedies"][-1]
    assert len(read_tables({None: file}, TableOptions(**remedy["options"]), tmp_path)) == 9


def test_digits_for_a_day_and_an_hour_are_not_unix_time(read):
    dataset = read(one_column("2024013114", "2024013124", name="date"))
    assert column(dataset, "date") == ["2024-01-31T14:00:00", "2024-02-01"]
    trained = dataset["date"]
    later, _ = date_column("date", ["2024013114"], trained.date_order, trained.spelling)
    assert later.values[0] == trained.values[0]
    assert column(read(one_column("202401311430", name="date")), "date") == ["2024-01-31T14:30:00"]
    unix = [2024013114, 2024099514, 2024185914]
    assert read(one_column(*unix, name="date"))["date"].values.tolist() == unix


@pytest.mark.parametrize(
    ("content", "readings"),
    [
        ("a;b\n1,234;x\n", [1234, 1.234]),
        ("a,b\n01/02/2024,x\n", ["2024-02-01", "2024-01-02"]),
        ("a,b\n1,2,x\n1,5,y\n", [5, 1]),
        ("a,b\n1,2\n3,4\n5\n", [3, 5]),
        ('a,b\nx,1\n"open,2\n', ['"open']),
        (one_column(*range(100, 130), "oops"), [None, "oops"]),
    ],
)
def test_each_remedy_shows_its_reading_and_settles_the_refusal(upload, tmp_path, content, readings):
    file = upload(content)
    remedies = preview_table(file, TableOptions(), tmp_path)["remedies"]
    assert len(remedies) == len(readings)
    for remedy, reading in zip(remedies, readings, strict=True):
        dataset = read_tables({None: file}, TableOptions(**remedy["options"]), tmp_path)
        assert remedy["rows"][-1]["a"] == column(dataset)[-1] == reading


def test_a_preview_of_the_whole_finds_the_remedy_for_a_later_file(upload, tmp_path):
    files = [upload("a,b\n1,2\n", "train.csv"), upload("a,b\n" + "1,2\n" * 9 + "1,2,3\n", "test.csv")]
    assert preview(files, TableOptions(), tmp_path, False)["error"] is None
    found = preview(files, TableOptions(), tmp_path, True)
    assert "Line 11 of `test.csv`" in found["error"]
    assert [remedy["options"] for remedy in found["remedies"]] == [{"bad_rows": "skip"}]
