"""A model of sound, from the suggestion to its answers by every road."""

import csv
import io
import zipfile

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

from app.learning.calibration import Calibration
from app.learning.tasks.classification import Classification
from tests.app.exporting.outsider import outsider
from tests.support.learning import image_file, zipped
from tests.support.sounds import CALLS, call, call_folders, cell_of, file_of, recording

CONCERT = recording(6, {1: call("rise"), 2.5: call("fall") / 2, 4.5: call("rise", seed=1)}, noise=0.002)


def from_suggestion(api, dataset, target, data=None, **changes):
    suggested = api.post("/suggestions", {"dataset_id": dataset["id"], "target": target, **(data or {})})
    suggested["graph"]["args"]["width"] = 8
    body = {"model_id": api.model(suggested["graph"])["id"], **suggested["job"], "device": "cpu"}
    return api.finish(api.create("/jobs", body | changes))


def two_calls(kind, other, seed):
    return recording(2, {0.2: call(kind, seed=seed), 1.3: call(other, seed=seed) / 2}, noise=0.002, seed=seed)


@pytest.fixture(scope="module")
def held_out():
    """Long clips, in which no single window gives the whole clip's answer."""
    return {f"{kind}/{other}.wav": file_of(two_calls(kind, other, 99)) for kind in CALLS for other in CALLS}


@pytest.fixture(scope="module")
def calls(api, held_out):
    return api.dataset(zipped(call_folders(24, "train/") | {f"val/{x}": y for x, y in held_out.items()}))


@pytest.fixture(scope="module")
def job(api, calls):
    return from_suggestion(api, calls, "label", epochs=25)


@pytest.fixture(scope="module")
def ref(job):
    return job["last_checkpoint_id"]


def predicted(api, ref, *files):
    return api.predict(ref, rows=[{"audio": cell_of(each)} for each in files])["predictions"]


def shares(predictions):
    return np.array([list(each["probabilities"].values()) for each in predictions])


def test_a_sound_gets_its_answer_in_any_form_and_with_silence_around_it(api, ref):
    for kind in CALLS:
        wide = call(kind, 44_100, 50)
        answers = predicted(
            api,
            ref,
            file_of(call(kind, seed=50)),
            file_of(np.stack([wide, wide], axis=1) / 30, 44_100, "MP3"),
            file_of(wide, 44_100, "OGG"),
            file_of(recording(4, {2.345: wide}, 44_100, noise=0.003), 44_100),
        )
        assert [each["label"] for each in answers] == [kind] * 4
        assert ["windows" in each for each in answers] == [False, False, False, True]


def test_a_long_recording_is_answered_window_by_window(api, ref):
    (answer,) = predicted(api, ref, file_of(CONCERT))
    windows = answer["windows"]
    assert (answer["label"], windows[0]["start"], windows[-1]["end"]) == ("rise", 0, 6)

    def at(second):
        nearest = min(windows, key=lambda each: abs(each["start"] + each["end"] - 2 * second))
        return nearest["label"] if nearest["weight"] else None

    assert list(map(at, (0.3, 1.125, 2.625, 3.6, 4.625))) == [None, "rise", "fall", None, "rise"]


def test_windows_that_disagree_share_the_answer(api, calls):
    ref = from_suggestion(api, calls, "label", epochs=10, calibrate=False)["last_checkpoint_id"]
    (answer,) = predicted(api, ref, file_of(CONCERT))
    weights = [each["weight"] for each in answer["windows"]]
    np.testing.assert_allclose(shares([answer])[0], weights @ shares(answer["windows"]), atol=1e-5)


def test_a_clip_whose_one_window_counts_is_calibrated_once():
    target = Classification("y", ("a", "b", "c"), calibration=Calibration(3.0, 0.0), loss_weights=(1, 2, 4))
    outputs = np.array([[0.5, -1, 2]])
    pooled = target.pool_windows(outputs, np.ones(1))[np.newaxis]
    np.testing.assert_allclose(*(softmax(target.by_class(each)) for each in (pooled, outputs)), atol=1e-6)


def test_covers_do_not_hide_the_clips_that_are_predicted_or_added(api, ref, calls):
    covers = {f"rise/{name}.png": image_file(Image.new("RGB", (4, 4))) for name in ("front", "back")}
    files = {"file": zipped({"rise/new.wav": file_of(call("rise", seed=80))} | covers)}
    assert api.request("POST", f"/checkpoints/{ref}/predict", 200, files=files)["files"] == ["rise/new.wav"]
    grown = api.imported(api.create(f"/datasets/{calls['id']}/append", files=files))
    assert grown["rows"] == calls["rows"] + 1


