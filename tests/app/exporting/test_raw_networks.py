"""An `onnx-raw` file has a newer opset than the plain export, and its network computes the same."""

import numpy as np
import pytest
from onnx import helper

from app.exporting.raw.model import IR_VERSION, OPSET, _network
from app.learning.recipe import Recipe
from engine.formats import StreamedTensor
from engine.formats.onnx_export.streaming import serialized
from tests.engine.formats.exports import one_layer, onnx_file, session_of, shaken
from tests.engine.formats.test_exports import MORE_CASES
from tests.engine.layers.test_against_pytorch import CASES


@pytest.mark.full
@pytest.mark.parametrize(("kind", "inputs", "config"), CASES + MORE_CASES)
def test_each_layer(kind, inputs, config):
    graph, (batch, _) = one_layer(kind, inputs, config)
    network = shaken(graph)
    tensors = [StreamedTensor.of(name, values) for name, values in network.get_states().items()]
    converted, weights = _network(graph, tensors, Recipe())
    del converted.input[len(batch) :]
    model = helper.make_model(
        converted, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]
    )
    session = session_of(b"".join(serialized(model, weights)))
    found = session.run(
        None, {port.name: x for port, x in zip(session.get_inputs(), batch.values(), strict=True)}
    )
    for ours, plain in zip(found, session_of(onnx_file(graph, network)).run(None, batch), strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-5, atol=1e-6)
