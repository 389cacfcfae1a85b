"""Data sets in their published layouts, from the upload to the scores."""

import base64
import csv
import io
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from sklearn.metrics import accuracy_score, jaccard_score

from app.data.images import mask_keys, open_image
from tests.support.data import linear_model
from tests.support.images import noise, saved, square_mask, with_palette, zipped

BLACK, RED = (0, 0, 0), (128, 0, 0)
PER_PIXEL = {
    "format": 1,
    "layers": [
        {"name": "image", "type": "Input"},
        {"name": "head", "type": "Conv2d", "config": {"out_channels": 2, "kernel_size": 1}},
    ],
}


def test_void_pixels_are_neither_learnt_nor_scored_in_any_mode(api):
    random = np.random.default_rng(0)
    truth = random.integers(2, size=(8, 4, 4)).repeat(2, 1).repeat(2, 2)
    images = (truth * 120 + random.integers(136, size=truth.shape)).astype(np.uint8)
    masks = np.where(random.random(truth.shape) < 0.3, 255, truth)
    masks[1] = 255

    def dataset(save):
        files = {f"a/{n}.png": saved(image) for n, image in enumerate(images)}
        return api.dataset(zipped(files | {f"labels/{n}.png": save(x) for n, x in enumerate(masks)}))

    palette = dataset(lambda mask: with_palette(mask, {0: BLACK, 1: RED, 255: BLACK}))
    settings = {"epochs": 15, "optimizer": {"lr": 0.2}, "augmentation": {"flip": "horizontal"}}
    job = api.train(api.model(PER_PIXEL), palette, "mask", {"validation": 0}, **settings)
    assert job["best_metrics"]["accuracy"] > 0.85
    checkpoint = job["last_checkpoint_id"]
    rows = [{"image": {"base64": base64.b64encode(saved(image)).decode()}} for image in images]
    answers = api.predict(checkpoint, rows=rows)["predictions"]
    predicted = np.array([mask_keys(open_image(base64.b64decode(each["mask"]), "")) for each in answers])
    counted = masks[masks != 255], predicted[masks != 255]
    expected = {"iou": jaccard_score(*counted, average="macro"), "accuracy": accuracy_score(*counted)}
    evaluation = api.evaluated(api.queue_evaluation(checkpoint, palette, split="train"))
    flipped = dataset(
        lambda mask: with_palette(np.where(mask < 2, 1 - mask, mask), {0: RED, 1: BLACK, 255: BLACK})
    )
    for scored in (evaluation, api.evaluate(checkpoint, flipped, split="train")):
        assert {name: scored["metrics"][name] for name in expected} == pytest.approx(expected)
    path = f"/evaluations/{evaluation['id']}"
    assert (
        api.get(f"{path}/rows", wrong=True)["total"]
        == ((predicted != masks) & (masks != 255)).any((1, 2)).sum()
    )
    for kind in ("actual", "difference"):
        assert api.http.get(f"{path}/pictures/0", params={"kind": kind}).status_code == 200


def predicted_test_rows(api, dataset, target, data=None, graph=None):
    graph = graph or linear_model()
    job = api.train(api.model(graph), dataset, target, data, epochs=1)
    path = f"/checkpoints/{job['last_checkpoint_id']}/unlabelled"
    assert api.get(path)["rows"] == dataset["splits"]["test"]
    reply = api.http.get(f"{path}/download")
    assert reply.status_code == 200, reply.text
    return job["last_checkpoint_id"], reply.content


def table(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_a_contest_s_test_table_comes_back_with_its_ids(api):
    train = "age,boat,lived\n" + "".join(f"{20 + n},{n % 3},{'yes' if n % 2 else 'no'}\n" for n in range(30))
    dataset = api.dataset(zipped({"train.csv": train, "test.csv": "Id,age\n099,25\n=1+x,\n031,47\n"}))
    checkpoint, content = predicted_test_rows(api, dataset, "lived")
    assert api.evaluate(checkpoint, dataset)["split"] == "validation"
    rows = table(content)
    assert [(row["Id"], row["age"]) for row in rows] == [("099", "25"), ("'=1+x", ""), ("031", "47")]
    answers = api.predict(checkpoint, rows=[{"age": age} for age in (25, None, 47)])["predictions"]
    assert [row["predicted lived"] for row in rows] == [each["label"] for each in answers]
    confidences = [max(each["probabilities"].values()) for each in answers]
    assert [float(row["confidence in lived"]) for row in rows] == pytest.approx(confidences)


def test_test_images_keep_their_ids_through_a_retype_and_get_masks(api):
    files = {f"train/{n}.png": saved(noise(n)) for n in range(3)} | {"test/0.png": saved(noise(7))}
    files |= {f"train_masks/{n}_mask.gif": saved(square_mask(), "GIF") for n in range(3)}
    dataset = api.dataset(zipped(files | {"labels.csv": "id,year\n0,2014\n1,2015\n2,2015\n"}))
    dataset = api.imported(api.create(f"/datasets/{dataset['id']}/retype", {"types": {"year": "category"}}))
    assert [(each["name"], each["gaps"]) for each in dataset["columns"]] == [
        ("id", 0),
        ("year", 1),
        ("mask", 1),
    ]
    _, content = predicted_test_rows(api, dataset, "mask", {"exclude": ["year"], "validation": 0}, PER_PIXEL)
    assert zipfile.ZipFile(io.BytesIO(content)).namelist() == ["masks/0.png"]


def channels_last_network():
    random = np.random.default_rng(1)
    weights = {"k": random.normal(size=(4, 3, 3, 3)), "w": random.normal(size=(4 * 6 * 10, 2)) / 30}
    nodes = [
        helper.make_node("Transpose", ["x"], ["first"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["first", "k"], ["maps"]),
        helper.make_node("Flatten", ["maps"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["y"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", *shape])]
        for name, shape in (("x", (8, 12, 3)), ("y", (2,)))
    ]
    tensors = [numpy_helper.from_array(each.astype(np.float32), name) for name, each in weights.items()]
    graph = helper.make_graph(nodes, "net", *ends, tensors)
    return helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8
    ).SerializeToString()


def test_a_channels_last_network_trains_on_images_from_its_weights(api):
    file = channels_last_network()
    imported = api.create("/models/import", files={"file": ("keras.onnx", file)})
    dataset = api.dataset(zipped([f"{name}/{n}.png" for name in "ab" for n in range(3)]))
    scaling = {"mean": [0.2, 0.4, 0.6], "std": [0.5, 0.25, 1]}
    job = api.train(
        imported["model"],
        dataset,
        "label",
        {"validation": 0, "preprocess": {"x": scaling}},
        init_from={"checkpoint": imported["checkpoint"]["id"]},
        epochs=1,
        optimizer={"lr": 1e-9},
        augmentation={"flip": "horizontal", "colour": 0.1},
    )
    pixels = ((noise(9) / 255 - scaling["mean"]) / scaling["std"]).astype(np.float32)
    (logits,) = onnxruntime.InferenceSession(file).run(None, {"x": pixels[np.newaxis]})[0]
    row = {"image": {"base64": base64.b64encode(saved(noise(9))).decode()}}
    (answer,) = api.predict(job["last_checkpoint_id"], rows=[row])["predictions"]
    assert answer["probabilities"]["a"] == pytest.approx(1 / (1 + np.exp(logits[1] - logits[0])), abs=1e-4)
    (seen,) = api.post(f"/checkpoints/{job['last_checkpoint_id']}/explain", {"rows": [row]})["pictures"]
    np.testing.assert_array_equal(open_image(base64.b64decode(seen["picture"]), ""), noise(9))
