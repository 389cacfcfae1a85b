"""Each kind of network shrinks, keeps to standard operators, and gives nearly the original's outputs."""

import numpy as np
import onnx
import pytest

from app.quantizing.drawbacks import drawbacks
from app.quantizing.quantizer import folded, quantized
from app.quantizing.rounding import balanced
from app.quantizing.sessions import open_session
from engine.document import setup
from engine.formats import StreamedTensor
from engine.formats.onnx_export import write_onnx
from engine.layers.state import draw_afresh
from tests.support.data import chain, layer

TOKENS = layer("x", "Input", shape=[12], dtype="int64")
WORDS = layer("words", "Embedding", num_embeddings=500, embedding_dim=64)
NETWORKS = {
    "curves": (
        [
            layer("x", "Input", shape=[16]),
            layer("curves", "PiecewiseLinearEmbedding", bins=64, embedding_dim=16),
            layer("flat", "Flatten"),
            layer("fc", "Linear", out_features=128),
            layer("head", "Linear", out_features=3),
        ],
        {"MatMulInteger": 1, "Einsum": 1},
    ),
    "convolutions": (
        [
            layer("x", "Input", shape=[8, 8, 8]),
            layer("a", "Conv2d", out_channels=64, kernel_size=3),
            layer("norm", "BatchNorm2d"),
            layer("relu", "ReLU"),
            layer("b", "Conv2d", out_channels=64, kernel_size=3),
            layer("head", "Conv2d", out_channels=32, kernel_size=1),
        ],
        {"QuantizeLinear": 3, "BatchNormalization": 0, "Conv": 3},
    ),
    "pooling in float32": (
        [
            layer("x", "Input", shape=[32, 8, 8]),
            layer("pool", "MaxPool2d", kernel_size=2),
            layer("a", "Conv2d", out_channels=64, kernel_size=3),
            layer("head", "Conv2d", out_channels=32, kernel_size=1),
        ],
        {"QuantizeLinear": 0},
    ),
    "attention": (
        [TOKENS, WORDS, layer("attend", "MultiheadAttention", num_heads=2)],
        {"MatMulInteger": 4, "MatMul": 2},
    ),
    "recurrence": ([TOKENS, WORDS, layer("lstm", "LSTM", hidden_size=64)], {"LSTM": 1}),
}


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_network_shrinks_and_stays_close(kind, tmp_path):
    layers, operators = NETWORKS[kind]
    states = setup(graph := chain(*layers)).network.named_states()
    draw_afresh(states, seed=0)
    weights = [StreamedTensor.of(name, state.numpy()) for name, state in states.items()]
    original = onnx.load_from_string(b"".join(write_onnx(graph, weights)))
    random, shape = np.random.default_rng(0), (5, 8, *layers[0]["config"]["shape"])
    new, *calibration = (
        random.integers(500, size=shape) if WORDS in layers else random.normal(size=shape).astype(np.float32)
    )
    scratch = tmp_path / "network.onnx"
    variant = quantized(folded(original, scratch), ({"x": each} for each in calibration), scratch)
    onnx.checker.check_model(variant, full_check=True)
    kinds = [node.op_type for node in variant.graph.node]
    assert {name: kinds.count(name) for name in operators} == operators
    assert not any(node.domain for node in variant.graph.node)
    assert variant.ByteSize() < 0.36 * original.ByteSize()
    ours, theirs = (open_session(each, 1).run(None, {"x": new})[0] for each in (variant, original))
    assert 0 < (ours - theirs).std() < 0.05 * theirs.std()


@pytest.mark.parametrize("shape", [(4, 5, 3, 3), (4, 40, 1, 1)], ids=str)
def test_the_rounding_errors_of_a_kernel_cancel(shape):
    weight = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    scales = np.abs(weight).max(axis=(1, 2, 3), keepdims=True) / 127
    levels = balanced(weight, 127) / scales
    errors = levels - weight / scales
    np.testing.assert_allclose(levels, levels.round(), atol=1e-4)
    np.testing.assert_allclose(np.abs(levels).max(axis=(1, 2, 3)), 127, atol=1e-4)
    assert np.abs(errors).max() < 1
    assert np.abs(errors.sum(axis=(2, 3) if shape[2] > 1 else (1, 2, 3))).max() <= 0.5


def test_each_drawback_is_said():
    def comparison(verdict, agreement, size, speed):
        return {
            "decided_by": ["rmse"],
            "metrics": {"rmse": {"value": 2.5, "against": 2.25, "verdict": verdict}},
            "agreement": agreement,
            "int8": {"size": size, "rows_per_second": speed},
            "original": {"size": 100, "rows_per_second": 100},
        }

    assert drawbacks(comparison("too_close", 0.99, 30, 200)) == []
    assert drawbacks(comparison("better", None, 30, 101)) == ["The int8 variant is no faster here."]
    assert drawbacks(comparison("worse", 0.9, 99, 50)) == [
        "The int8 variant scores worse. Its `rmse` is 2.5, against the original's 2.25.",
        "The int8 variant changes 10.0% of the answers.",
        "The int8 variant is slower here. It takes 2.00 times as long.",
        "The int8 variant is no smaller, as little of this file is large weights.",
    ]
