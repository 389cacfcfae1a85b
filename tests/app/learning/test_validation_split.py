"""A validation row is one that the weights never learnt from, in this job or an earlier one."""

from dataclasses import replace
from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pytest

from app.data.dataset import Dataset, Spelling
from app.data.fingerprints import KeySet
from app.errors import Refusal
from app.inference.held_out import samples_to_score
from app.learning.fitting import fit
from app.learning.labelled_data import LabelledData
from app.learning.recipe import Recipe
from app.learning.spec import JobData
from app.learning.splits import Holdout
from engine.document.signature import ModelSignature
from tests.support.data import chain, layer
from tests.support.learning import as_stored, image_column, image_file, table, texts, trained

RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(2000, 4))
LABELS = RANDOM.integers(0, 2, 2000)
THRICE = RANDOM.permutation(np.tile(np.arange(300), 3))


def noise(ids, splits=None, **more):
    """The rows with these numbers. `id` tells a test which they are."""
    columns = {name: VALUES[ids, place] for place, name in enumerate("abcd")}
    return table(splits, **columns | {"y": LABELS[ids], "id": ids} | more)


def job(dataset, parent=None, seed=0, inputs="abcd", integers=False, **data):
    spec = JobData(dataset_id=1, target="y", inputs={"in": list(inputs)}, **data)
    ends = ModelSignature({"in": None}, ("out",), frozenset(["in"] * integers))
    return fit(dataset, spec, ends, seed, None, recipe_of(parent).lineage if parent else ())


def recipe_of(fitted):
    bound = Recipe.bound({}, fitted.preprocessing)
    return as_stored(replace(bound, holdout=fitted.holdout, lineage=fitted.lineage))


def ids(samples):
    return set(samples.dataset["id"].values[samples.rows].astype(int).tolist())


def test_noise_that_comes_three_times_scores_like_noise(tmp_path):
    wide = [layer("fc", "Linear", out_features=128), layer("relu", "ReLU")]
    graph = chain(layer("x", "Input"), *wide, layer("head", "Linear", out_features="$outputs"))
    dataset = table(x=np.random.default_rng(1).normal(size=(300, 30))[THRICE], y=LABELS[THRICE])
    metrics = trained(tmp_path, graph, dataset, {"target": "y", "validation": 0.3}, epochs=20).metrics
    assert metrics["accuracy"] > 0.99
    assert metrics["val_accuracy"] < 0.65


