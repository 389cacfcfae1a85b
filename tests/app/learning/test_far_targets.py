"""Far targets are learnt where the inputs predict them, and are named and passed over where they do not."""

import numpy as np
import pytest

from app.data.findings import findings
from tests.support.learning import as_stored, everything, fitted, table, texts

ROWS = 1000
RANDOM = np.random.default_rng(1)
A, B, C, NOISE = RANDOM.normal(size=(4, ROWS))
Y = 100 + 20 * A + 5 * B + NOISE
TIER = RANDOM.choice(["basic", "plus", "pro", "max"], ROWS)
KIND = RANDOM.choice(["retail", "corp"], ROWS, p=[0.97, 0.03])
PRICE = np.select([TIER == "basic", TIER == "plus"], [499, 999], 1999) - RANDOM.integers(0, 100, ROWS)
LOT = RANDOM.permutation(ROWS)
DATES = np.datetime64("2021-01-04") + np.arange(ROWS)


def shop(y, **others):
    return table(a=A, b=B, c=C, tier=TIER, kind=KIND, y=y, **others)


def passed_over(dataset, **data):
    """Returns which targets training does not learn, and what the job says of them."""
    result = fitted(dataset, validation=0, **data)
    limits = as_stored(result.preprocessing).targets["out"].limits
    flags = limits.is_outlier(dataset["y"].values[:, np.newaxis])[:, 0]
    return flags.tolist(), [each for each in result.warnings if "Training takes" in each]


def named(dataset):
    found = [each.column_gaps for each in findings(dataset, ["y"]) if each.code == "outlier"]
    return {name: sorted(map(float, cells)) for each in found for name, cells in each.items()}


REAL = {
    "a tier of nines": np.where(TIER == "max", 9999, PRICE),
    "a rare class": np.where(KIND == "corp", 50_000, Y),
    "half of a rare class": np.where((KIND == "corp") & (LOT % 2 == 0), 50_000, Y),
    "a threshold": np.where(C > 2.3, 100 * Y, Y),
    "two columns": np.where((TIER == "max") & (C > 1.5), 100 * Y, Y),
    "a slanted boundary": np.where(A + B + C > 3.5, 50_000, Y),
}


@pytest.mark.parametrize("name", REAL)
def test_far_targets_that_the_inputs_predict_are_learnt(name):
    y = REAL[name]
    dataset = shop(y)
    target = fitted(dataset, validation=0).preprocessing.targets["out"]
    np.testing.assert_allclose(target.encode(everything(dataset))[:, 0], (y - y.mean()) / y.std(), atol=1e-5)
    assert (passed_over(dataset)[1], named(dataset)) == ([], {})


@pytest.mark.parametrize(
    ("count", "wrong"), [(5, 100 * Y), (12, 100 * Y), (40, 1000 * Y), (15, 4e6 + Y), (20, -9999), (200, 9999)]
)
def test_far_targets_at_random_are_named_and_passed_over(count, wrong):
    is_wrong = count > LOT
    y = np.where(is_wrong, wrong, Y).round(2)
    flags, (warning,) = passed_over(shop(y))
    assert flags == is_wrong.tolist()
    assert warning.startswith(f"In {count} training rows, `y` is far")
    assert "takes such targets as the mean" in warning
    assert named(shop(y)) == {"y": np.unique(y[is_wrong]).tolist()}


def test_errors_beyond_real_far_targets_are_still_passed_over():
    y = np.select([LOT < 10, LOT < 20], [99999, -9999], REAL["a rare class"])
    assert passed_over(shop(y))[0] == (LOT < 20).tolist()


def test_rows_that_were_not_measured_do_not_explain_themselves():
    is_down = LOT < 20
    assert passed_over(shop(np.where(is_down, 9999, Y), d=np.where(is_down, 9999, C)))[0] == is_down.tolist()
    is_down = np.arange(ROWS) < 20
    assert passed_over(shop(np.where(is_down, -9999, Y), date=DATES))[0] == is_down.tolist()


def test_many_far_targets_are_learnt_where_an_input_cannot_be_read():
    notes = texts("note", [f"a {'villa' if each < 12 else 'flat'} in town" for each in LOT])
    assert not any(passed_over(shop(np.where(LOT < 12, 100 * Y, Y), note=notes))[0])


@pytest.mark.parametrize(
    ("is_far", "is_real"),
    [
        (DATES.astype("datetime64[M]") == DATES, True),
        (np.arange(ROWS) % 25 == 0, True),
        (LOT < 30, False),
        (np.arange(ROWS) // 20 == 9, False),
    ],
    ids=["monthly", "periodic", "at random", "one run"],
)
def test_a_forecast_learns_peaks_that_recur_by_a_rule(is_far, is_real):
    flags, warnings = passed_over(table(date=DATES, y=np.where(is_far, 5000, Y)), window=28)
    assert (flags, len(warnings)) == ((is_far & (not is_real)).tolist(), not is_real)


def test_two_codes_for_no_value_are_named():
    assert named(shop(Y, age=np.select([LOT < 50, LOT < 70], [999, 998], 50 + 10 * C))) == {"age": [998, 999]}


@pytest.mark.parametrize(
    "claims",
    [np.where(LOT < 15, 20_000 + 1000 * LOT, Y), np.where((TIER == "max") & (LOT % 12 == 0), 100 * Y, Y)],
    ids=["unlike the others", "likelier in one class"],
)
def test_rare_large_claims_are_learnt(claims):
    assert not any(passed_over(shop(claims))[0])