def test_the_rows_of_one_clip_are_held_out_together(api):
    files = {f"{n}.wav": file_of(call("flat", seed=n)) for n in range(30)}
    lines = [f"{name},{rater},{n * 7 % 11 / 2}" for n, name in enumerate(files) for rater in "ABC"]
    dataset = api.dataset(zipped(files | {"ratings.csv": "\n".join(["clip,rater,score", *lines])}))
    job = from_suggestion(api, dataset, "score", epochs=1)
    assert job["data"]["inputs"]["features"] == ["rater"]
    evaluation = api.evaluated(api.queue_evaluation(job["last_checkpoint_id"], dataset))
    rows = api.get(f"/evaluations/{evaluation['id']}/rows", limit=100)["items"]
    assert set(np.unique([each["row"] // 3 for each in rows], return_counts=True)[1]) == {3}


def test_validation_evaluation_and_files_score_a_long_clip_as_rows_do(api, job, ref, calls, held_out):
    answers = predicted(api, ref, *held_out.values())
    right = [each["probabilities"][name.split("/")[0]] for name, each in zip(held_out, answers, strict=True)]
    log_loss = pytest.approx(-np.log(right).mean(), rel=1e-3)
    assert api.evaluate(ref, calls)["metrics"]["log_loss"] == log_loss
    assert api.metrics(job)[-1]["val_log_loss"] == log_loss
    path, files = f"/checkpoints/{ref}/predict", {"file": zipped(held_out)}
    reply, table = (api.http.post(path, files=files, data={"download": each}) for each in (False, True))
    order = [list(held_out).index(name) for name in reply.json()["files"]]
    np.testing.assert_allclose(shares(reply.json()["predictions"]), shares(answers)[order], atol=1e-5)
    rows = list(csv.DictReader(io.StringIO(table.content.decode("utf-8-sig"))))
    assert [row["predicted label"] for row in rows] == [answers[n]["label"] for n in order]


def test_silence_and_bad_files_are_named(api, ref):
    silent = api.predict(ref, rows=[{"audio": cell_of(file_of(np.zeros(4000), 4000))}, {"audio": None}])
    assert [("silence" in x, "lower sample rate" in x, "missing" in x) for x in silent["warnings"]] == [
        (True, False, False),
        (False, True, False),
        (True, False, True),
    ]
    for cell, cause in ((cell_of(b"\x1aE\xdf\xa3"), "is not a WAV"), ([0.1], "a sound file")):
        refusal = api.refusal("POST", f"/checkpoints/{ref}/predict", {"rows": [{"audio": cell}]})
        assert refusal.startswith("`audio` in `rows[0]`")
        assert cause in refusal


def test_a_clip_is_embedded_and_explained(api, ref):
    clips = [call("rise"), recording(3, {1: call("rise")}), call("fall")]
    rows = [{"audio": cell_of(file_of(each))} for each in clips]
    alone, padded, other = np.array(api.post(f"/checkpoints/{ref}/embed", {"rows": rows})["embeddings"])
    assert np.linalg.norm(alone - padded) < np.linalg.norm(alone - other) / 4
    explained = api.post(f"/checkpoints/{ref}/explain", {"rows": rows[1:2]})
    assert (explained["label"], np.max(explained["pictures"][0]["heat"])) == ("rise", 1)
    assert "only its loudest" in explained["warnings"][0]


@pytest.mark.parametrize("onnx", [True, pytest.param(False, marks=pytest.mark.full)])
def test_the_download_agrees_from_raw_files(api, ref, tmp_path, onnx):
    zipfile.ZipFile(io.BytesIO(api.download(ref, format="pytorch"))).extractall(tmp_path)
    (tmp_path / "model.onnx").write_bytes(api.download(ref, format="onnx"))
    files = {
        "long.flac": file_of(CONCERT, form="FLAC"),
        "short.mp3": file_of(call("flat", 44_100), 44_100, "MP3"),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with outsider(present=["scipy"]) as run:
        theirs = run(tmp_path, *["--onnx", "model.onnx"] * onnx, *files)["predictions"]
    ours = predicted(api, ref, *files.values())
    np.testing.assert_allclose(shares(theirs), shares(ours), atol=1e-4)
    np.testing.assert_allclose(shares(theirs[0]["windows"]), shares(ours[0]["windows"]), atol=1e-4)


def test_settings_for_images_are_refused(api, job):
    body = {"model_id": job["model_id"], "data": job["data"], "augmentation": {"flip": "horizontal"}}
    assert "`augmentation.flip` changes images" in api.refusal("POST", "/jobs", body)


@pytest.mark.full
def test_rows_are_added_and_the_retrained_model_is_compared(api, ref, calls):
    rows = [{"audio": cell_of(file_of(two_calls("flat", "flat", 7))), "label": "flat"}]
    grown = api.imported(api.create(f"/datasets/{calls['id']}/append", {"rows": rows}))
    more = {"file": zipped({"rise/new.flac": file_of(call("rise", seed=70), form="FLAC")})}
    grown = api.imported(api.create(f"/datasets/{grown['id']}/append", files=more))
    assert grown["rows"] == calls["rows"] + 2
    asked = {"dataset_id": grown["id"], "from_weights": True, "epochs": 1}
    new = api.finish(api.create(f"/checkpoints/{ref}/retrain", asked))
    found = api.post(f"/checkpoints/{new['best_checkpoint_id']}/compare", {"against": ref})
    assert found["metrics"]["log_loss"]["value"] == pytest.approx(
        new["best_metrics"]["val_log_loss"], rel=1e-3
    )


@pytest.fixture(scope="module")
def survey(api):
    """Some clips are long, and `score` depends on both the call and the table."""
    kinds, files, lines = list(CALLS), {}, ["clip,fold,depth,tags,score"]
    for n in range(90):
        kind, depth = kinds[n % 3], n * 7 % 10
        files[f"{n}.wav"] = file_of(call(kind, seed=n) if n % 23 else two_calls(kind, kind, n))
        lines.append(f"{n}.wav,{n % 5},{depth},{kind};call,{10 * (n % 3) + 2 * depth}")
    return api.dataset(zipped(files | {"survey.csv": "\n".join(lines)}))


@pytest.mark.full
def test_folds_learn_a_number_from_sound_beside_columns(api, survey):
    job = from_suggestion(api, survey, "score", {"exclude": ["tags"]}, epochs=30, folds=2)
    ref = job["best_checkpoint_id"]
    assert job["data"]["inputs"] == {"audio": ["clip"], "features": ["depth"]}
    assert job["step"] == 30 * job["steps_per_epoch"]
    assert job["best_metrics"]["val_rmse"] < 4
    assert api.evaluate(ref, survey)["metrics"]["rmse"] == pytest.approx(
        job["best_metrics"]["val_rmse"], rel=1e-3
    )
    rows = [{"clip": cell_of(file_of(two_calls("fall", "fall", 1))), "depth": each} for each in (1, 8)]
    assert [x["value"] for x in api.predict(ref, rows=rows)["predictions"]] == pytest.approx([12, 26], abs=5)
    found = api.post(f"/checkpoints/{ref}/importance", {"dataset_id": survey["id"], "repeats": 1})
    assert all(each["importance"]["rmse"]["mean"] > 1 for each in found["columns"])
    retyped = api.imported(api.create(f"/datasets/{survey['id']}/retype", {"types": {"fold": "category"}}))
    assert [each["type"] for each in retyped["columns"][:2]] == ["audio", "category"]


@pytest.mark.full
def test_a_long_recording_has_every_label_that_a_window_has(api, survey):
    data = {"task": "multilabel", "exclude": ["depth", "score"]}
    ref = from_suggestion(api, survey, "tags", data, epochs=30)["last_checkpoint_id"]
    (answer,) = api.predict(ref, rows=[{"clip": cell_of(file_of(CONCERT))}])["predictions"]
    assert set(answer["labels"]) == {"call", "rise", "fall"}
    counted = [each for each in answer["windows"] if each["weight"]]
    np.testing.assert_allclose(shares([answer])[0], shares(counted).max(axis=0), atol=1e-5)


def test_the_suggestion_keeps_the_clips_of_one_recording_together(api):
    kinds = [list(CALLS)[n // 2 % 3] for n in range(60)]
    files = {f"{n}.wav": file_of(call(kind, seed=n)) for n, kind in enumerate(kinds)}
    lines = [f"{n}.wav,{n // 2 % 5},{n // 2 * 7919 % 1000},{kind}" for n, kind in enumerate(kinds)]
    dataset = api.dataset(zipped(files | {"clips.csv": "\n".join(["name,fold,src_file,kind", *lines])}))
    data = api.post("/suggestions", {"dataset_id": dataset["id"], "target": "kind"})["job"]["data"]
    assert (data["group"], data["inputs"]) == ("src_file", {"audio": ["name"]})
