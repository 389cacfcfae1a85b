"""Runs an `onnx-raw` file as a user would, who goes by its inputs' names and types."""

import base64
import io
import json
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from tokenizers import Tokenizer

TOLERANCE = 1e-4


class RawFile:
    def __init__(self, content):
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                self.files = {name: archive.read(name) for name in archive.namelist()}
            content = self.files["model.onnx"]
        onnx.checker.check_model(content, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(content, options)
        self.signature = json.loads(self.session.get_modelmeta().custom_metadata_map["layersmith.signature"])

    def feeds(self, rows):
        inputs = zip(self.session.get_inputs(), self.signature["inputs"], strict=True)
        return {each.name: self._fed(each.type, port, rows) for each, port in inputs}

    def _fed(self, declared, port, rows):
        cells = [row[port.get("column", port["name"])] for row in rows]
        if declared == "tensor(double)":
            return np.array(cells, np.float64)
        if declared == "tensor(uint8)":
            (cell,) = cells
            return np.asarray(Image.open(io.BytesIO(base64.b64decode(cell["base64"]))).convert("RGBA"))
        texts = ["" if cell is None else str(cell) for cell in cells]
        if declared == "tensor(string)":
            return np.array(texts, object)
        tokenizer = Tokenizer.from_str(self.files[port["tokenizer"]].decode())
        return np.array([each.ids for each in tokenizer.encode_batch(texts)], np.int64)

    def run(self, rows):
        """Returns the outputs by name."""
        names = [each.name for each in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, self.feeds(rows)), strict=True))

    def differences(self, rows, predictions):
        """Returns the largest difference from the server, relative above 1, and how many labels differ."""
        outputs, largest, other_labels = self.run(rows), [0.0], 0
        heads = predictions[0].values() if self.signature["outputs"][0]["head"] else predictions[:1]
        assert len(outputs) == sum(map(len, heads))
        for port in self.signature["outputs"]:
            expected = [(each[port["head"]] if port["head"] else each)[port["field"]] for each in predictions]
            found = outputs[port["name"]]
            if port["field"] == "labels":
                found = [np.array(port["classes"])[flags].tolist() for flags in found]
            elif port["field"] == "probabilities":
                expected = [[each[name] for name in port["classes"]] for each in expected]
            if port["field"] in ("label", "labels"):
                other_labels += sum(ours != theirs for ours, theirs in zip(found, expected, strict=True))
            else:
                assert found.shape == np.shape(expected)
                largest.append((np.abs(found - expected) / np.maximum(np.abs(expected), 1)).max())
        return np.max(largest), other_labels

    def check(self, rows, predictions):
        """Asserts that the file gives every field of the server's predictions, and no other."""
        assert self.differences(rows, predictions) == (pytest.approx(0, abs=TOLERANCE), 0)


def check_against_server(api, ref, rows):
    file = RawFile(api.download(ref, format="onnx-raw"))
    predictions = api.predict(ref, rows=rows)["predictions"]
    file.check(rows, predictions)
    file.check(rows[:1], predictions[:1])
    assert {len(values) for values in file.run([]).values()} == {0}
    return file
