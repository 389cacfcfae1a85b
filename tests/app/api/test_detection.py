"""A detector goes from a suggestion to an export."""

import base64
import csv
import io
import json
import zipfile
from collections import Counter

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.app.exporting.outsider import outsider
from tests.support import boxes as annotated
from tests.support.coco import coco_scores, evaluated_rows
from tests.support.images import saved, zipped
from tests.support.scenes import scene, scenes_zip

SEEDS = range(1000, 1006)


@pytest.fixture(scope="module")
def scenes(api):
    return api.dataset(scenes_zip(range(80)))


@pytest.fixture(scope="module")
def suggestion(api, scenes):
    return api.post("/suggestions", {"dataset_id": scenes["id"], "target": "boxes"})


@pytest.fixture(scope="module")
def job(api, suggestion):
    data = suggestion["job"]["data"] | {"preprocess": {"image": {"resize": [64, 64]}}}
    small = {
        "args": {"width": 8, "pyramid": 16},
        "epochs": 20,
        "data": data,
        "optimizer": {"lr": 0.02},
        "batch_size": 10,
    }
    return api.finish(
        api.create("/jobs", suggestion["job"] | small | {"model_id": api.model(suggestion["graph"])["id"]})
    )


@pytest.fixture(scope="module")
def evaluation(api, job, scenes):
    return api.evaluated(api.queue_evaluation(job["best_checkpoint_id"], scenes))


def as_rows(*files):
    return [{"image": {"base64": base64.b64encode(file).decode()}} for file in files]


def assert_same_boxes(ours, theirs):
    assert [box["label"] for box in ours] == [box["label"] for box in theirs]
    for key, tolerance in (("box", 0.011), ("score", 1e-4)):
        np.testing.assert_allclose([box[key] for box in ours], [box[key] for box in theirs], atol=tolerance)


def test_the_suggestion_is_a_detector_and_recommends_a_resnet(suggestion):
    assert (suggestion["task"], suggestion["template"]) == ("detection", "detector")
    assert suggestion["recommended"]["backbone"] == "resnet18.a1_in1k"
    assert suggestion["recommended"]["others"] == ["resnet50.a1_in1k"]


def test_a_zip_with_tables_of_boxes_gets_one_prediction_an_image(api, job):
    shown = annotated.scenes()
    files = {"file": zipped(annotated.as_csv(shown))}
    reply = api.http.post(f"/checkpoints/{job['best_checkpoint_id']}/predict", files=files)
    assert len(reply.json()["predictions"]) == len(shown)


def test_it_learns_and_is_scored_as_pycocotools_scores_it(api, job, evaluation):
    metrics = evaluation["metrics"]
    assert metrics["map50"] > 0.8 > 0.2 > evaluation["baseline"]["metrics"]["map50"]
    assert metrics["map"] == pytest.approx(job["best_metrics"]["val_map"], abs=1e-3)
    theirs = coco_scores(evaluated_rows(api, evaluation, threshold=0))
    assert theirs == pytest.approx({name: metrics[name] for name in theirs}, abs=1e-6)
    low, high = evaluation["intervals"]["map"]
    assert low < metrics["map"] < high


@pytest.mark.parametrize("threshold", [0.05, 0.7])
def test_missed_and_false_boxes_add_up_by_row_and_by_class(api, evaluation, threshold):
    path = f"/evaluations/{evaluation['id']}"
    rows, outcomes = api.get(f"{path}/rows", threshold=threshold, limit=100)["items"], Counter()
    for row in rows:
        own = Counter((box["label"], box["outcome"]) for box in row["actual_boxes"] + row["predicted_boxes"])
        assert row["error"] == sum(count for (_, outcome), count in own.items() if outcome != "found")
        outcomes += own
    assert [row["error"] for row in rows] == sorted((row["error"] for row in rows), reverse=True)
    assert rows[0]["wrong"]
    classes = api.get(f"{path}/classes", threshold=threshold)["items"]
    for each in classes:
        counted = [outcomes[each["label"], outcome] for outcome in ("found", "missed", "false")]
        assert counted == [2 * each["correct"], each["missed"], each["false"]]
    assert np.mean([each["ap"] for each in classes]) == pytest.approx(evaluation["metrics"]["map"])
    missing = api.get(f"{path}/rows", threshold=threshold, not_predicted="red", limit=100)["items"]
    assert missing == [
        row
        for row in rows
        if ("red", "missed") in {(box["label"], box["outcome"]) for box in row["actual_boxes"]}
    ]


