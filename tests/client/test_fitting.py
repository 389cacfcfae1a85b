"""What `fit` takes, and the job that it makes of that."""

import json

import numpy as np
import pandas as pd
import pytest

from layersmith import LayersmithError
from tests.support.customers import customers, save_customers
from tests.support.images import png
from tests.support.jobs import ENDLESS

LINEAR = {
    "format": 1,
    "layers": [
        {"name": "x", "type": "Input"},
        {"name": "flat", "type": "Flatten"},
        {"name": "head", "type": "Linear", "config": {"out_features": "$outputs"}},
    ],
}
RANDOM = np.random.default_rng(0)


def submitted(bench, *given, **settings):
    """A job as it was submitted. It cannot end before it is cancelled."""
    return bench.submit(*given, **{"model": LINEAR, "epochs": ENDLESS} | settings).cancel()


def types_of(bench, job):
    return {each["name"]: each["type"] for each in bench.datasets[job.data["dataset_id"]].columns}


def test_it_trains_the_suggestion_with_the_settings_over_it(bench, api, table):
    asked = {"dataset_id": table.id, "target": "churn", "effort": "quick", "exclude": ["calls"]}
    suggestion = api.post("/suggestions", asked)
    settings = {"epochs": 2, "optimizer": {"lr": np.float32(0.5)}, "normalize": False}
    model = bench.fit(table, "churn", effort="quick", exclude=["calls"], **settings)

    job = api.get(f"/jobs/{model.job_id}")
    assert (job["status"], job["best_checkpoint_id"], job["epochs"]) == ("succeeded", model.id, 2)
    assert api.get(f"/models/{model.model_id}")["graph"] == suggestion["graph"]
    assert job["optimizer"].items() >= (suggestion["job"]["optimizer"] | {"lr": 0.5}).items()
    assert (job["folds"], job["data"]["normalize"]) == (suggestion["job"]["folds"], False)
    assert {cell["column"] for cell in model.signature["inputs"]} == {"plan", "months"}
    assert [each["epoch"] for each in bench.jobs[model.job_id].history()] == [1, 2]


def test_a_model_may_be_stored_or_a_document_or_a_template(bench, api, table, tmp_path):
    drawn = api.model(LINEAR, "drawn for the client")
    for given in (drawn["id"], drawn["name"], bench.models[drawn["id"]]):
        assert submitted(bench, table, "churn", model=given).model_id == drawn["id"]
    (path := tmp_path / "linear.json").write_text(json.dumps(LINEAR))
    mlp = next(each["graph"] for each in api.get("/templates")["items"] if each["name"] == "table-mlp")
    for given, graph in ((path, LINEAR), (str(path), LINEAR), ("table-mlp", mlp)):
        assert bench.models[submitted(bench, table.id, "churn", model=given).model_id].graph == graph
    with pytest.raises(ValueError, match=r"`mpl` is not a stored model.* table-mlp"):
        bench.submit(table, "churn", model="mpl")
    with pytest.raises(ValueError, match="`effort` chooses a suggested network"):
        bench.submit(table, "churn", model="table-mlp", effort="best")


def test_a_stored_model_starts_from_the_weights_that_the_page_would(bench, table):
    first = bench.fit(table, "churn", model=LINEAR, epochs=1)
    assert submitted(bench, table, "churn", model=first.model_id).init_from is None
    again = submitted(bench, table, "churn", model=None, init_from=first)
    assert (again.model_id, again.init_from["checkpoint"]) == (first.model_id, first.id)
    assert submitted(bench, table, "churn", model=first.model_id).init_from == again.init_from
    assert submitted(bench, table, "churn", model=first.model_id, init_from=None).init_from is None


