"""Data as people hold it: fresh from `read_csv`, as lists of texts or paths, and with `y` apart."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from app.api.datasets import ImportOptions
from app.background.tasks import TaskQueue
from app.jobs.spec import JobRequest
from layersmith import LayersmithError, LayersmithWarning
from layersmith.classes import padded_codes
from layersmith.datasets import IMPORT_OPTIONS
from layersmith.scores import score_line
from tests.client.test_fitting import LINEAR, submitted, types_of
from tests.support.customers import customers
from tests.support.images import png

MATRIX = np.random.default_rng(0).normal(size=(90, 3))


def test_codes_that_pandas_read_as_numbers_give_the_file_s_answers(bench, tmp_path):
    codes = np.tile(["02139", "00501", "90210", ""], 20)
    written = pd.DataFrame({"zip": codes, "size": MATRIX[:80, 0], "kind": np.tile([5, 7, 7, 9], 20)})
    written.to_csv(path := tmp_path / "homes.csv", index=False)
    model = bench.fit(path, "kind", model=LINEAR, epochs=1, types={"kind": "category"})
    frame, expected = pd.read_csv(path), model.predict(path)
    assert frame["zip"][0] == 2139 and list(expected[0]["probabilities"]) == [5, 7, 9]
    assert model.predict(iter(frame.to_dict("records"))) == expected
    assert model.predict(frame.iloc[1])["probabilities"] == pytest.approx(expected[1]["probabilities"])
    assert model.predict(frame)["probability of 7"].tolist() == [
        each["probabilities"][7] for each in expected
    ]

    before = set(bench.datasets)
    with pytest.raises(LayersmithError, match="has only"):
        model.evaluate(frame.drop(columns="size"))
    assert set(bench.datasets) <= before


def test_a_number_is_a_code_only_if_it_can_be_no_other():
    cell = {"column": "Part", "classes": ["007", "7", "01", "001", "02", "x"]}
    assert padded_codes({"inputs": [cell], "targets": []}) == {"part": {2: "02"}}


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_labels_come_back_as_y_had_them_and_new_rows_are_scored(bench, wrap):
    truth = MATRIX[:, 0] > 0
    model = bench.fit(wrap(MATRIX[:60]), truth[:60], model=LINEAR, epochs=1)
    labels = [each["label"] for each in model.predict(MATRIX[60:])]
    assert set(map(type, labels)) == {bool}
    scores = model.evaluate(wrap(MATRIX[60:]), truth[60:]).metrics
    assert scores["accuracy"] == pytest.approx(np.mean(labels == truth[60:]))
    with pytest.raises(ValueError, match="has 90 rows, but `target` has 2 values"):
        model.evaluate(wrap(MATRIX), truth[:2])


def test_lists_of_texts_and_of_paths_take_their_labels(bench, tmp_path):
    texts = [f"this is the story number {index} of a long book" for index in range(20)]
    job = bench.submit(texts, ["a", "b"] * 10, effort="quick", epochs=1)
    assert types_of(bench, job) == {"x": "text", "y": "category"}
    paths = [str(tmp_path / f"{index}.png") for index in range(20)]
    for index, path in enumerate(paths):
        Path(path).write_bytes(png(index))
    assert types_of(bench, submitted(bench, paths, ["a", "b"] * 10))["x"] == "image"
    with pytest.warns(LayersmithWarning, match="`photo` holds the paths of files as strings"):
        bench.upload(pd.DataFrame({"photo": paths}))
    job.wait()


def test_lists_of_labels_are_multilabel(bench):
    tags = [["a", "b"], ["b"], []] * 30
    for given in ((MATRIX, tags), (pd.DataFrame(MATRIX).assign(tags=tags), "tags")):
        assert submitted(bench, *given).data["task"] == "multilabel"


def test_a_series_is_forecast(bench):
    sales = pd.Series(MATRIX[:, 0], pd.date_range("2024-01-01", periods=90), name="sales")
    model = bench.fit(sales, horizon=2, window=7, model=LINEAR, epochs=1)
    assert model.predict(sales)["time"].tolist() == [pd.Timestamp("2024-03-31"), pd.Timestamp("2024-04-01")]


def test_another_library_s_table_keeps_its_names(bench, churn):
    class Table:
        def to_pandas(self):
            return pd.DataFrame(customers())

    assert list(types_of(bench, submitted(bench, Table(), "churn", exclude="calls"))) == list(customers()[0])
    assert churn.predict(Table()).equals(churn.predict(Table().to_pandas()))


def test_fit_knows_every_import_option(bench, table):
    assert set(IMPORT_OPTIONS) == set(ImportOptions.model_fields)
    assert set(IMPORT_OPTIONS).isdisjoint(JobRequest.model_fields)
    with pytest.raises(ValueError, match="stored already"):
        bench.fit(table, "churn", decimal=",")


def test_an_import_that_a_restart_ended_is_sent_again(bench, monkeypatch):
    request, ended = bench._connection.request, []
    failure = {"status": "failed", "error": TaskQueue("import", 1)._interrupted}

    def interrupted(method, path, *body, **parts):
        reply = request(method, path, *body, **parts)
        if method == "POST" and not ended:
            ended.append(reply["id"])
            return reply | failure
        return reply

    monkeypatch.setattr(bench._connection, "request", interrupted)
    dataset = bench.upload(customers())
    assert dataset.rows == 300 and dataset.id in bench.datasets and ended[0] not in bench.datasets


def test_a_checkpoint_is_copied_but_not_pickled(churn):
    assert copy.deepcopy(churn).predict(customers(1)) == churn.predict(customers(1))
    with pytest.raises(TypeError, match="Name a checkpoint"):
        pickle.dumps(churn)


def test_the_mean_s_r2_is_shown_as_zero():
    assert score_line("r2", 0.7, None, {"name": "the mean", "metrics": {"r2": -4e-16}}).endswith(
        "t 0 for the mean"
    )
