"""Each member of a cross-validation is scored on rows that it never learns from."""

import numpy as np
import pytest

from app.errors import Refusal
from app.inference.held_out import samples_to_score
from app.learning.fitting import fit
from app.learning.labelled_data import LabelledData
from app.learning.spec import JobData
from engine.document.signature import ModelSignature
from tests.app.learning.test_validation_split import LABELS, THRICE, ids, noise, recipe_of


def job(dataset, members, parent=None, seed=0, **data):
    spec = JobData(dataset_id=1, target="y", inputs={"in": list("abcd")}, **data)
    ends = ModelSignature({"in": None}, ("out",), frozenset())
    lineage, earlier = (recipe_of(parent).lineage, parent.holdout) if parent else ((), None)
    return fit(dataset, spec, ends, seed, None, lineage, members=members, earlier_holdout=earlier)


def folds(fitted):
    preprocessing = fitted.preprocessing
    labelled = LabelledData(fitted.training.dataset, preprocessing.targets.values(), preprocessing.timeline)
    return recipe_of(fitted).holdout.folds(labelled)


def test_a_job_without_folds_has_its_one_split():
    fitted = job(noise(np.arange(200)), 1)
    ((training, validation),) = folds(fitted)
    assert (ids(training), ids(validation)) == (ids(fitted.training), ids(fitted.validation))


def test_folds_hold_each_row_out_once_with_its_copies_and_each_class_s_share():
    fitted = job(noise(THRICE), 5)
    pairs = folds(fitted)
    assert sorted(np.concatenate([held.rows for _, held in pairs])) == list(range(900))
    assert len(fitted.training) == len(fitted.validation) == 900
    for training, held in pairs:
        assert len(training) + len(held) == 900
        assert not ids(training) & ids(held)
        assert len(held) == 180
        assert abs(LABELS[list(ids(held))].sum() - LABELS[:300].sum() / 5) <= 1


def test_a_group_is_in_one_fold():
    shops = np.random.default_rng(0).integers(0, 30, 600)
    for training, held in folds(job(noise(np.arange(600), shop=shops), 4, group="shop")):
        assert not set(shops[training.rows]) & set(shops[held.rows])
        assert 120 < len(held) < 180
    with pytest.raises(Refusal, match="4 folds need as many groups of `shop`, but the data has 3"):
        job(noise(np.arange(600), shop=shops % 3), 4, group="shop")


@pytest.mark.parametrize(("per_day", "starts"), [(1, [480, 510, 540, 570]), (100, [2, 3, 4, 5])])
def test_with_time_each_member_learns_only_from_before_its_period(per_day, starts):
    days = np.random.default_rng(0).permutation(600) // per_day
    pairs = folds(job(noise(np.arange(600), day=days), 4, time="day", validation=0.2))
    for (training, held), start, end in zip(pairs, starts, [*starts[1:], 600], strict=True):
        assert training.rows.tolist() == np.flatnonzero(days < start).tolist()
        assert held.rows.tolist() == np.flatnonzero((start <= days) & (days < end)).tolist()


def test_the_dataset_s_own_validation_split_is_left_alone():
    fitted = job(noise(np.arange(300), {"train": 200, "validation": 100}), 4)
    assert ids(fitted.training) == ids(fitted.validation) == set(range(200))
    assert "scores the whole ensemble" in fitted.warnings[0]
    split, samples, warnings = samples_to_score(recipe_of(fitted), fitted.training.dataset, 1, None)
    assert (split, ids(samples), warnings) == ("validation", set(range(200, 300)), [])


def test_rows_that_a_plain_checkpoint_learnt_from_are_in_no_fold():
    parent = job(noise(np.arange(400)), 1)
    pairs = folds(job(noise(np.arange(600)), 3, parent))
    assert set().union(*(ids(held) for _, held in pairs)) == set(range(600)) - ids(parent.training)


def test_an_ensemble_s_members_keep_their_folds_whatever_the_seed():
    parent = job(noise(np.arange(400)), 3)
    again = job(noise(np.arange(400)), 3, parent, seed=7)
    assert [ids(held) for _, held in folds(again)] == [ids(held) for _, held in folds(parent)]
    assert not len(job(noise(np.arange(400)), 1, parent).validation)
