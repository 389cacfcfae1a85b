"""What PyTorch's own functions refuse or leave open: positions outside an axis, and NaNs in a sort."""

import numpy as np
import pytest
import torch

from engine import layers
from engine.backends import open_backend
from engine.document import setup
from engine.train import Examples, Predictor
from tests.engine.formats.exports import called, loaded_module, node, onnx_file, session_of
from tests.engine.support.oracle import assert_layer_agrees
from tests.support.data import chain

PORTS = node("x", "Input", shape=[3]), node("at", "Input", shape=[5], dtype="int64")


def test_a_position_outside_the_axis_is_treated_alike_everywhere(backend):
    graph = chain(*PORTS, node("took", "Gather", "x", "at"), node("put", "ScatterAdd", "x", "at", "took"))
    graph["outputs"] = ["took", "put"]
    inputs = {"x": np.array([[1, 2, 4]], np.float32), "at": np.array([[3, -1, -4, 2, 2**40]])}
    network = setup(graph).network
    for took, put in (
        Predictor(network, backend).run(Examples(inputs)).values(),
        session_of(onnx_file(graph, network)).run(None, inputs),
        called(loaded_module(graph, network), inputs),
    ):
        np.testing.assert_array_equal(took, [[np.nan, 4, np.nan, 4, np.nan]])
        np.testing.assert_array_equal(put, [[1, 2, 12]])


def test_positions_have_to_be_whole_numbers():
    (problem,) = setup(chain(PORTS[0], node("took", "Gather", "x", "x"))).report.problems
    assert "cannot take float32 and float32 values" in problem.message


@pytest.mark.parametrize("descending", [False, True])
def test_a_nan_sorts_as_the_greatest(backend, descending):
    x = np.array([[1, np.nan, np.inf, -np.inf, np.nan, 1]], np.float32)
    graph = chain(node("x", "Input", shape=[6]), node("order", "ArgSort", descending=descending))
    order = Predictor(setup(graph).network, backend).run(Examples({"x": x}))["order"]
    assert order.tolist() == torch.tensor(x).argsort(descending=descending, stable=True).tolist()


def test_powers_of_negative_and_endless_numbers(backend):
    base, exponent = (
        np.array([each], np.float32)
        for each in ([-2, -2, -2, 1, -1, -0.5, 0, 0], [3, -2, 0.5, np.inf, 1e30, np.inf, 0, -1])
    )
    graph = chain(*(node(name, "Input", shape=[8]) for name in "ab"), node("y", "Pow", "a", "b"))
    y = Predictor(setup(graph).network, backend).run(Examples({"a": base, "b": exponent}))["y"]
    np.testing.assert_allclose(y, torch.tensor(base) ** torch.tensor(exponent), 1e-6)


@pytest.mark.full
def test_a_batch_that_is_shared_among_threads():
    backend = open_backend("cpu", 2)
    index = np.random.default_rng(0).integers(300, size=(64, 16, 200))
    assert_layer_agrees(backend, layers.Gather(axis=1), [(64, 1, 300), index])
    assert_layer_agrees(backend, layers.ArgSort(), [(64, 300)])