def test_an_evaluation_downloads_as_csv(api, evaluation):
    lines = csv.DictReader(io.StringIO(api.http.get(f"/evaluations/{evaluation['id']}/download").text))
    for line, row in zip(lines, evaluated_rows(api, evaluation), strict=True):
        assert int(line["missed"]) + int(line["false"]) == row["error"]
        assert_same_boxes(json.loads(line["predicted boxes"]), row["predicted_boxes"])


def test_boxes_are_in_the_pixels_of_the_upright_image_as_it_was_sent(api, job):
    image, objects = scene(1003)
    exif, large = Image.Exif(), image.resize((image.width * 10, image.height * 10))
    exif[ExifTags.Base.Orientation] = 6
    turned = saved(large.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)
    predictions = api.predict(job["best_checkpoint_id"], rows=as_rows(saved(image), turned))["predictions"]
    assert objects
    for prediction, factor in zip(predictions, (1, 10), strict=True):
        for label, corners in objects:
            own = [np.divide(box["box"], factor) for box in prediction["boxes"] if box["label"] == label]
            assert np.abs(np.subtract(own, corners)).max(axis=1).min() < 8


def test_a_request_s_threshold_keeps_the_boxes_from_that_score_on(api, job):
    rows, best = as_rows(saved(scene(1003)[0])), job["best_checkpoint_id"]
    every, some = (api.predict(best, rows=rows, threshold=at)["predictions"][0]["boxes"] for at in (0, 0.1))
    assert every != some == [box for box in every if box["score"] >= 0.1] != []


def test_an_array_of_levels_gets_the_boxes_of_its_image(api, job):
    image, best = scene(1005)[0], job["best_checkpoint_id"]
    levels = [{"image": np.moveaxis(np.asarray(image), 2, 0).tolist()}]
    ours, theirs = (
        api.predict(best, rows=rows, threshold=0.1)["predictions"][0]["boxes"]
        for rows in (levels, as_rows(saved(image)))
    )
    assert ours
    assert_same_boxes(ours, theirs)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"task": "classification"}, "`boxes` holds boxes, which classification does not predict"),
        ({"target": "image", "task": "detection"}, "Detection needs boxes"),
        ({"preprocess": {"image": {"resize": [72, 72]}}}, "sides are multiples of 32"),
        ({"preprocess": {"image": {"crop": 32}}}, "cannot have a `crop`"),
        ({"threshold": "balanced"}, "takes a number"),
    ],
    ids=["task", "target", "size", "crop", "threshold"],
)
def test_a_job_that_cannot_find_boxes_is_refused_plainly(api, job, scenes, data, cause):
    body = {"model_id": job["model_id"], "data": {"dataset_id": scenes["id"], "target": "boxes"} | data}
    assert cause in api.refusal("POST", "/jobs", body)


def test_files_and_exports_give_the_server_s_boxes(api, job, tmp_path):
    best, files = job["best_checkpoint_id"], {f"{seed}.png": saved(scene(seed)[0]) for seed in SEEDS}
    expected = api.predict(best, rows=as_rows(*files.values()))["predictions"]
    parts = [("file", part) for part in files.items()]
    table = api.http.post(f"/checkpoints/{best}/predict", files=parts, data={"download": True}).text
    answers = [
        [{"boxes": json.loads(line["predicted boxes"])} for line in csv.DictReader(io.StringIO(table))]
    ]
    with zipfile.ZipFile(io.BytesIO(api.download(best, format="pytorch"))) as archive:
        archive.extractall(tmp_path)
    for name, content in {"model.onnx": api.download(best, format="onnx"), **files}.items():
        (tmp_path / name).write_bytes(content)
    with outsider() as run:
        answers += [
            run(tmp_path, *options, *files)["predictions"] for options in ([], ["--onnx", "model.onnx"])
        ]
    assert any(each["boxes"] for each in expected)
    for answer in answers:
        for ours, theirs in zip(answer, expected, strict=True):
            assert_same_boxes(ours["boxes"], theirs["boxes"])
