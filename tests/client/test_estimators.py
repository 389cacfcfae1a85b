"""The estimators against a real server, with scikit-learn's own checks as the oracle."""

import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

import layersmith
from layersmith import Classifier, Regressor
from tests.support.client import until
from tests.support.data import chain, layer
from tests.support.server import Server

LINEAR = chain(layer("in", "Input"), layer("head", "Linear", out_features="$outputs"))
QUICK_CHECKS = (
    "check_estimator_cloneable",
    "check_valid_tag_types",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_set_params",
    "check_mixin_order",
    "check_estimators_unfitted",
    "check_estimators_empty_data_messages",
    "check_complex_data",
    "check_supervised_y_no_nan",
    "check_requires_y_none",
    "check_fit1d",
    "check_fit2d_1sample",
)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """A server of its own, so that what it stores can be counted."""
    with (
        Server(tmp_path_factory.mktemp("estimators") / "data") as server,
        layersmith.connect(server.url, progress=False) as bench,
    ):
        yield bench


def stored(bench):
    gc.collect()
    return [len(each) for each in (bench.datasets, bench.models, bench.jobs, bench.checkpoints)]


def linear(kind, bench):
    settings = {"optimizer": {"type": "Adam", "lr": 0.1}, "validation": 0}
    return kind(model=LINEAR, epochs=40, settings=settings, random_state=0, url=bench.url)


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_the_checks_that_need_no_training(kind, bench):
    for name in QUICK_CHECKS:
        getattr(estimator_checks, name)(kind.__name__, kind(url=bench.url))


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_every_check(kind, bench):
    estimator_checks.check_estimator(kind(effort="quick", settings={"folds": None}, url=bench.url))


def test_cross_validation_of_a_pipeline_leaves_nothing_stored(bench):
    before = stored(bench)
    pipeline = make_pipeline(StandardScaler(), linear(Classifier, bench))
    assert cross_val_score(pipeline, *load_iris(return_X_y=True), cv=2).min() > 0.85
    assert stored(bench) == before


@pytest.mark.full
def test_a_search_in_two_processes_on_sparse_input(bench):
    before, codes = stored(bench), np.arange(120).reshape(-1, 1) % 4
    pipeline = make_pipeline(OneHotEncoder(), linear(Regressor, bench))
    search = GridSearchCV(pipeline, {"regressor__epochs": [1, 60]}, cv=2, n_jobs=2, refit=False)
    assert search.fit(codes, codes[:, 0] ** 2).best_params_ == {"regressor__epochs": 60}
    assert search.best_score_ > 0.95
    until(lambda: stored(bench) == before, "the workers to drop their estimators")


def test_many_classes_that_the_server_would_merge_keep_their_order_and_survive_a_pickle(bench):
    classes = np.array([*"abcdefghij", *"ABCDE", "1", "1.0", " 1", "NA", "", "é"], object)
    places = np.arange(210) % len(classes)
    X, before = np.eye(len(classes))[places], stored(bench)
    fitted = linear(Classifier, bench).fit(X, classes[places])
    assert fitted.classes_.tolist() == sorted(classes)
    assert fitted.predict(X).tolist() == classes[places].tolist()
    shares, pickled = fitted.predict_proba(X), pickle.dumps(fitted)
    del fitted
    assert stored(bench) == before
    np.testing.assert_array_equal(pickle.loads(pickled).predict_proba(X), shares)
    assert stored(bench) == before


def test_the_suggested_network_reads_ids_and_leaks_and_a_name_keeps_it(bench):
    target = np.arange(90) % 3
    X = pd.DataFrame(
        {"id": np.arange(90), "y": target * 2.0, "colour": ["red", None] * 45, "size": [np.nan, *range(89)]}
    ).rename_axis("index")
    fitted = Regressor(effort="quick", epochs=1, settings={"folds": None}, url=bench.url).fit(X, target)
    signature = fitted.checkpoint_.signature
    assert {cell["column"] for cell in signature["inputs"]} == {*X} == {*fitted.feature_names_in_}
    assert signature["targets"][0]["task"] == "regression"
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(X.iloc[:, ::-1])
    fitted.checkpoint_.name, before = "kept", stored(bench)
    del fitted
    assert stored(bench) == before


def test_a_refused_fit_is_a_value_error_and_leaves_nothing_stored(bench):
    before = stored(bench)
    with pytest.raises(ValueError, match="`effort`"):
        Classifier(effort="most", url=bench.url).fit(*load_iris(return_X_y=True))
    assert stored(bench) == before
