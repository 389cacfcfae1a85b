"""`astype`, and gradients in eager mode."""

import gc
import weakref

import numpy as np
import pytest

import engine
from engine import EngineError, Graph, Parameter, layers, ops
from engine.core.session import Session


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_astype_gives_a_new_tensor_on_new_memory(dtype):
    source = Parameter([[1.5, -2.5]])
    view, cast = source.transpose(), source.astype(dtype)
    assert cast is not source
    assert not np.shares_memory(cast.node.values[0], source.storage)
    assert (source.dtype, view.dtype, view.numpy().tolist()) == ("float32", "float32", [[1.5], [-2.5]])
    before = cast.numpy()
    source.set_value(9)
    assert (cast.numpy() == before).all()


def test_astype_keeps_the_values_of_views_and_truncates_toward_zero(backend):
    with Graph().as_default() as graph:
        whole = ops.constant([[1, 0], [1, 1]], "int32")
        casts = [
            whole.reshape((1, 2, 2)).astype("float32"),
            whole.transpose().astype(np.float32),
            ops.constant([-1.9, -0.5, 0.5, 1.9]).astype("int64"),
            whole,
        ]
    for results in (graph.run(casts), Session(backend).compile(casts).run()):
        assert [result.tolist() for result in results] == [
            [[[1, 0], [1, 1]]],
            [[1, 1], [0, 1]],
            [-1, 0, 0, 1],
            [[1, 0], [1, 1]],
        ]
        assert [result.dtype for result in results] == ["float32", "float32", "int64", "int32"]


def test_a_gradient_flows_between_floats_in_the_sources_dtype():
    x = Parameter([1.5, 2.0])
    wide = x.astype("float64")
    ops.sum(wide * wide + x.astype("int32").astype("float64")).backward()
    assert (x.grad.dtype, x.grad.numpy().tolist()) == ("float32", [3, 4])


@pytest.mark.parametrize("dtype", ["float33", "complex64", np.float16, None, 3])
def test_an_unknown_dtype_is_a_type_error(dtype):
    with pytest.raises(TypeError):
        engine.tensor([1.0]).astype(dtype)


def test_astype_has_no_in_place_flag():
    with pytest.raises(TypeError):
        engine.tensor([1.0]).astype("float32", inplace=True)


def test_weights_are_never_retyped_implicitly():
    layer = layers.Linear(2).setup((3,))
    with pytest.raises(TypeError, match="astype"):
        layer(engine.tensor(np.ones((1, 3), np.float64)))
    layer.set_states({"weight": np.ones((2, 3), np.float64), "bias": np.ones(2, np.float64)})
    assert layer.weight.dtype == "float32"


def test_gradients_agree_with_finite_differences():
    def loss(x):
        return ops.sum(ops.log_softmax(ops.matmul(ops.tanh(x), x.transpose())) * ops.sigmoid(ops.max(x, 1)))

    start, step = np.random.default_rng(0).standard_normal((3, 4)), 1e-6
    x = engine.tensor(start)
    (grad,) = engine.gradients(loss(x), [x])
    nudges = np.eye(12).reshape(12, 3, 4) * step
    slopes = [
        (loss(engine.tensor(start + d)) - loss(engine.tensor(start - d))).numpy() / (2 * step) for d in nudges
    ]
    np.testing.assert_allclose(grad.numpy().ravel(), slopes, atol=1e-7)


def test_backward_evaluates_the_gradients_into_each_grad_and_adds_up():
    used, unused = Parameter([1.0, 2.0]), Parameter([1.0])
    loss = ops.sum(used * used)
    ours, none = engine.gradients(loss, [used, unused])
    loss.backward()
    assert (used.grad.numpy().tolist(), ours.numpy().tolist(), none, unused.grad) == (
        [2, 4],
        [2, 4],
        None,
        None,
    )
    loss.backward()
    assert used.grad.numpy().tolist() == [4, 8]
    with pytest.raises(EngineError, match="must be one float"):
        (used * 2).backward()


def test_an_eager_node_lives_only_while_a_tensor_needs_it():
    layer, nodes = layers.Linear(3), []
    gc.disable()  # a cycle would otherwise hide
    try:
        for _ in range(20):
            hidden = ops.relu(layer(engine.tensor(np.ones((2, 4), np.float32))))
            ops.sum(hidden).backward()
            ops.assign(layer.weight, layer.weight - 0.01 * layer.weight.grad)
            nodes.append(weakref.ref(hidden.node))
        assert [node() is not None for node in nodes] == [False] * 19 + [True]
    finally:
        gc.enable()
    assert engine.get_default_graph().nodes == {}


def test_a_chain_is_kept_only_while_a_gradient_could_be_asked_of_it():
    x, nodes = engine.tensor([1.0]), []
    for _ in range(50):
        x = ops.relu(x * 1.01)
        nodes.append(weakref.ref(x.node))
    assert sum(node() is not None for node in nodes) <= 2
    y = x
    for _ in range(10):
        y = y * 2
    assert engine.gradients(y, [x])[0].numpy() == 1024