def test_a_matrix_becomes_columns_that_may_have_missing_values_and_texts(bench):
    matrix = np.array([[index / 7, "ab"[index % 2], None if index % 5 else 1] for index in range(60)], object)
    job = submitted(bench, matrix, ["yes", "no", "no"] * 20)
    assert types_of(bench, job) == {"x0": "number", "x1": "category", "x2": "number", "y": "category"}
    rows = bench.request("GET", f"/datasets/{job.data['dataset_id']}/rows?limit=2")["items"]
    assert rows == [
        {"x0": 0, "x1": "a", "x2": 1, "y": "yes"},
        {"x0": 1 / 7, "x1": "b", "x2": None, "y": "no"},
    ]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (RANDOM.integers(0, 256, (40, 6, 8), np.uint8), "image"),
        (RANDOM.integers(0, 256, (40, 6, 8, 3), np.uint8), "image"),
        (RANDOM.normal(size=(40, 6, 8)), "array"),
    ],
)
def test_other_arrays_stay_whole(bench, values, kind):
    assert types_of(bench, submitted(bench, values, np.arange(40) % 2))["x"] == kind


def test_target_values_do_not_replace_a_column_that_happens_to_be_called_y(bench):
    frame = pd.DataFrame(RANDOM.normal(size=(40, 2)), columns=["x", "Y"], index=range(40, 0, -1))
    job = submitted(bench, frame, pd.Series(["a"] * 10 + ["b"] * 30))
    assert list(types_of(bench, job)) == ["x", "Y", job.data["target"]]
    first = bench.request("GET", f"/datasets/{job.data['dataset_id']}/rows?limit=1")["items"][0]
    assert list(first.values()) == [*frame.iloc[0], "a"]
    assert list(frame.columns) == ["x", "Y"]


def test_frames_by_split(bench):
    frame = pd.DataFrame(customers())
    assert bench.upload({"train": frame[:200], "test": frame[200:]}).splits == {"train": 200, "test": 100}


def test_a_folder_is_sent_without_its_hidden_files(bench, tmp_path):
    for index, folder in enumerate(["cat", "dog", "cat/.ipynb_checkpoints"] * 3):
        (tmp_path / "pets" / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / "pets" / folder / f"{index}.png").write_bytes(png(index))
    dataset = bench.upload(tmp_path / "pets")
    assert (dataset.name, dataset.rows, dataset.columns[1]["classes"]) == ("pets", 6, ["cat", "dog"])


def test_a_refused_job_has_the_server_s_sentence_and_leaves_nothing(bench, api, table, tmp_path):
    before = {*bench.datasets, *bench.models}
    with pytest.raises(LayersmithError) as refusal:
        bench.fit(save_customers(tmp_path), "churn", model=LINEAR, epoch=3)
    sent = {"model_id": 1, "data": {"dataset_id": table.id, "target": "churn"}, "epoch": 3}
    assert (str(refusal.value), refusal.value.status) == (api.refusal("POST", "/jobs", sent), 422)
    assert refusal.value.problems[0]["code"] == "bad_request"
    assert {*bench.datasets, *bench.models} <= before


def test_a_failed_import_is_not_kept(bench, tmp_path):
    (path := tmp_path / "ragged.csv").write_text("a,b\n1,2\n3,4,5\n6,7\n")
    before = set(bench.datasets)
    with pytest.raises(LayersmithError, match="3"):
        bench.upload(path, wait=0)
    assert set(bench.datasets) <= before
    assert bench.upload(path, bad_rows="skip", gaps=[6], types={"b": "number"}).columns[0]["gaps"] == 1


def test_waiting_raises_unless_the_job_succeeds(bench, table):
    with pytest.raises(LayersmithError, match=r"Job \d+ was cancelled"):
        submitted(bench, table, "churn").wait()
    job = bench.submit(table, "months", model="table-mlp", optimizer={"type": "SGD", "lr": 1e20})
    with pytest.raises(LayersmithError) as failure:
        job.wait()
    assert (job.status, job.error) == ("failed", str(failure.value))


def test_a_sweep_gives_its_winner(bench, table):
    space = {"optimizer.lr": [1e-9, 0.1]}
    sweep = bench.sweep(table, "churn", model=LINEAR, epochs=3, space=space, trials=2, sampler="grid").wait()
    winner = next(each for each in sweep.results() if each["values"] == {"optimizer.lr": 0.1})
    assert (sweep.sampler, sweep.best.id) == ("grid", winner["checkpoint_id"])
