import json

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, r2_score

from app.checkpoints.codec import dump_recipe, load_recipe
from app.checkpoints.recipe import Recipe
from app.data import preprocessing
from app.data.cells import rows_from_json, rows_to_json
from app.data.dataset import Column, Dataset
from app.data.ends import Ends
from app.data.fitting import JobData, fit
from app.errors import Refusal
from tests.support.data import blobs, npz


def fitted(dataset, target="y", shape=None, seed=0, earlier=None, **data):
    spec = JobData(dataset_id=1, target=target, **data)
    return fit(dataset, spec, Ends({"in": shape}, ("out",)), seed, earlier)


def encoded(dataset, **options):
    return fitted(dataset, **options).preprocessing.encode(dataset, dataset.rows())["in"]


def test_scaling_and_classes_come_from_the_training_rows_alone(read):
    dataset = read(("train.csv", "n,c,y\n1,a,p\n3,b,q\n"), ("test.csv", "n,c,y\n102,new,p\n,,q\n"))
    assert encoded(dataset, validation=0).tolist() == [
        [-1, 1, 0, 0],
        [1, 0, 1, 0],
        [100, 0, 0, 1],
        [0, 0, 0, 1],
    ]


def test_held_out_rows_do_not_leak_into_the_scaling(read):
    dataset = read(npz(**blobs(50)))
    train = encoded(dataset, validation=0.4)[fitted(dataset, validation=0.4).train_rows]
    np.testing.assert_allclose([train.mean(axis=0), train.std(axis=0)], [[0] * 6, [1] * 6], atol=1e-6)


def test_gaps_are_filled_and_flagged_and_constants_survive(read):
    dataset = read("n,same,big,y\n1,0.1,1000000000001,p\n,0.1,1000000000003,q\n3,0.1,1000000000002,q\n")
    expected = [[-1, 0, 0, -(1.5**0.5)], [0, 1, 0, 1.5**0.5], [1, 0, 0, 0]]
    np.testing.assert_allclose(encoded(dataset, validation=0), expected, atol=1e-6)


def test_without_normalize_floats_pass_unchanged(read):
    x = blobs(9)["x"]
    dataset = read(npz(x=x, y=x[:, 0]))
    np.testing.assert_array_equal(encoded(dataset, normalize=False), x, strict=True)
    target = fitted(dataset, normalize=False).preprocessing.target
    np.testing.assert_array_equal(target.encode(dataset, dataset.rows()), x[:, :1], strict=True)


def test_a_large_tensor_is_mapped_from_a_file_with_the_same_values(read, tmp_path, monkeypatch):
    dataset = read(npz(**blobs(50)))
    monkeypatch.setattr(preprocessing, "_MOST_VALUES_IN_MEMORY", 10)
    mapped = fitted(dataset).preprocessing.encode(dataset, dataset.rows(), tmp_path)["in"]
    assert isinstance(mapped, np.memmap)
    np.testing.assert_array_equal(mapped, encoded(dataset))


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
def test_an_array_takes_the_declared_shape_only_where_that_is_unambiguous(read, own, declared, bound):
    dataset = read(npz(x=np.ones((4, *own)), y=np.arange(4)))
    assert encoded(dataset, shape=declared).shape == (4, *bound)


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        (range(12), tuple(map(str, range(12)))),
        ([-1, 2.5, -1], ("-1", "2.5")),
        ([1, 2, 3], None),
        ([0, 0.5, 1], None),
        (range(1001), None),
    ],
)
def test_the_task_follows_from_the_target(read, values, classes):
    target = fitted(read(npz(x=np.ones(len(values)), y=np.array(values)))).preprocessing.target
    assert getattr(target, "classes", None) == classes


def test_the_split_is_seeded_and_keeps_each_class_s_share(read):
    y = np.repeat([0, 1, 2], [100, 80, 20])
    dataset = read(npz(x=np.ones(200), y=y))
    result = fitted(dataset)
    train, held = result.holdout.split(dataset, result.preprocessing.target)
    assert np.bincount(y[held]).tolist() == [10, 8, 2]
    assert sorted([*train, *held]) == list(range(200))
    assert (
        fitted(dataset).train_rows.tolist() == train.tolist() != fitted(dataset, seed=1).train_rows.tolist()
    )


def test_the_files_own_splits_are_kept(read):
    dataset = read(*(npz(f"{split}.npz", **blobs(6)) for split in ("test", "val", "train")))
    result = fitted(dataset)
    train, held = result.holdout.split(dataset, result.preprocessing.target)
    assert (train.tolist(), held.tolist()) == (list(range(6)), list(range(6, 12)))


def test_rows_with_no_target_are_left_out_aloud(read):
    result = fitted(read("n,y\n1,p\n2,\n3,q\n"), validation=0)
    assert result.train_rows.tolist() == [0, 2]
    assert result.warnings == ["Rows with no `y` are left out: 1 of 3."]


def test_text_and_unjoinable_columns_are_refused_with_the_way_out(read):
    with pytest.raises(Refusal, match=r"`id` has 60 different values.*data\.exclude"):
        fitted(read("id,y\n" + "".join(f"id{row},{row % 2}\n" for row in range(60))))
    with pytest.raises(Refusal, match="`x` is 2×2, so it cannot be joined with `extra`"):
        fitted(read(npz(x=np.ones((4, 2, 2)), extra=np.ones(4), y=np.arange(4))))


def test_a_job_keeps_the_preprocessing_of_the_checkpoint_it_starts_from(read):
    earlier = fitted(read("n,c,y\n1,a,10\n3,b,20\n2,b,40\n"), validation=0).preprocessing
    later = read("n,c,y\n50,b,1\n70,b,7\n90,b,9\n")
    assert fitted(later, earlier=earlier).preprocessing == earlier
    assert encoded(later, earlier=earlier, normalize=False)[0].tolist() == [50, 0, 1, 0]


def test_regression_metrics_agree_with_scikit_learn(read):
    random = np.random.default_rng(0)
    y = random.normal([1000, -5], [300, 0.1], size=(40, 2))
    dataset = read(npz(x=np.ones(40), y=y))
    target = fitted(dataset).preprocessing.target
    scaled = target.encode(dataset, dataset.rows())
    outputs = scaled + random.normal(size=(40, 2)).astype(np.float32) / 2
    values = np.array([prediction["value"] for prediction in target.decode(outputs)])
    expected = {
        "rmse": np.mean((values - y) ** 2) ** 0.5,
        "mae": mean_absolute_error(y, values),
        "r2": r2_score(y, values),
    }
    assert target.score(outputs, scaled) == pytest.approx(expected, rel=1e-5)


def test_raw_rows_through_stored_preprocessing_give_the_training_tensors(read):
    table = read("n,c,y\n1.5,a,p\n,,q\n3,01,q\n")
    images = Column("image", "image", np.arange(18, dtype=np.uint8).reshape(3, 1, 2, 3) * 14)
    dataset = Dataset([*table.columns, images, Column("vector", "array", np.eye(3))])
    original = fitted(dataset, shape=(14,), validation=0).preprocessing
    stored = load_recipe(json.loads(json.dumps(dump_recipe(Recipe.bound({}, original))))).preprocessing
    again = rows_from_json(rows_to_json(dataset, range(3)), stored.features())
    np.testing.assert_array_equal(
        stored.encode(again, again.rows())["in"], original.encode(dataset, dataset.rows())["in"]
    )
