"""A checkpoint through the client gives what it gives over HTTP."""

import io
import warnings
from datetime import date

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image

from layersmith import LayersmithError, LayersmithWarning
from layersmith.values import plain
from tests.client.test_fitting import LINEAR
from tests.support.customers import customers, save_customers
from tests.support.data import assert_identical
from tests.support.images import png, zipped

ROWS = customers(5, seed=1)


def test_rows_give_a_list_and_one_row_one_prediction(api, churn, monkeypatch):
    monkeypatch.setattr("layersmith.inputs._ROWS_AT_ONCE", 2)
    expected = [api.predict(churn.id, rows=part)["predictions"] for part in (ROWS[:2], ROWS[2:4], ROWS[4:])]
    assert churn.predict(ROWS) == [each for part in expected for each in part]
    assert churn.predict(ROWS[4]) == expected[2][0]
    assert churn.predict([]) == []
    assert {each["label"] for each in churn.predict(ROWS, threshold=1e-9)} == {"yes"}


def test_values_of_numpy_and_pandas_become_json():
    missing = [np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s")]
    assert plain(missing) == [None] * 5
    assert plain([np.int8(3), np.True_, np.ones(2), date(2024, 2, 1)]) == [3, True, [1, 1], "2024-02-01"]
    assert plain(np.array(["2024-02-01T03"], "M8[ns]")) == ["2024-02-01T03:00:00"]
    assert plain(pd.Timestamp("2024-02-01T03", tz="Europe/Oslo")) == "2024-02-01T03:00:00+01:00"


def test_the_server_s_warnings_point_at_the_caller(api, churn):
    rows = [ROWS[0] | {"plan": "gold"}]
    with pytest.warns(LayersmithWarning) as warned:
        churn.predict(rows)
    assert [str(each.message) for each in warned] == api.predict(churn.id, rows=rows)["warnings"]
    assert warned[0].filename == __file__


def test_a_file_is_predicted_as_its_rows_are(churn, tmp_path):
    path = save_customers(tmp_path)
    labels = [each["label"] for each in churn.predict(customers())]
    assert [each["label"] for each in churn.predict(path)] == labels
    assert pd.read_csv(churn.predict_file(path, tmp_path)).iloc[:, 4].tolist() == labels
    with pytest.raises(ValueError, match="would overwrite"):
        churn.predict_file(path, path)
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        churn.predict("custmers.csv")


def test_a_model_of_a_matrix_takes_only_one_of_that_width(bench, churn):
    matrix = np.random.default_rng(0).normal(size=(60, 3))
    model = bench.fit(matrix, matrix.sum(axis=1) + np.arange(60) % 3, model=LINEAR, epochs=1)
    rows = [{f"x{index}": value for index, value in enumerate(row)} for row in matrix[:4]]
    assert model.predict(matrix[:4]) == model.predict(matrix[:4].tolist()) == model.predict(rows)
    with pytest.raises(ValueError, match="trained on 3 columns, but the array has 4"):
        model.predict(np.ones((2, 4)))
    with pytest.raises(ValueError, match="reads columns by name"):
        churn.predict(matrix)


def test_images_come_as_paths_bytes_pillow_images_or_arrays(bench, tmp_path):
    name, content = zipped({f"{'ab'[index % 2]}/{index}.png": png(index) for index in range(20)})
    (tmp_path / name).write_bytes(content)
    model = bench.fit(tmp_path / name, "label", model=LINEAR, epochs=1)
    files = [png(seed) for seed in (30, 31)]
    paths = [tmp_path / "z.png", tmp_path / "a.png"]
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    images = [Image.open(io.BytesIO(file)) for file in files]

    expected = model.predict(files)
    assert expected[0] != expected[1]
    assert model.predict(images) == model.predict(np.stack(images)) == expected
    assert model.predict([{"image": path} for path in paths]) == expected
    assert model.predict(paths) == [
        each | {"file": path.name} for each, path in zip(expected, paths, strict=True)
    ]


def test_embeddings_are_an_array(api, churn):
    expected = api.post(f"/checkpoints/{churn.id}/embed", {"rows": ROWS})["embeddings"]
    for data in (ROWS, pd.DataFrame(ROWS)):
        np.testing.assert_array_equal(churn.embed(data), np.float32(expected))


def test_a_language_model_writes_and_a_list_of_texts_is_rows(bench, api, tmp_path):
    words = np.random.default_rng(0).choice(["the", "cat", "sat", "on", "a", "mat", "and", "slept."], 3000)
    (path := tmp_path / "story.txt").write_text(" ".join(words))
    model = bench.fit(bench.upload(path, prose=True), "text", effort="quick", epochs=1)
    asked = {"prompt": "the cat", "length": 12, "seed": 3}
    assert model.generate(**asked) == api.post(f"/checkpoints/{model.id}/generate", asked)["text"]
    assert model.predict(["the cat"]) == api.predict(model.id, rows=[{"text": "the cat"}])["predictions"]


def test_an_evaluation_of_new_rows_counts_the_right_answers(bench, churn):
    rows = [row | {"months": row["months"] + 0.5} for row in customers(80, seed=2)]
    right = [each["label"] == row["churn"] for each, row in zip(churn.predict(rows), rows, strict=True)]
    evaluation = churn.evaluate(rows)
    assert (evaluation.rows, evaluation.metrics["accuracy"]) == (80, pytest.approx(np.mean(right)))
    assert evaluation in bench.evaluations(checkpoint_id=churn.id)


def test_assigning_a_name_moves_it_and_renaming_does_not(bench, table, churn):
    other, name = bench.fit(table, "churn", model=LINEAR, epochs=1), "<b>50% ?#é"
    churn.name = name
    with pytest.raises(LayersmithError) as refusal:
        other.rename(name)
    assert (refusal.value.status, bench.checkpoints[name]) == (409, churn)
    other.name = name
    assert (bench.checkpoints[name], other.name, churn.refresh().name) == (other, name, None)
    assert "<b>" not in other._repr_html_()
    with pytest.raises(AttributeError, match="cannot be set"):
        other.metrics = {}


def test_a_download_s_format_follows_from_its_ending(api, churn, tmp_path):
    weights = safetensors.numpy.load_file(churn.download(tmp_path / "churn.safetensors"))
    assert_identical(weights, api.weights(churn.id))
    session = onnxruntime.InferenceSession(churn.download(tmp_path / "churn.onnx"))
    assert {each.name for each in session.get_inputs()} == {"plan", "months", "calls"}
    assert churn.download(tmp_path, "pytorch").suffix == ".zip"
    with pytest.raises(ValueError, match="does not tell the format"):
        churn.download(tmp_path / "churn.zip")
    earlier = (tmp_path / "churn.onnx").read_bytes()
    with pytest.raises(LayersmithError, match="is a zip"):
        churn.download(tmp_path / "churn.onnx", "pytorch")
    assert (tmp_path / "churn.onnx").read_bytes() == earlier


def test_the_int8_variant_is_scored_and_then_downloaded(churn, tmp_path):
    with pytest.raises(LayersmithError) as refusal:
        churn.download(tmp_path / "small.onnx", "onnx-int8")
    assert refusal.value.status == 409
    with warnings.catch_warnings(action="ignore", category=LayersmithWarning):  # Of its speed, for one.
        comparison = churn.quantize()
    size = churn.download(tmp_path / "small.onnx", "onnx-int8").stat().st_size
    assert size == comparison["int8"]["size"] < comparison["original"]["size"]


def test_lists_have_every_page(bench, api, table, monkeypatch):
    monkeypatch.setattr("layersmith.resources._PAGE_SIZE", 2)
    jobs = [bench.fit(table, "churn", model=LINEAR, epochs=1).job_id for _ in range(3)]
    listed = [job.id for job in bench.jobs(dataset_id=table.id)]
    assert listed == [job["id"] for job in api.get("/jobs", dataset_id=table.id)["items"]]
    assert listed[:3] == jobs[::-1]
    with pytest.raises(KeyError, match="No dataset is called"):
        bench.datasets["nothing has this name"]
