"""Pages of columns in previews, profiles and rows."""

import numpy as np
import pytest

WIDTH = 1030
NAMES = [f"g{index}" for index in range(WIDTH)]
VALUES = np.random.default_rng(0).normal(size=(40, WIDTH)).round(2)
VALUES[:, 1020], VALUES[:, 1025] = 7, VALUES[:, 0] * 2
LINES = [",".join(NAMES), *(",".join(map(str, row)) for row in VALUES.tolist())]


@pytest.fixture(scope="module")
def route(api):
    return f"/datasets/{api.dataset(('wide.csv', chr(10).join(LINES).encode()))['id']}"


def preview(api, lines=LINES, **form):
    files = {"file": ("wide.csv", "\n".join(lines).encode())}
    return api.http.post("/datasets/preview", files=files, data=form).json()


def names(reply):
    return [column["name"] for column in reply["columns"]]


def test_a_profile_comes_in_pages_that_all_have_every_finding(api, route):
    first, last = (api.get(f"{route}/profile", target="g0", column_offset=offset) for offset in (0, 1000))
    assert (names(first), names(last)) == (NAMES[:1000], NAMES[1000:])
    assert first["total_columns"] == last["total_columns"] == WIDTH
    assert [each["mean"] for each in first["columns"] + last["columns"]] == pytest.approx(VALUES.mean(axis=0))
    assert list(last["sample_rows"][0]) == NAMES[1000:]
    assert first["findings"] == last["findings"]
    assert [(x["code"], *x["columns"]) for x in first["findings"]] == [
        ("constant", "g1020"),
        ("leak", "g1025"),
    ]


def test_columns_are_found_by_name(api, route):
    found = api.get(f"{route}/profile", column_search="G102", column_limit=3)
    assert (names(found), found["total_columns"]) == (["g102", "g1020", "g1021"], 11)
    none = api.get(f"{route}/profile", column_search="h")
    assert (none["columns"], none["total_columns"], none["rows"]) == ([], 0, 40)


def test_rows_have_every_column_unless_a_page_is_asked_for(api, route):
    assert list(api.get(f"{route}/rows", limit=1)["items"][0]) == NAMES
    page = api.get(f"{route}/rows", limit=1, column_offset=5, column_limit=1, also="g1020")
    assert page["items"] == [{"g5": VALUES[0, 5], "g1020": 7}]
    assert (page["columns"], page["total_columns"]) == (["g5", "g1020"], WIDTH)


def test_a_preview_says_which_columns_it_rests_on(api):
    first = preview(api)
    assert (names(first), first["total_columns"]) == (NAMES[:1000], WIDTH)
    assert first["warnings"] == [
        "The preview rests on 1,000 of the 1,030 columns; the import reads them all."
    ]
    assert preview(api, column_search="g1029")["rows"][0] == {"g1029": VALUES[0, -1]}


def test_a_whole_preview_finds_a_fault_on_another_page(api):
    faulty = [*LINES[:-1], LINES[-1].rpartition(",")[0] + ",1e99"]
    assert "`g1029`" in preview(api, faulty, whole=True, column_limit=5)["error"]


def test_a_doubt_that_another_page_settles_is_no_error(api):
    rows = [f"{row % 12 + 1:02}/03/2020,{'1,' * (WIDTH - 2)}{row % 15 + 13}/03/2020" for row in range(40)]
    found = preview(api, [LINES[0], *rows])
    assert (found["error"], found["rows"][1]["g0"], len(found["columns"])) == (None, "2020-03-02", 1000)
