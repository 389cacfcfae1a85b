"""LoRA through the server: starting from plain weights, resuming, and merged downloads."""

import io
import zipfile

import numpy as np
import onnxruntime
import safetensors.numpy

from tests.support.data import assert_identical, assert_within, chain, layer


def model(**first):
    return chain(
        layer("x", "Input"),
        layer("fc", "Linear", out_features=8) | first,
        layer("tanh", "Tanh"),
        layer("head", "Linear", out_features="$outputs"),
    )


def test_adapters_train_on_a_plain_checkpoint_and_are_merged_in_downloads(api, points):
    plain, adapted = api.model(model()), api.model(model(lora={"rank": 2}))
    base = api.train(plain, points, "y", epochs=1)["last_checkpoint_id"]
    settings = {"init_from": {"checkpoint": base}, "frozen_must_load": True, "optimizer": {"lr": 0.05}}
    job = api.train(adapted, points, "y", epochs=1, **settings)
    api.post(f"/jobs/{job['id']}/resume", {"epochs": 2})
    tuned = api.finish(job)["last_checkpoint_id"]
    weights = api.weights(tuned)
    straight = api.train(adapted, points, "y", epochs=2, **settings)
    assert_identical(weights, api.weights(straight["last_checkpoint_id"]))
    assert np.array_equal(weights["fc.weight"], api.weights(base)["fc.weight"])
    assert np.abs(weights["fc.lora_B"]).max() > 0.05

    files = zipfile.ZipFile(io.BytesIO(api.download(tuned, format="pytorch")))
    merged = safetensors.numpy.load(files.read("model.safetensors"))
    assert set(merged) == set(api.weights(base))
    assert_within(
        merged["fc.weight"], weights["fc.weight"] + 2 * weights["fc.lora_B"] @ weights["fc.lora_A"], 1e-6
    )

    x, exported = np.eye(6, dtype=np.float32), api.download(tuned, format="onnx")
    (theirs,) = onnxruntime.InferenceSession(exported).run(None, {"x": x})
    assert_within(api.predict(tuned, tensors={"x": x.tolist()})["outputs"]["head"], theirs, 1e-5)

    dropping = api.train(plain, points, "y", epochs=1, init_from={"checkpoint": tuned, "strict": False})
    assert any("what they learnt is left out" in each for each in dropping["warnings"])
