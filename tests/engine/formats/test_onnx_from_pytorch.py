"""What PyTorch's two exporters write must come back as the layers that it was made of."""

import numpy as np
import pytest
import torch
from torch import nn

from engine.errors import EngineError
from tests.engine.formats.onnx_support import TOLERANCE, assert_agrees, imported, kinds, noise, ours, theirs
from tests.engine.formats.torch_models import MODELS, Model, exported, made
from tests.support.data import assert_within

FULL = pytest.mark.full
ENCODER = (
    "Input Embedding Parameter Concat Parameter Add TransformerEncoderLayer TransformerEncoderLayer Slice"
)
LAYERS = {
    "mlp": "Input Flatten Linear GELU Linear",
    "activations": "SiLU Linear Mish Linear Hardswish Linear Hardsigmoid Linear Softplus Linear Softsign",
    "branches": "SiLU MaxPool2d Conv2d Add ReLU GlobalAvgPool Linear Sigmoid",
    "images": "Input ReflectionPad2d Conv2d InstanceNorm2d MaxPool2d ConvTranspose2d GroupNorm",
    "text_cnn": "Input Embedding Permute Conv1d ReLU Max Conv1d ReLU Max Concat Linear",
    "siamese": "Input Input Linear",
    "rnn": "Input RNN Linear",
    "lstm": "Input LSTM Slice Flatten Linear",
    "deep_lstm": "Input LSTM Linear",
    "gru": "Input GRU Linear",
    "two_way_gru": "Input GRU Slice Flatten Linear",
    "attention": "Input MultiheadAttention Mean Linear",
    "cross_attention": "Input Input MultiheadAttention",
    "transformer": ENCODER,
    "pre_norm": ENCODER,
    "padded": "Compare",
    "einsum": "Input MultiheadAttention",
    "gpt": "Input Embedding Parameter Add LayerNorm MultiheadAttention Add",
}


def check(name, **how):
    model = made(name)
    arrays = [x.numpy() for x in model.batch(5)]
    return assert_agrees(exported(model, **how), arrays, row_by_row=how.get("free") == ())


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("free", [(0,), pytest.param((), marks=FULL)], ids=["free batch", "batch of 1"])
def test_the_torchscript_exporter(name, free):
    assert LAYERS[name] in kinds(check(name, free=free))


@pytest.mark.parametrize("name", [pytest.param(name, marks=[FULL] * (name != "mlp")) for name in MODELS])
def test_the_dynamo_exporter(name):
    found = check(name, dynamo=True)
    assert name == "rnn" or LAYERS[name] in kinds(found)  # It writes a plain RNN out step by step.


@pytest.mark.parametrize(
    ("name", "opset"), [("mlp", 9), ("branches", 7), ("deep_lstm", 9), ("gru", 11), ("transformer", 14)]
)
def test_older_opsets(name, opset):
    assert LAYERS[name] in kinds(check(name, opset=opset))


@pytest.mark.parametrize("name", ["mlp", "deep_lstm", "attention"])
def test_weights_keep_their_names_and_layouts(name):
    model = made(name)
    weights = imported(exported(model)).weights
    assert weights.keys() == model.state_dict().keys()
    for key, tensor in model.state_dict().items():
        np.testing.assert_array_equal(weights[key], tensor, key)


def test_a_module_that_is_called_twice_stays_one():
    found = check("siamese")
    assert [layer["share"] for layer in found.graph["layers"] if "share" in layer] == ["encode"]


def test_a_free_length_takes_the_shape_of_the_data():
    file = exported(made("deep_lstm"), free=(0, 1))
    found, x = imported(file), noise(3, 11, 6)
    assert found.graph["layers"][0] == {"name": "x", "type": "Input"}
    assert_within(ours(found, [x], args={"x_shape": [11, 6]})[0], theirs(file, [x])[0], TOLERANCE)


def test_a_free_size_that_layers_depend_on_is_refused():
    with pytest.raises(EngineError, match="Export the model with only its batch axis free"):
        imported(exported(made("mlp"), free=(0, 1)))


def test_a_recurrence_with_the_length_first_gets_the_batch_first():
    model = Model([(2, 6)], lambda m, x: m.head(m.rnn(x)[0][-1]), rnn=nn.GRU(6, 4), head=nn.Linear(4, 3))
    found, x = imported(exported(model, free=(1,), rows=5)), noise(5, 3, 6)
    assert_within(ours(found, [x.swapaxes(0, 1)])[0], model(torch.tensor(x)).detach(), TOLERANCE)
