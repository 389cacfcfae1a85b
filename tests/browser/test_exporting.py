"""The PyTorch source under the canvas, and a checkpoint's exports."""

import zipfile

import numpy as np
import onnx
from playwright.sync_api import expect

from tests.browser.accessibility import AXE, violations
from tests.browser.drawing import MLP, ROW, draw, layer


def test_the_code_follows_the_drawing_and_a_checkpoint_is_exported(bench, api, tmp_path):
    bench.page.add_init_script(path=AXE)
    bench.expected_refusals.append("422")
    draw(bench, api, *MLP)
    bench.button("PyTorch code").click()
    code = bench.region("PyTorch code")
    expect(code).to_contain_text("self.head = nn.Linear(16, 3)")
    expect(bench.layer("head")).to_be_in_viewport(ratio=1)
    bench.layer("fc").click()
    bench.type("Out features", "24")
    expect(code).to_contain_text("self.head = nn.Linear(24, 3)")
    with bench.page.expect_download() as download:
        code.get_by_role("button", name="Download").click()
    assert download.value.path().read_text() == code.locator("code").text_content()
    assert not violations(bench, ".source-pane")

    bench.type("Out features", "$none")
    expect(code).to_contain_text("The code follows once the model is valid")
    expect(code.get_by_role("button", name="Download")).to_be_disabled()
    bench.layer("fc").click()
    bench.page.keyboard.press("p")
    expect(code).to_be_hidden()
    bench.wait_until_saved()

    model = api.model({"layers": [ROW, layer("fc", "Linear", out_features=2, bias=False)]})
    checkpoint = api.checkpoint(model, {"fc.weight": np.ones((2, 10), np.float32)}, name="ones")
    bench.open(f"/checkpoints/{checkpoint['id']}")
    files = [bench.download(bench.page, kind, tmp_path) for kind in ("Network .onnx", "PyTorch .zip")]
    assert [file.name for file in files] == ["ones.onnx", "ones.zip"]
    onnx.checker.check_model(files[0])
    with zipfile.ZipFile(files[1]) as archive:
        assert b"nn.Linear(10, 2, bias=False)" in archive.read("model.py")
    bench.button("Download").click()
    whole = bench.page.get_by_role("menuitem", name="Whole model")
    expect(whole).to_be_disabled()
    expect(whole).to_contain_text("uploaded without preprocessing")
    expect(bench.page.get_by_role("menuitem", name="Int8 variant")).to_have_count(0)
