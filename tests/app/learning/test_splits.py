import numpy as np
import pytest

from app.errors import Refusal
from tests.support.learning import fitted, table


def split(dataset, **data):
    result = fitted(dataset, **data)
    return result.training.rows.tolist(), result.validation.rows.tolist()


def test_the_split_is_seeded_and_keeps_each_class_s_share():
    y = np.repeat([0, 1, 2], [100, 80, 20])
    dataset = table(x=np.ones(200), y=y)
    train, held = split(dataset)
    assert np.bincount(y[held]).tolist() == [10, 8, 2]
    assert sorted(train + held) == list(range(200))
    assert split(dataset)[0] == train != split(dataset, seed=1)[0]


def test_the_files_own_splits_are_kept():
    dataset = table({"train": 6, "validation": 6, "test": 6}, x=np.arange(18), y=np.arange(18) % 3)
    assert split(dataset) == (list(range(6)), list(range(6, 12)))


def test_rows_with_no_target_are_left_out_aloud():
    result = fitted(table(n=[1, 2, 3], y=["p", None, "q"]), validation=0)
    assert result.training.rows.tolist() == [0, 2]
    assert result.warnings == ["Rows with no `y` are left out: 1 of 3."]


@pytest.mark.parametrize("seed", range(5))
def test_a_group_stays_in_one_split_and_is_no_input(seed):
    patient = np.random.default_rng(seed).integers(0, 40, 400)
    dataset = table(patient=patient, x=np.arange(400), y=np.arange(400) % 2)
    train, held = split(dataset, group="patient", validation=0.25, seed=seed)
    assert set(patient[train]).isdisjoint(patient[held])
    assert sorted(train + held) == list(range(400))
    assert abs(len(held) - 100) <= np.bincount(patient).max() / 2
    assert [each.column for each in fitted(dataset, group="patient").preprocessing.features()] == ["x"]


def test_one_group_cannot_be_held_out_and_the_files_splits_may_break_groups():
    with pytest.raises(Refusal, match="Every row has the same `g`"):
        fitted(table(g=[*"aaaa"], x=range(4), y=[*"pqpq"]), group="g")
    dataset = table({"train": 4, "test": 2}, g=[*"aabbbc"], x=range(6), y=[*"pqpqpq"])
    assert "1 values of `g` are in more than one" in fitted(dataset, group="g").warnings[0]


def test_with_a_time_the_latest_rows_are_held_out_and_a_moment_is_never_cut():
    days = np.datetime64("2024-01-01") + np.array([5, 0, 9, 8, 8, 1, 2, 3, 4, 6])
    assert split(table(day=days, y=np.arange(10) / 3), time="day", validation=0.2)[1] == [2, 3, 4]
