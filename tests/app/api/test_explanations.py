import pytest

CAT = {"colour": "red", "weight": 4, "age": 0}


@pytest.fixture(scope="module")
def checkpoint(pet_job):
    return f"/checkpoints/{pet_job['best_checkpoint_id']}"


def test_a_raw_row_and_the_stored_one_are_explained_alike(api, checkpoint, pets):
    found = api.post(f"{checkpoint}/explain", {"rows": [CAT], "layers": ["relu"]})
    assert found == api.post(
        f"{checkpoint}/explain", {"dataset_id": pets["id"], "row": 0, "layers": ["relu"]}
    )
    assert found["prediction"] == api.post(f"{checkpoint}/predict", {"rows": [CAT]})["predictions"][0]
    assert (found["label"], found["labels"], len(found["activations"]["relu"])) == ("cat", ["cat", "dog"], 16)
    assert found["columns"][0]["column"] == "weight"
    assert found["columns"][0]["attribution"] > 0


def test_importance_scores_the_rows_of_an_evaluation_and_finds_the_telling_column(api, checkpoint, pets):
    body = {"dataset_id": pets["id"], "split": "train"}
    found, scored = (api.post(f"{checkpoint}/{route}", body) for route in ("importance", "evaluate"))
    assert (found["rows"], found["metrics"]) == (scored["rows"], scored["metrics"])
    assert found["columns"][0]["column"] == "weight"
    assert found["columns"][0]["importance"]["accuracy"]["mean"] > 0.3


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "Send either `rows`, or"),
        ({"rows": [CAT], "row": 0}, "Send either `rows`, or"),
        ({"rows": [CAT, CAT]}, "one row at a time: `rows` has 2"),
        ({"row": 60}, "no row 60"),
        ({"row": 0, "label": "dgo"}, "predicts no `dgo`"),
        ({"row": 0, "output": "haed"}, "no output `haed`"),
        ({"row": 0, "layer": "relu"}, "Leave `layer` out"),
        ({"row": 0, "layers": ["relu:1"]}, "no layer `relu:1`"),
    ],
)
def test_refusals(api, checkpoint, pets, body, words):
    assert words in api.refusal("POST", f"{checkpoint}/explain", {"dataset_id": pets["id"], **body})
