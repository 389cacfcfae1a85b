"""ONNX files through a real server."""

from contextlib import closing
from functools import partial

import numpy as np
import onnx
import pytest
import torch

from app.background.tasks import TaskQueue
from app.checkpoints import converted_import, onnx_conversion
from app.errors import Refusal
from tests.engine.formats.onnx_support import TOLERANCE, as_bytes, noise, theirs, written
from tests.engine.formats.torch_models import TOKENS, exported, made
from tests.support.data import assert_within, npz, shared_file

DENSE = written("(float[N,6] x) => (float[N,3] y)", "y = MatMul(x, w)", w=(6, 3))


def upload(api, model, name="model.onnx"):
    reply = api.create("/models/import", files={"file": (name, as_bytes(model))})
    return reply["model"], reply["checkpoint"]


def refusal(api, model, name="model.onnx"):
    """Nothing may be left of it."""
    before = [api.get(path)["total"] for path in ("/models", "/checkpoints")]
    detail = api.refusal("POST", "/models/import", files={"file": (name, as_bytes(model))})
    assert [api.get(path)["total"] for path in ("/models", "/checkpoints")] == before
    return detail


def scores(api, checkpoint, **arrays):
    tensors = {name: array.tolist() for name, array in arrays.items()}
    (output,) = api.predict(checkpoint["id"], tensors=tensors)["outputs"].values()
    return np.array(output)


def assert_trains_on(api, model, checkpoint, dataset, target, **settings):
    job = api.train(model, dataset, target, init_from={"checkpoint": checkpoint["id"]}, **settings)
    losses = [epoch["loss"] for epoch in api.metrics(job)]
    assert losses[-1] < 0.8 * losses[0]
    return job


@pytest.mark.parametrize(
    "name",
    [
        "mlp",
        *(pytest.param(name, marks=pytest.mark.full) for name in ("branches", "deep_lstm", "transformer")),
    ],
)
def test_a_pytorch_model_predicts_the_same_and_trains_on(api, name):
    module = made(name)
    file, x = exported(module), module.batch(96)[0].numpy()
    model, checkpoint = upload(api, file, f"my {name}.onnx")
    assert model["name"] == f"my {name}"
    assert model["report"]["valid"]
    np.testing.assert_array_equal(api.weights(checkpoint["id"])["head.weight"], module.head.weight.detach())
    assert_within(scores(api, checkpoint, x=x[:5]), theirs(file, [x[:5]])[0], TOLERANCE)

    labels = np.arange(len(x)) % 3
    x = (x % 3 * 3 + labels[:, None]) % TOKENS if x.dtype == np.int64 else (x.T + labels).T.astype(np.float32)
    dataset = api.dataset(npz(x=x, y=labels))
    settings = {"epochs": 12, "batch_size": 16, "optimizer": {"type": "Adam", "lr": 0.02}}
    assert_trains_on(api, model, checkpoint, dataset, "y", **settings)


@pytest.mark.full
def test_an_opset_7_file_from_cntk_predicts_the_same(api):
    file, x = shared_file("mnist-cntk.onnx").read_bytes(), np.abs(noise(3, 1, 28, 28)) * 100
    model, checkpoint = upload(api, file)
    kinds = " ".join(layer["type"] for layer in model["graph"]["layers"])
    assert kinds == "Input Conv2d ReLU MaxPool2d Conv2d ReLU MaxPool2d Flatten Linear"
    expected = np.concatenate([theirs(file, [row[None]])[0] for row in x])
    assert_within(scores(api, checkpoint, Input3=x), expected, TOLERANCE)


@pytest.mark.full
def test_the_cntk_file_trains_on(api, digits):
    model, checkpoint = upload(api, shared_file("mnist-cntk.onnx").read_bytes())
    job = assert_trains_on(api, model, checkpoint, digits, "label", epochs=5)
    assert api.metrics(job)[-1]["val_accuracy"] > 0.9


