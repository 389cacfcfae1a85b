import csv

import numpy as np
import pytest

from tests.support.data import blobs, linear_model, npz


@pytest.fixture(scope="module")
def evaluation(api, pet_job, pets):
    return api.evaluated(
        api.queue_evaluation(pet_job["best_checkpoint_id"], pets, split="train", threshold=0.99)
    )


def test_it_keeps_the_metrics_that_evaluate_gives(api, evaluation, pets):
    direct = api.evaluate(evaluation["checkpoint_id"], pets, split="train", threshold=0.99)
    assert {key: evaluation[key] for key in direct} == direct
    assert (evaluation["progress"], evaluation["dataset_name"]) == (1, "pets")
    (head,) = evaluation["heads"]
    assert (head["task"], head["positive"], head["threshold"]) == ("classification", "dog", 0.99)
    assert evaluation in api.get("/evaluations", checkpoint_id=evaluation["checkpoint_id"])["items"]
    assert api.get("/evaluations", dataset_id=pets["id"], status="failed") == {"items": [], "total": 0}


def test_a_cell_opens_its_rows_at_any_threshold(api, evaluation, pets):
    path, everything = f"/evaluations/{evaluation['id']}", api.get(f"/datasets/{pets['id']}/rows")["items"]
    steps = api.get(f"{path}/curves")["steps"]
    for percent in (0, 50, 99):
        confusion = api.get(f"{path}/confusion", threshold=percent / 100)
        for *places, count in confusion["cells"]:
            actual, predicted = (confusion["classes"][place] for place in places)
            found = api.get(
                f"{path}/rows", actual=actual, predicted=predicted, threshold=percent / 100, limit=2
            )
            first = found["items"][0]
            assert (found["total"], first["actual"], first["predicted"]) == (count, actual, predicted)
            assert first["cells"] == everything[first["row"]]
        _, dog = api.get(f"{path}/classes", threshold=percent / 100)["items"]
        assert (dog["precision"], dog["recall"]) == (steps[percent]["precision"], steps[percent]["recall"])
    assert dog["recall"] == evaluation["metrics"]["recall"]
    worst, best, plain = (
        api.get(f"{path}/rows", order=each)["items"] for each in ("worst", "best", "dataset")
    )
    assert worst == best[::-1] == sorted(worst, key=lambda each: -each["error"])
    assert plain == sorted(worst, key=lambda each: each["row"])
    assert api.get(f"{path}/rows/{worst[0]['row']}") == worst[0]
    assert api.get(f"{path}/rows", offset=1000) == {"items": [], "total": evaluation["rows"]}


def test_the_download_follows_a_threshold(api, evaluation):
    response = api.http.get(f"/evaluations/{evaluation['id']}/download?threshold=0")
    rows = csv.DictReader(response.content.decode("utf-8-sig").splitlines())
    answers = {(row["kind"], row["predicted kind"], row["correct"]) for row in rows}
    assert answers == {("cat", "dog", "no"), ("dog", "dog", "yes")}


def test_the_download_has_each_row_with_its_prediction(api, evaluation):
    response = api.http.get(f"/evaluations/{evaluation['id']}/download")
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    rows = list(csv.DictReader(response.content.decode("utf-8-sig").splitlines()))
    assert len(rows) == evaluation["rows"]
    assert (
        np.mean([row["kind"] == row["predicted kind"] for row in rows]) == evaluation["metrics"]["accuracy"]
    )


@pytest.mark.parametrize(
    ("view", "status", "cause"),
    [
        ("residuals", 422, "classification, which has no residuals"),
        ("forecasts", 422, "no forecasts"),
        ("curves?label=dogs", 422, "Did you mean `dog`"),
        ("confusion?output=tail", 422, "no output `tail`"),
        ("download?output=tail&threshold=0.2", 422, "no output `tail`"),
        ("rows?threshold=2", 422, "`threshold`"),
        ("rows/60", 404, "Row 60 is not among"),
        ("pictures/999999999999999999", 404, "is not among"),
    ],
)
def test_what_it_does_not_have_is_refused(api, evaluation, view, status, cause):
    assert cause in api.refusal("GET", f"/evaluations/{evaluation['id']}/{view}", status=status)


def test_what_cannot_be_evaluated_is_refused_at_once(api, pet_job, pets, points):
    before = api.get("/evaluations")["total"]
    bare = api.checkpoint(api.model(linear_model()), {"head.weight": np.eye(2), "head.bias": np.ones(2)})
    asked = {"checkpoint_id": pet_job["best_checkpoint_id"], "dataset_id": pets["id"]}
    for change, status, cause in [
        ({"dataset_id": points["id"]}, 422, "`kind`, but the dataset has only"),
        ({"split": "test"}, 422, "no `test` split"),
        ({"checkpoint_id": bare["id"]}, 422, "without preprocessing"),
        ({"checkpoint_id": 10**9}, 404, "no checkpoint"),
        ({"dataset_id": 10**9}, 404, "no dataset"),
    ]:
        assert cause in api.refusal("POST", "/evaluations", asked | change, status)
    assert api.get("/evaluations")["total"] == before


def test_it_outlives_its_run_but_holds_on_to_its_dataset(api, server, points):
    model, data = api.model(linear_model()), blobs(30)
    job = api.train(model, points, "y", epochs=1)
    fine, strange = api.dataset(npz(**data)), api.dataset(npz(**data | {"y": np.arange(30) // 5}))
    kept, failed = (api.queue_evaluation(job["last_checkpoint_id"], each) for each in (fine, strange))
    assert "class `3`, which the model was not trained on" in api.evaluated(failed, "failed")["error"]
    assert "failed, so it has no results" in api.refusal(
        "GET", f"/evaluations/{failed['id']}/rows", status=409
    )
    path, folder = f"/evaluations/{kept['id']}", server.data_dir / "evaluations" / f"evaluation-{kept['id']}"
    before = api.get(path), api.get(f"{path}/rows")

    api.delete(f"/jobs/{job['id']}")
    assert (api.get(path), api.get(f"{path}/rows")) == (
        before[0] | {"checkpoint_id": None, "job_id": None},
        before[1],
    )
    assert f"evaluations `{kept['id']}`" in api.refusal("DELETE", f"/datasets/{fine['id']}", status=409)
    assert "needed by evaluations" in api.refusal("DELETE", f"/models/{model['id']}", status=409)
    assert folder.is_dir()
    api.delete(f"/models/{model['id']}?cascade=true")
    api.refusal("GET", path, status=404)
    assert not folder.exists()
    api.delete(f"/datasets/{fine['id']}")