@pytest.mark.parametrize(
    "column",
    [
        VALUES[THRICE, 0],
        VALUES[THRICE],
        [f"shop {n}" for n in THRICE],
        np.datetime64("2020-01-01") + THRICE,
        texts("x", [f"{'Note' if row % 2 else 'note '} on {n}" for row, n in enumerate(THRICE)]),
        image_column(
            "x",
            [image_file(np.full((2, 2, 3), (n % 256, n // 256, 0), np.uint8)) for n in THRICE],
            (3, 2, 2),
        ),
    ],
    ids=["numbers", "arrays", "categories", "dates", "texts", "images"],
)
def test_equal_inputs_stay_on_one_side_with_each_class_s_share(column):
    fitted = job(noise(THRICE, x=column), inputs="x", integers=getattr(column, "type", "") == "text")
    assert ids(fitted.training).isdisjoint(ids(fitted.validation))
    assert (len(fitted.training), len(fitted.validation)) == (810, 90)
    assert abs(LABELS[list(ids(fitted.validation))].sum() - LABELS[:300].sum() / 10) <= 1


def test_a_column_that_feeds_nothing_does_not_tell_copies_apart():
    fitted = job(noise(THRICE, e=texts("e", [f"k{row}" for row in range(900)])), inputs="abcde")
    assert ids(fitted.training).isdisjoint(ids(fitted.validation))


@pytest.mark.parametrize(
    "groups", [np.arange(900) // 2, np.arange(900) % 30, THRICE // 5 + 60 * (np.arange(900) % 2)]
)
def test_groups_and_equal_inputs_are_both_kept_apart(groups):
    rows = np.concatenate([THRICE, np.arange(300, 1200)])
    groups = np.concatenate([groups, groups])
    fitted = job(noise(rows, g=groups), group="g")
    assert len(fitted.validation) > 50
    assert ids(fitted.training).isdisjoint(ids(fitted.validation))
    assert set(groups[fitted.training.rows]).isdisjoint(groups[fitted.validation.rows])


def test_late_rows_and_the_files_own_that_repeat_training_rows_are_not_scored():
    rows = np.concatenate([np.arange(180), np.arange(175, 195)])
    by_time = job(noise(rows, t=np.arange(200)), time="t")
    by_file = job(noise(rows, {"train": 180, "validation": 20}))
    for fitted in (by_time, by_file):
        assert (len(fitted.training), ids(fitted.validation)) == (180, set(range(180, 195)))
        assert "Validation has 15 rows in place of 20" in fitted.warnings[0]
    dataset = noise(rows, {"train": 180, "test": 20})
    split, samples, warnings = samples_to_score(recipe_of(job(dataset, validation=0)), dataset, 1, None)
    assert (split, ids(samples)) == ("test", set(range(180, 195)))
    assert "learnt from 5 of the 20 test rows" in warnings[0]


def few_inputs(rows, seed):
    random = np.random.default_rng(seed)
    a, b = (random.choice([*letters], rows).tolist() for letters in ("pqr", "stuv"))
    return table(a=a, b=b, y=random.integers(0, 2, rows))


def test_inputs_that_are_bound_to_recur_are_split_row_by_row():
    dataset = few_inputs(10_000, 0)
    fitted = job(dataset, inputs="ab")
    pairs = 4 * dataset["a"].values + dataset["b"].values
    assert len(fitted.validation) == 1000
    assert len(set(pairs[fitted.validation.rows])) == len(set(pairs[fitted.training.rows])) == 12
    assert len(job(dataset, fitted, seed=1, inputs="ab").validation) == 1000
    assert len(samples_to_score(recipe_of(fitted), dataset, 2, None)[1]) == 1000
    assert len(samples_to_score(recipe_of(fitted), few_inputs(10_000, 1), 2, None)[1]) == 10_000


def test_one_input_that_is_very_common_trains():
    rows = np.concatenate([np.zeros(400, int), np.arange(1, 601)])
    assert all(0 in ids(job(noise(rows), seed=seed).training) for seed in range(20))


FIRST = np.arange(500)


def retyped(dataset):
    words = texts("a", dataset["a"].texts(dataset.rows()))
    return Dataset([words, replace(dataset["b"], name="B"), *dataset.columns[2:]])


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (noise(FIRST), {}),
        (noise(FIRST), {"validation": 0.4}),
        (noise(FIRST[::-1]), {}),
        (noise(FIRST), {"inputs": "ab"}),
        (noise(FIRST, e=FIRST / 7), {"inputs": "e"}),
        (noise(FIRST, a=VALUES[FIRST, 0].astype(np.float32)), {}),
        (retyped(noise(FIRST)), {"inputs": "cd"}),
        (
            Dataset([replace(each, name=each.name.replace("a", "e")) for each in noise(FIRST).columns]),
            {"inputs": "ebcd"},
        ),
    ],
    ids=["seed", "share", "order", "fewer inputs", "other inputs", "float32", "retyped", "renamed"],
)
def test_a_row_keeps_its_side_in_a_warm_start(dataset, options):
    parent = job(noise(FIRST))
    assert ids(job(dataset, parent, seed=1, **options).validation) == ids(parent.validation)


def test_sides_hold_through_a_chain_of_other_datasets():
    first = job(noise(FIRST))
    second = job(noise(np.arange(500, 1000)), first, seed=1)
    third = job(noise(RANDOM.permutation(1500)), second, seed=2)
    assert len(third.validation) == 150
    assert ids(third.validation) > ids(first.validation) | ids(second.validation)
    assert ids(third.validation).isdisjoint(ids(first.training) | ids(second.training))
    assert [len(each.lineage) for each in (first, second, third)] == [1, 2, 1]


@pytest.mark.parametrize("before", [{}, {"group": "g"}, {"time": "t"}, {"validation": 0}])
@pytest.mark.parametrize("after", [{}, {"group": "g"}, {"time": "t"}])
def test_no_way_of_splitting_validates_on_learnt_rows(before, after):
    def dataset(rows):
        return noise(rows, g=rows // 10, t=rows)

    parent = job(dataset(FIRST), **before)
    child = job(dataset(RANDOM.permutation(560)), parent, seed=3, validation=0.3, **after)
    assert len(child.validation) >= 30
    assert ids(child.validation).isdisjoint(ids(parent.training) | ids(child.training))


def test_a_split_by_time_takes_all_the_late_rows_that_a_random_one_held_out():
    dataset = noise(FIRST, t=FIRST)
    parent = job(dataset, validation=0.3)
    assert ids(job(dataset, parent, time="t", validation=0.2).validation) == ids(parent.validation) - set(
        range(400)
    )


def test_with_too_few_unseen_rows_a_job_has_no_score_and_says_so():
    child = job(noise(np.arange(505)), job(noise(FIRST), validation=0))
    assert (len(child.training), len(child.validation)) == (505, 0)
    assert "has no validation score" in child.warnings[0]


@pytest.mark.parametrize("time", [None, "t"])
def test_a_forecast_is_validated_on_steps_that_it_never_learnt(time):
    dataset, asked = (
        table(t=FIRST, y=VALUES[FIRST, 0]),
        {"inputs": "y", "window": 8, "horizon": 3, "time": time},
    )
    parent = job(dataset, **asked)
    child = job(dataset, parent, validation=0.4, **asked)
    assert child.validation.rows.tolist() == parent.validation.rows.tolist()


@pytest.mark.parametrize("is_dropped", [True, False])
def test_with_a_changed_column_rows_are_known_through_the_first_dataset_or_not_at_all(is_dropped):
    source = noise(FIRST, a=np.where(FIRST % 5, VALUES[FIRST, 0], -9999))
    first, *others = source.columns
    blanked = replace(
        first, values=np.where(FIRST % 5, first.values, np.nan), spelling=Spelling(gaps=("-9999",))
    )
    parent, narrow = job(source), Dataset(others if is_dropped else [blanked, *others])
    child = job(narrow, parent, inputs="bcd")
    assert not len(child.validation)
    assert "no row is sure to be new" in child.warnings[0]
    carried = replace(parent, lineage=(parent.lineage[0].carried_over(source, narrow),))
    assert ids(job(narrow, carried, inputs="bcd").validation) == ids(parent.validation)


@pytest.mark.parametrize(("group", "rows"), [(None, [9, 19, 28, 37, 48, 50]), ("g", [9, 10, 11, 57, 58, 59])])
def test_a_job_of_the_first_release_keeps_its_split(group, rows):
    n = np.arange(60)
    dataset = table(x=n % 20 + 0.5, g=n // 3, y=n % 2)
    pool = LabelledData(dataset, job(dataset, inputs="x").preprocessing.targets.values(), None)
    assert Holdout(1, 0.1, 4, group).split(pool)[1].rows.tolist() == rows


def test_the_default_score_is_on_rows_that_were_not_learnt():
    fitted = job(noise(FIRST))
    recipe, held = recipe_of(fitted), ids(fitted.validation)
    for dataset_id, rows, split, expected in [
        (1, FIRST, "validation", held),
        (2, FIRST[::-1], "validation", held),
        (2, np.arange(600), "validation", held | set(range(500, 600))),
        (2, np.arange(500, 600), None, set(range(500, 600))),
    ]:
        for asked in (None, split):
            found, samples, _ = samples_to_score(recipe, noise(rows), dataset_id, asked)
            assert (found, ids(samples)) == (split, expected)


@pytest.mark.parametrize("dataset_id", [1, 2])
def test_with_nothing_held_out_only_the_training_rows_can_be_scored(dataset_id):
    recipe = recipe_of(job(noise(FIRST), validation=0))
    with pytest.raises(Refusal, match="`split: train`"):
        samples_to_score(recipe, noise(FIRST), dataset_id, None)
    assert len(samples_to_score(recipe, noise(FIRST), dataset_id, "train")[1]) == 500


def test_a_coarse_set_finds_its_keys_but_cannot_single_them_out():
    keys, others = np.split(np.random.default_rng(0).integers(0, 2**64, 1_001_000, np.uint64), [1000])
    coarse = KeySet.of(keys).coarse(10)
    found, _ = coarse.find(np.concatenate([keys, others]))
    assert found[:1000].all()
    assert 500 < found[1000:].sum() < 2000
    assert not coarse.find(others)[0].any()


def test_the_coarsest_set_has_more_keys_than_characters_and_still_opens():
    keys = np.random.default_rng(0).integers(0, 2**64, 5000, np.uint64)
    coarse = KeySet.of(keys).coarse(3)
    assert coarse.count > len(coarse.packed)
    assert coarse.find(keys)[0].all()


def test_a_download_has_no_keys_of_rows_that_could_be_guessed():
    whole = {name: (10 * VALUES[FIRST, place]).round() for place, name in enumerate("abcd")}
    for inputs, bits in (("a", None), ("ab", None), ("abc", 5), ("abcd", 10)):
        (seen,) = job(noise(FIRST, **whole), inputs=inputs).lineage
        keys = seen.for_download().learnt
        assert (keys and keys.bits - keys.count.bit_length()) == bits


@pytest.mark.parametrize("inputs", ["abcde", "eabcd", "abcdef"])
def test_copies_that_differ_in_a_column_or_two_stay_on_one_side(inputs):
    exported = dict(zip("ef", np.random.default_rng(1).normal(size=(2, len(THRICE))), strict=True))
    result = job(noise(THRICE, **exported), inputs=inputs)
    assert len(result.validation) == 90
    assert ids(result.training).isdisjoint(ids(result.validation))


def test_rows_of_one_thing_are_no_copies_where_what_differs_decides_the_target():
    dose = np.random.default_rng(1).normal(size=len(THRICE))
    result = job(noise(THRICE, e=dose, y=dose * 3), inputs="abcde")
    assert ids(result.training) & ids(result.validation)


SAVED = {
    "printf": lambda x: float(f"{x:.2f}"),
    "significant": lambda x: float(f"{x:.3g}"),
    "spreadsheet": lambda x: float(Decimal(str(x)).quantize(Decimal("0.01"), ROUND_HALF_UP)),
    "cut off": lambda x: float(f"{x:.3f}"[: 4 + (x < 0)]),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("short_rows", [(0, 800), (0, 400), (400, 0)], ids=["all", "old rows", "training's"])
def test_rows_that_were_saved_with_other_digits_are_known(form, short_rows):
    def saved(count, short):
        rows = VALUES[:count].round(3)
        rows[:short] = np.vectorize(SAVED[form], otypes=[float])(rows[:short])
        return noise(np.arange(count), **dict(zip("abcd", rows.T, strict=True)))

    source, dataset = map(saved, (400, 800), short_rows)
    parent = job(source)
    copies = (parent.lineage[0].as_rounded(source, dataset),)
    _, scored, _ = samples_to_score(recipe_of(parent), dataset, 2, None, copies)
    assert ids(scored) == set(range(800)) - ids(parent.training)


@pytest.mark.parametrize("inputs", ["a", "ab", "abcd"])
@pytest.mark.parametrize("decimals", [1, 2, 5])
def test_new_rows_do_not_pass_for_rounded_ones(inputs, decimals):
    source = noise(np.arange(1000))
    new = noise(np.arange(1000, 2000), **dict(zip("abcd", VALUES[1000:].round(decimals).T, strict=True)))
    assert job(source, inputs=inputs).lineage[0].as_rounded(source, new) is None
