import numpy as np
import pytest

from app.data.dataset import Column, Dataset
from app.data.findings import findings
from app.data.readers.conversion import text_column
from app.data.samples import SampleSource, find_sample
from tests.support.data import npz, shared_file
from tests.support.images import image_files, noise, zipped

ROWS = 400
A, B, C, NOISE = np.random.default_rng(0).normal(size=(4, ROWS))
HALVES = np.where(A > 0, "yes", "no").tolist()


def made(splits=None, **columns):
    """Arrays are numbers; lists are categories, or text if most of their cells differ."""

    def column(name, cells):
        if isinstance(cells, np.ndarray):
            return Column(name, "number", cells.astype(np.float64))
        return text_column(name, "text" if len(set(cells)) > len(cells) / 2 else "category", cells)

    return Dataset([column(*each) for each in columns.items()], splits or {})


def flagged(dataset, *targets):
    return [(finding.code, *finding.columns) for finding in findings(dataset, targets)]


def test_bike_sharing_has_an_id_and_a_leak_of_two_columns(read):
    counter, leak = findings(read(shared_file("bike-sharing-hour.csv")), ["cnt"])
    assert (counter.code, counter.columns) == ("id", ("instant",))
    assert (leak.code, leak.columns) == ("leak", ("casual", "registered"))
    assert "`cnt` follows from `casual` + `registered`" in leak.message


def test_raw_penguins_have_two_ids_and_two_constants(read):
    assert flagged(read(shared_file("penguins_raw.csv")), "Species") == [
        ("id", "Sample Number"),
        ("constant", "Region"),
        ("constant", "Stage"),
        ("id", "Individual ID"),
    ]


@pytest.mark.parametrize("name", ["penguins.csv", "seattle-weather.csv"])
def test_honest_tables_are_not_flagged_whatever_the_target(read, name):
    dataset = read(shared_file(name))
    assert [flagged(dataset, target) for target in dataset.names] == [[]] * len(dataset.names)


@pytest.mark.parametrize("name", ["wine", "digits", "diabetes"])
def test_honest_samples_are_not_flagged(name, tmp_path):
    sample = find_sample(name)
    assert flagged(SampleSource(sample, tmp_path).read(tmp_path, tmp_path, print), sample.target) == []


def test_sentences_are_no_id_and_their_repeats_are_counted(read):
    dataset = read(shared_file("banking77-train.csv"), shared_file("banking77-test.csv"))
    train = set(dataset["text"].texts(dataset.rows("train")))
    repeats = sum(text in train for text in dataset["text"].texts(dataset.rows("test")))
    (finding,) = findings(dataset, ["category"])
    assert finding.code == "repeated_rows"
    assert finding.message.startswith(f"{repeats} of the 3,080 test rows")


