"""The test cases and the light models that come with ONNX."""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.engine.formats.onnx_cases import is_excused, node_cases, ops_of, outcome
from tests.engine.formats.onnx_support import assert_agrees, imported, kinds, noise

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
NAMES = "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet vgg19 zfnet512"


def with_random_weights(model):
    """A light model makes each weight with a ConstantOfShape. Its last Softmax would hide errors."""
    graph, random = model.graph, np.random.default_rng(0)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = tuple(stored[node.input[0]])
        values = random.random(shape, np.float32)
        if (inputs := math.prod(shape) // max(shape[0], 1)) > 1:
            values -= 0.5
            values *= math.sqrt(12 / inputs)
        else:
            values = values / 2 + 0.5  # Some are variances.
        graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":
        graph.node[-1].op_type = "Identity"
    model.ir_version = 4  # Before it, every weight had to be an input too.
    return model


@pytest.mark.parametrize(
    "name",
    [name if name == "squeezenet" else pytest.param(name, marks=pytest.mark.full) for name in NAMES.split()],
)
def test_a_light_model_imports_and_with_random_weights_matches_onnxruntime(name):
    model = onnx.load(LIGHT / f"light_{name}.onnx")
    assert kinds(imported(model)).count("Conv2d") == sum(node.op_type == "Conv" for node in model.graph.node)
    assert_agrees(with_random_weights(model), [noise(2, 3, 224, 224)], row_by_row=True)


@pytest.mark.full
def test_no_node_case_is_wrong_or_refused_without_a_listed_reason():
    """`outcome` compares whatever imports."""
    cases = node_cases()
    ops, outcomes = ops_of(cases), {case.name: outcome(case) for case in cases}
    unexcused = (case.name for case in cases if not is_excused(case, ops[case.name], outcomes[case.name]))
    assert {name: outcomes[name] for name in unexcused} == {}