@pytest.mark.full
def test_it_is_told_by_its_content_and_its_head_adapts_to_other_classes(api):
    model, _ = upload(api, DENSE, "download")
    assert model["graph"]["args"] == {"outputs": 3}
    assert model["graph"]["layers"][-1]["config"]["out_features"] == "$outputs"
    form = {"files": {"file": ("model.onnx", as_bytes(DENSE))}, "data": {"model_id": model["id"]}}
    assert "import it as a model" in api.refusal("POST", "/checkpoints", **form)


def files_in(folder):
    return [("file", (path.name, path.read_bytes())) for path in sorted(folder.iterdir(), reverse=True)]


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
def test_pytorch_s_default_export_imports_with_its_data_file(api, tmp_path):
    module, x = torch.nn.Sequential(torch.nn.Linear(40, 30), torch.nn.Tanh()).eval(), noise(2, 40)
    torch.onnx.export(module, (torch.from_numpy(x),), tmp_path / "net.onnx", input_names=["x"])
    assert (tmp_path / "net.onnx.data").stat().st_size
    checkpoint = api.create("/models/import", files=files_in(tmp_path))["checkpoint"]
    assert_within(scores(api, checkpoint, x=x), module(torch.from_numpy(x)).detach().numpy(), TOLERANCE)


def test_weights_may_come_in_a_second_file(api, tmp_path):
    copy = onnx.ModelProto.FromString(as_bytes(DENSE))
    onnx.save(copy, tmp_path / "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)
    reply, x = api.create("/models/import", files=files_in(tmp_path)), noise(3, 6)
    assert reply["model"]["name"] == "net"
    assert_within(scores(api, reply["checkpoint"], x=x), theirs(DENSE, [x])[0], TOLERANCE)
    two = [("file", (name, as_bytes(DENSE))) for name in ("a.onnx", "b.onnx")]
    assert "one model at a time" in api.refusal("POST", "/models/import", files=two)
    alone = {"file": ("net.onnx.data", (tmp_path / "net.data").read_bytes())}
    assert "together with its .onnx file" in api.refusal("POST", "/models/import", files=alone)


def test_a_refusal_lists_every_node_and_leaves_nothing(api):
    body = "a = MatMul(x, w)  [first] b = mine.Turn(a)  [second] c = mine.Fold(a, a)  y = Add(b, c)"
    detail = refusal(api, written("(float[N,6] x) => (float[N,3] y)", body, w=(6, 3)))
    assert "`first` (mine.Turn) has no matching layer. `second` (mine.Fold) has no matching layer." in detail


def test_reading_stops_at_its_time_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(converted_import, "MIN_SECONDS", 0)
    (tmp_path / "model").write_bytes(as_bytes(DENSE))
    with (
        closing(TaskQueue("import", 1)) as queue,
        pytest.raises(Refusal, match="still being read after 0 seconds"),
    ):
        convert = partial(onnx_conversion.convert, tmp_path / "model", {}, "model")
        converted_import.import_converted(None, queue, convert, [tmp_path / "model"], tmp_path)


def test_our_own_export_comes_back_whole_until_its_nodes_are_changed(api, pet_job):
    ref, rows = pet_job["best_checkpoint_id"], [{"colour": "red", "weight": 5, "age": 2}]
    file = api.download(ref, format="onnx")
    model, checkpoint = upload(api, file)
    assert model["graph"] == api.get(f"/models/{pet_job['model_id']}")["graph"]
    again, before = (api.predict(each, rows=rows)["predictions"] for each in (checkpoint["id"], ref))
    assert again == before

    edited = onnx.ModelProto.FromString(file)
    next(node for node in edited.graph.node if node.op_type == "Relu").op_type = "Tanh"
    model, checkpoint = upload(api, edited)
    x = noise(3, *model["graph"]["layers"][0]["config"]["shape"])
    assert_within(scores(api, checkpoint, x=x), theirs(edited, [x])[0], TOLERANCE)
