"""An ONNX file, from the desktop to the canvas."""

import itertools

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.drawing import ROW, layer
from tests.engine.formats.onnx_support import as_bytes, written
from tests.engine.formats.torch_models import exported, made


def overlap(a, b):
    return all(
        a[at] < b[at] + b[size] and b[at] < a[at] + a[size] for at, size in (("x", "width"), ("y", "height"))
    )


@pytest.mark.full
def test_an_onnx_file_opens_laid_out_and_a_refusal_names_its_nodes(bench, api, tmp_path):
    (good := tmp_path / "branches.onnx").write_bytes(exported(made("branches")))
    bench.open()
    bench.choose_files(bench.button("Import a model"), good)
    expect(bench.page.get_by_role("article")).to_contain_text("Imported")
    expect(bench.shape("stem_0")).to_have_text("4×8×8")
    boxes = [layer.bounding_box() for layer in bench.page.locator(".react-flow__node").all()]
    assert len(boxes) > 5
    assert not any(overlap(*pair) for pair in itertools.combinations(boxes, 2))

    model = written("(float[N,4] x) => (float[N,4] y)", "[turn] y = mine.Turn(x)")
    (bad := tmp_path / "bad.onnx").write_bytes(as_bytes(model))
    bench.expected_refusals.append("422")
    bench.drop_files(bench.page.get_by_label("Canvas", exact=True), bad)
    expect(bench.text("turn (mine.Turn) has no matching layer")).to_be_visible()
    assert api.get("/models")["total"] == 1


def test_a_model_dropped_as_data_is_imported_and_trains_on_from_its_weights(bench, api, tmp_path):
    model = api.model({"layers": [ROW, layer("fc", "Linear", out_features=2, bias=False)]})
    original = api.checkpoint(model, {"fc.weight": np.ones((2, 10), np.float32)})
    (weights := tmp_path / "ones.safetensors").write_bytes(api.download(original["id"]))
    (pickle := tmp_path / "model.pt").write_bytes(b"\x80\x04.")
    bench.expected_refusals.append("422")
    bench.open()
    bench.drop_files(bench.text("Drop your data, or browse"), pickle)
    advice = bench.text("Convert it where you trust it")
    assert "import torch, safetensors.torch" in advice.inner_text().splitlines()

    (half := tmp_path / "model.onnx.data").write_bytes(bytes(64))
    bench.drop_files(bench.text("Drop your data, or browse"), half)
    expect(bench.text("Import it together with its .onnx file")).to_be_visible()

    bench.drop_files(bench.text("Drop your data, or browse"), weights)
    (copy,) = api.get("/checkpoints", model_id=bench.model_id())["items"]
    bench.page.evaluate("localStorage.clear()")  # As in another browser.
    bench.page.reload()
    bench.tab("Train").click()
    expect(bench.page.get_by_role("button", name="Starting weights")).to_contain_text(
        f"Checkpoint {copy['id']}"
    )
