"""Our own exports, read again."""

import numpy as np
import pytest

from engine.document import Binding, ports, setup, templates
from engine.formats.onnx_import import OnnxFile
from tests.engine.formats.exports import made_up, onnx_file, shaken
from tests.engine.formats.onnx_support import assert_agrees

TEMPLATES = {template["name"]: template["graph"] for template in templates()}
QUICK = ("u-net", "text-transformer")
NAMES = [pytest.param(name, marks=[pytest.mark.full] * (name not in QUICK)) for name in TEMPLATES]


def small(name):
    if name in ("forecaster", "gpt"):  # Their sizes depend on each other.
        return Binding()
    if name == "detector":
        return Binding({"image": (3, 32, 64)}, {"head": (6, 4, 8)})
    drawn, sizes = setup(TEMPLATES[name]).network, {1: (9,), 2: (11, 3), 3: (3, 20, 28)}
    inputs = {port: sizes[len(shape)] for port, shape in drawn.input_shapes.items()}
    outputs = dict.fromkeys(ports(TEMPLATES[name]).outputs, (6, 20, 28) if name == "u-net" else (6,))
    return Binding(inputs, outputs, dict.fromkeys(inputs, 77))


@pytest.mark.parametrize("name", NAMES)
def test_a_template_comes_back_by_its_document_and_by_its_nodes(name, tmp_path):
    graph, binding = TEMPLATES[name], small(name)
    network = shaken(graph, binding)
    (tmp_path / "model").write_bytes(content := onnx_file(graph, network, binding))
    weights = OnnxFile(tmp_path / "model").weights_of(graph, {}, binding)
    assert weights.keys() == network.get_states().keys()
    for key, values in network.get_states().items():
        assert key.endswith("num_batches_tracked") or np.array_equal(weights[key], values)
    assert_agrees(content, [*made_up(network, 4).values()])
