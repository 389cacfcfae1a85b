import numpy as np
import pytest

from app.data.browsing import rows_to_json
from app.data.dataset import Column
from app.errors import Refusal
from app.learning import scaling
from app.learning.raw import InputReader
from tests.support.data import blobs
from tests.support.learning import as_stored, encoded, everything, fitted, table, texts

NAN = float("nan")


def test_scaling_and_classes_come_from_the_training_rows_alone():
    dataset = table({"train": 2, "test": 2}, n=[1, 3, 102, NAN], c=["a", "b", "new", None], y=[*"pqpq"])
    assert encoded(dataset, validation=0).tolist() == [
        [-1, 1, 0, 0],
        [1, 0, 1, 0],
        [100, 0, 0, 1],
        [0, 0, 0, 1],
    ]


def test_held_out_rows_do_not_leak_into_the_scaling():
    dataset = table(**blobs(50))
    train = encoded(dataset, validation=0.4)[fitted(dataset, validation=0.4).training.rows]
    np.testing.assert_allclose([train.mean(axis=0), train.std(axis=0)], [[0] * 6, [1] * 6], atol=1e-6)


def test_missing_values_are_filled_and_flagged_and_constants_survive():
    dataset = table(n=[1, NAN, 3], same=[0.1] * 3, big=np.add(1e12, [1, 3, 2]), y=[*"pqq"])
    expected = [[-1, 0, 0, -(1.5**0.5)], [0, 1, 0, 1.5**0.5], [1, 0, 0, 0]]
    np.testing.assert_allclose(encoded(dataset, validation=0), expected, atol=1e-6)


def test_without_normalize_floats_pass_unchanged():
    x = blobs(9)["x"]
    dataset = table(x=x, y=x[:, 0])
    np.testing.assert_array_equal(encoded(dataset, normalize=False), x, strict=True)
    examples = fitted(dataset, normalize=False).preprocessing.examples(everything(dataset))
    np.testing.assert_array_equal(examples.targets["out"], x[:, :1], strict=True)


def test_a_large_tensor_is_mapped_from_a_file_with_the_same_values(tmp_path, monkeypatch):
    dataset = table(**blobs(50))
    monkeypatch.setattr(scaling, "_MAX_VALUES_IN_MEMORY", 10)
    examples = fitted(dataset).preprocessing.examples(everything(dataset), tmp_path)
    assert {type(examples.inputs["in"]), type(examples.targets["out"])} == {np.memmap}
    np.testing.assert_array_equal(examples.inputs["in"], encoded(dataset))


def test_a_few_whole_numbers_are_one_hot_too_unless_the_input_has_no_room():
    count = np.arange(300)
    dataset = table(hour=count % 3 * 5, flag=count % 2, amount=count % 3 / 2, many=count % 40, y=count / 7)
    values = encoded(dataset, validation=0)
    assert values.shape == (300, 7)
    np.testing.assert_array_equal(values[:, 1:4], np.eye(3)[count % 3])
    assert encoded(dataset, shape=(4,)).shape == encoded(dataset, normalize=False).shape == (300, 4)
    preprocessing = fitted(dataset, validation=0).preprocessing
    unseen = InputReader(preprocessing).rows([{"hour": 15, "flag": 0, "amount": 0, "many": 0}])
    assert preprocessing.encode(everything(unseen))["in"][0, :4] == pytest.approx([6**0.5, 0, 0, 0])


def test_a_date_gives_the_parts_that_vary():
    days = np.datetime64("2023-01-02") + np.arange(400)  # from a Monday
    values = encoded(table(day=days, y=np.arange(400) / 7), validation=0)
    np.testing.assert_allclose(values[:, 0], np.linspace(-1, 1, 400), atol=1e-6)
    np.testing.assert_allclose(values[365, 1:3], values[0, 1:3], atol=0.01)
    np.testing.assert_allclose(values[183, 1:3], -values[0, 1:3], atol=0.01)
    np.testing.assert_array_equal(values[:, 3:], np.eye(7)[np.arange(400) % 7])

    hours = np.append(np.datetime64("2023-01-02T00") + np.arange(30), np.datetime64("NaT", "h"))
    values = encoded(table(time=hours, y=np.arange(31) / 7), validation=0)
    np.testing.assert_allclose(values[[6, 24], 1:], [[1, 0, 0, -1, 0], [0, 0, 1, 1, 0]], atol=1e-6)
    assert values[30].tolist() == [0, 0, 0, 0, 0, 1]


