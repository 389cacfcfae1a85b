"""A DataFrame is written by the client, and read as the server reads an upload."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from app.data.readers import read_files
from app.data.readers.options import ImportOptions
from app.data.uploads import Upload
from app.errors import Refusal
from layersmith.frames import column_types, write_frame
from tests.app.data.tables.saving import cells


@pytest.fixture
def arrived(tmp_path):
    def arrived(frame=None, columns=None, options=None, **splits):
        uploads = []
        for name, each in (splits or {"frame": frame}).items():
            files = write_frame(each, tmp_path / f"{name}.parquet", columns)
            uploads += [Upload(file.name, file) for file in files]
        types = {} if splits else column_types(frame)
        return read_files(uploads, ImportOptions(**{"types": types} | (options or {})), tmp_path)

    return arrived


def test_floats_arrive_bit_for_bit_over_several_blocks(arrived):
    random = np.random.default_rng(0)
    values = random.normal(size=40_000) * 10.0 ** random.integers(-300, 30, 40_000)
    values[::7] = np.nan
    dataset = arrived(pd.DataFrame({"wide": values, "narrow": values.astype(np.float32)}))
    np.testing.assert_array_equal(dataset["wide"].values, values)
    np.testing.assert_array_equal(dataset["narrow"].values, values.astype(np.float32))


BERLIN = pd.to_datetime(["2024-01-31 10:00", None, "2024-07-01 10:00"]).tz_localize("Europe/Berlin")
CASES = {
    "nullable integers": (pd.array([1, None, 2**53], "Int64"), "number", [1, None, 2**53]),
    "integers like dates": ([20240131, 20240201, 20240202], "number", [20240131, 20240201, 20240202]),
    "integers past floats": ([2**53 + 1, 2**53, 1], "category", [str(2**53 + 1), str(2**53), "1"]),
    "integers past 64 bits": ([2**70, None, 1], "category", [str(2**70), None, "1"]),
    "booleans": (pd.array([True, None, False]), "category", ["true", None, "false"]),
    "boolean objects": ([True, np.nan, False], "category", ["true", None, "false"]),
    "digits": (["007", "7", None], "category", ["007", "7", None]),
    "commas": (["1,5", "2,5", "3"], "category", ["1,5", "2,5", "3"]),
    "marks": (["NA", "None", None], "category", ["NA", "None", None]),
    "texts": (["NA", "It is a good film.", "It is bad."], "text", ["NA", "It is a good film.", "It is bad."]),
    "strings like dates": (["2024-01-31"] * 3, "category", ["2024-01-31"] * 3),
    "category of integers": (pd.Categorical([10, None, 2]), "category", ["10", None, "2"]),
    "category of sentences": (pd.Categorical(["It is good."] * 3), "category", ["It is good."] * 3),
    "times": (
        pd.to_datetime(["2024-01-31 10:00:00.25", None, "1900-01-01 00:00:00.00"]),
        "date",
        ["2024-01-31T10:00:00.250000", None, "1900-01-01"],
    ),
    "zones": (BERLIN, "date", ["2024-01-31T10:00:00+01:00", None, "2024-07-01T10:00:00+02:00"]),
    "dates": ([datetime.date(2024, 1, 2), None, pd.NaT], "date", ["2024-01-02", None, None]),
    "periods": (
        pd.PeriodIndex(["2024Q1", None, "2024Q3"], freq="Q"),
        "date",
        ["2024-01-01", None, "2024-07-01"],
    ),
    "timedeltas": (pd.to_timedelta([1.5, None, 60], unit="s"), "number", [1.5, None, 60]),
    "decimals": ([Decimal("1.250"), None, Decimal(3)], "number", [1.25, None, 3]),
    "number objects": (pd.array([1, 2.5, pd.NA], object), "number", [1, 2.5, None]),
    "mixed objects": ([1, "a", pd.NA], "category", ["1", "a", None]),
    "sparse": (pd.arrays.SparseArray([0, 2, 0]), "number", [0, 2, 0]),
    "labels": ([["a", "b c"], [], {"b c"}], "category", ["a;b c", None, "b c"]),
}


def test_each_type_arrives_as_it_is(arrived):
    frame = pd.DataFrame({f"date of {name}": values for name, (values, *_) in CASES.items()})
    dataset = arrived(frame)
    rows = cells(dataset)
    found = {
        name: (dataset[own].type, [row[own] for row in rows]) for name, own in zip(CASES, frame, strict=True)
    }
    assert found == {name: (kind, expected) for name, (_, kind, expected) in CASES.items()}
    assert any("strings like dates` holds strings" in warning for warning in dataset.warnings)


def test_import_options_still_apply(arrived):
    frame = pd.DataFrame({"a": ["1", "2", "3"], "b": [1.5, -999, 3], "c": [1, np.inf, 2]})
    options = {"types": {"a": "number"}, "gaps": ["-999"], "bad_cells": "gap", "skip_lines": "1"}
    assert cells(arrived(frame, options=options)) == [
        {"a": 2, "b": None, "c": None},
        {"a": 3, "b": 3, "c": 2},
    ]
    with pytest.raises(Refusal, match=r"In `c`, row 2 of `frame.parquet` has `inf`"):
        arrived(frame)


def test_names_and_the_index(arrived):
    frame = pd.DataFrame(
        [[1, 2, 3, 4, 5, 6]], columns=["a", "A", 0, ("x", 1), 'it\'s "so"', "file_row_number"]
    )
    names = ["a", "A", "0", "x 1", 'it\'s "so"', "file_row_number"]
    assert cells(arrived(frame)) == [dict(zip(names, range(1, 7), strict=True))]
    assert arrived(frame.set_axis(pd.to_datetime(["2024-01-31"]))).names == ["time", *names]
    assert arrived(frame.rename_axis("shop"), ["SHOP", "A"]).names == ["shop", "A"]
    assert arrived(frame.rename_axis("a")).names == names


def test_a_wide_frame_is_read_in_groups_of_columns(arrived):
    values = np.arange(3 * 1100).reshape(3, -1)
    dataset = arrived(pd.DataFrame(values))
    np.testing.assert_array_equal(np.column_stack([each.values for each in dataset.columns]), values)


def test_a_test_frame_may_lack_the_target(arrived):
    train = pd.DataFrame({"code": ["1", "2"], "target": ["3", "4"]})
    dataset = arrived(train=train, test=train[["code"]])
    assert cells(dataset)[1:3] == [{"code": "2", "target": "4"}, {"code": "1", "target": None}]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"z": [1j]}), "`z` cannot be sent: it holds a value of type complex"),
        (pd.DataFrame({"z": [{"a": 1}]}), "`z` cannot be sent: it holds a value of type dict"),
        (pd.DataFrame({"z": [[0.5, 1.5]]}), "`z` cannot be sent: it holds lists"),
        (pd.DataFrame({"z": [["a;b"]]}), "`z` cannot be sent: its label `a;b`"),
        (pd.DataFrame({"z": pd.Series(["\ud800"], dtype=object)}), "`z` cannot be sent: .* surrogates"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "2 columns named `1`"),
        (pd.DataFrame({"z": []}), "no rows"),
    ],
)
def test_what_cannot_be_sent_is_named(arrived, frame, message):
    with pytest.raises(ValueError, match=message):
        arrived(frame)