@pytest.mark.parametrize(
    ("name", "cells", "code"),
    [
        ("n", np.random.default_rng(0).permutation(ROWS), "id"),
        ("customerID", np.random.default_rng(0).integers(10**6, size=ROWS), "id"),
        ("ticket", [f"T-{n * 7919}" for n in range(ROWS)], "id"),
        ("price", np.sort(np.random.default_rng(0).choice(10**6, ROWS, replace=False)), None),
        ("hour", np.arange(ROWS) % 24, None),
        ("store_id", np.arange(ROWS) % 10, None),
        ("review", [f"{n} stars out of many" for n in range(ROWS)], None),
        ("comment", [f"等了{n}天才收到货" for n in range(ROWS)], None),
        ("unit", ["kg"] * ROWS, "constant"),
        ("blank", np.full(ROWS, np.nan), "constant"),
        ("ticked", ["x", ""] * (ROWS // 2), None),
        ("coded", ["N" if half == "no" else "Y" for half in HALVES], "leak"),
        ("score", np.exp(A), "leak"),
        ("cancelled_on", np.where(A > 0, B, np.nan), "leak"),
        ("strong", A + 0.1 * NOISE, None),
    ],
)
def test_a_column_beside_a_class_target(name, cells, code):
    assert flagged(made(y=HALVES, other=C, **{name: cells}), "y") == ([(code, name)] if code else [])


@pytest.mark.parametrize(
    ("target", "names"),
    [
        (np.round(100 * A * 1.8 + 32), ["a"]),
        (np.exp(B), ["b"]),
        (np.round(A - B, 2), ["a", "b"]),
        (0.3 * A + 2 * B - 5 * np.exp(C) + 7, ["a", "b", "c"]),
        (np.exp(C) * np.exp(NOISE), ["c", "d"]),
        (0.3 * A + 2 * B + 0.02 * np.random.default_rng(1).normal(size=ROWS), []),
        (A + 0.1 * np.random.default_rng(1).normal(size=ROWS), []),
    ],
    ids=["units", "monotone", "difference", "weighted", "product", "tight law", "strong"],
)
def test_columns_that_a_number_target_is_worked_out_from(target, names):
    with_missing = np.where(np.arange(ROWS) % 9 == 0, np.nan, B)
    dataset = made(y=target, a=A, b=with_missing, c=np.exp(C), d=np.exp(NOISE))
    assert flagged(dataset, "y") == ([("leak", *names)] if names else [])


def test_more_columns_than_rows_do_not_make_a_leak():
    random = np.random.default_rng(0)
    assert flagged(made(**{f"x{n}": random.normal(size=40) for n in range(200)}), "x0") == []


def test_a_target_is_never_among_the_columns_to_leave_out():
    assert flagged(made(y=A, z=2 * A, flat=np.ones(ROWS), x=B), "y", "z", "flat") == [("constant",)]


def test_rare_classes_are_counted_in_the_training_split():
    kinds = ["cat", "dog"] * 148 + ["owl"] * 4 + ["emu"] * 100
    (finding,) = findings(made({"train": 300, "test": 100}, kind=kinds, x=A), ["kind"])
    assert (finding.code, finding.columns) == ("rare_class", ("kind",))
    assert "`emu` (0), `owl` (4), of 300" in finding.message
    assert flagged(made(fraud=np.arange(ROWS) < 5, x=A), "fraud") == [("rare_class", "fraud")]


def test_repeats_are_found_though_their_ids_and_targets_differ():
    x = np.concatenate([A[:397], A[:3]])
    (_, finding) = findings(made({"train": 300, "test": 100}, row=np.arange(ROWS), x=x, y=B), ["y"])
    assert finding.message.startswith("3 of the 100 test rows are also in the train split (see row 397")
    assert flagged(made({"train": 300, "test": 100}, x=np.arange(ROWS) % 3, y=B), "y") == []


def test_repeated_images_are_found_as_files_and_as_arrays(read):
    members = image_files(["train/1.png", "train/2.png", "test/3.png"])
    (finding,) = findings(read(zipped(members | {"test/4.png": members["train/2.png"]})), [])
    assert finding.message.startswith("1 of the 2 test rows is also in the train split (see `test/4.png`)")
    arrays = read(npz(x_train=np.stack([noise(0), noise(1)]), x_val=np.stack([noise(2), noise(0)])))
    assert findings(arrays, [])[0].message.startswith("1 of the 2 validation rows")


def test_a_large_table_is_judged_by_samples_but_constants_by_every_row():
    rows = 1_200_000
    a, b = np.random.default_rng(0).normal(size=(2, rows))
    a[-50_000:], b[-50_000:] = a[:50_000], b[:50_000]
    columns = {"n": np.arange(rows), "once": np.arange(rows) == 777_777, "a": a, "b": b, "y": a + b}
    found = findings(made({"train": 1_000_000, "test": 200_000}, **columns), ["y"])
    assert [(each.code, *each.columns) for each in found] == [
        ("id", "n"),
        ("leak", "a", "b"),
        ("repeated_rows",),
    ]
    assert found[-1].message.startswith("At least")


@pytest.mark.parametrize("rows", [12, 90, 700])
def test_screening_clears_no_column_that_has_a_finding(monkeypatch, rows):
    random, columns = np.random.default_rng(rows), {}
    for index in range(150):
        values = random.standard_t(random.choice([1, 3, 30]), rows) * random.choice([0, 0.3, 5, 1000])
        values = [values, values.round(), np.abs(values).round(), np.arange(rows) * 1.0][index % 4]
        odd = random.choice([np.nan, np.nan, -999, 99, 65535, 40, -1e4, 1e7])
        values[random.choice(rows, random.choice([0, 1, 3, rows // 2, rows]), replace=False)] = odd
        columns[f"{random.choice(['size', 'id', 'number'])} {index}"] = values
    monkeypatch.setattr("app.data.findings._SAMPLED_CELLS", 1)  # Some of the longest table's rows go unseen.
    screened = findings(dataset := made(**columns), [])
    monkeypatch.setattr("app.data.findings.suspects", lambda columns, *_: {each.name for each in columns})
    assert screened == findings(dataset, [])
    assert {"constant", "outlier"} <= {finding.code for finding in screened}