def test_text_in_a_table_is_its_common_words_and_an_id_is_left_out_aloud():
    notes = texts("note", ["It is Wet", "it is dry"] * 10)
    dataset = table(id=texts("id", [f"n{row}" for row in range(20)]), note=notes, y=[*"pq"] * 10)
    result = fitted(dataset, validation=0)
    assert [(each.column, each.words) for each in result.preprocessing.features()] == [
        ("note", ("dry", "wet"))
    ]
    assert encoded(dataset, validation=0)[:2].tolist() == [[0, 1], [1, 0]]
    assert result.warnings == ["`id` is left out, as it has nothing that recurs and varies."]
    with pytest.raises(Refusal, match="`id` has nothing that recurs"):
        fitted(dataset, exclude=["note"])


@pytest.mark.parametrize(
    ("own", "declared", "bound"),
    [
        ((4, 5), None, (4, 5)),
        ((4, 5), (1, 4, 5), (1, 4, 5)),
        ((4, 5, 1), (1, 4, 5), (1, 4, 5)),
        ((4, 5), (20,), (20,)),
        ((4, 5), (5, 4), (4, 5)),
        ((4, 5, 3), (3, 4, 5), (4, 5, 3)),
        ((20,), (1, 4, 5), (20,)),
    ],
)
def test_an_array_takes_the_declared_shape_only_where_that_is_unambiguous(own, declared, bound):
    assert encoded(table(x=np.ones((4, *own)), y=np.arange(4)), shape=declared).shape == (4, *bound)


def test_a_column_for_each_pixel_fills_a_declared_image():
    dataset = table(**{f"pixel{n}": [n, 0] for n in range(6)}, y=[0, 1])
    assert encoded(dataset, shape=(1, 2, 3), normalize=False, validation=0)[0].tolist() == [
        [[0, 1, 2], [3, 4, 5]]
    ]


def test_unjoinable_columns_are_refused_with_the_way_out():
    with pytest.raises(Refusal, match="`x` is 2×2, so it cannot be joined with `extra`"):
        fitted(table(x=np.ones((4, 2, 2)), extra=np.ones(4), y=np.arange(4)))


def test_a_given_mean_and_deviation_run_through_the_number_columns():
    dataset = table(a=[1, 3], c=[*"uv"], b=[10, 30], y=[*"pq"])
    given = {"in": {"mean": [1.0, 20.0], "std": 2}}
    assert encoded(dataset, validation=0, preprocess=given).tolist() == [[0, 1, 0, 0, -5], [1, 0, 1, 0, 5]]
    with pytest.raises(Refusal, match="has 3 values, but it takes 1 or 2"):
        fitted(dataset, validation=0, preprocess={"in": {"mean": [1, 2, 3]}})
    with pytest.raises(Refusal, match=r"`data\.preprocess\.in\.resize` is for images"):
        fitted(dataset, validation=0, preprocess={"in": {"resize": 8}})


def test_a_job_keeps_the_preprocessing_of_the_checkpoint_it_starts_from():
    earlier = fitted(table(n=[1, 3, 2], c=[*"abb"], y=[10, 20, 40]), validation=0).preprocessing
    later = table(n=[50, 70, 90], c=[*"bbb"], y=[1, 7, 9])
    again = fitted(later, earlier=earlier).preprocessing
    assert again.targets["out"].scaling == earlier.targets["out"].scaling
    np.testing.assert_array_equal(*(each.encode(everything(later))["in"] for each in (again, earlier)))
    assert encoded(later, earlier=earlier, normalize=False)[0].tolist() == [50, 0, 1, 0]


def test_raw_rows_through_stored_preprocessing_give_the_training_tensors():
    dataset = table(
        n=[1.5, NAN, 3] * 3,
        c=["a", None, "01"] * 3,
        day=np.array(["2020-02-29T06:30", "NaT", "2021-07-01"] * 3, "datetime64[m]"),
        note=texts("note", ["one two", "", "two"] * 3),
        image=Column("image", "image", np.arange(54, dtype=np.uint8).reshape(9, 1, 2, 3) * 4),
        vector=np.eye(9, 3),
        y=[*"pqq"] * 3,
    )
    original = fitted(dataset, shape=(23,), validation=0).preprocessing
    stored = as_stored(original)
    again = InputReader(stored).rows(rows_to_json(dataset, range(9)))
    assert stored == original
    np.testing.assert_array_equal(
        stored.encode(everything(again))["in"], original.encode(everything(dataset))["in"]
    )


def test_a_class_is_known_in_any_letter_case_and_an_unseen_one_is_pointed_out():
    preprocessing = fitted(table(c=["MALE", "female", "True"], y=[*"pqq"]), validation=0).preprocessing
    rows = InputReader(preprocessing).rows([{"c": "Male"}, {"c": True}, {"c": "other"}])
    assert preprocessing.encode(everything(rows))["in"].argmax(axis=1).tolist() == [0, 1, 3]
    assert preprocessing.warnings(preprocessing.to_predict(rows)) == [
        "Training never saw `other` in `c`, so that counts as missing."
    ]
