"""Small graphs in ONNX's text syntax, against onnxruntime: the layers that they become, and their values."""

import numpy as np
import pytest

from tests.engine.formats.onnx_support import assert_agrees, imported, kinds, noise, ours, theirs, written


def model(shape, body, opset=18, **weights):
    return written(f"(float[N,{','.join(map(str, shape))}] x) => (float[] y)", body, opset, **weights)


@pytest.mark.parametrize(
    ("layers", "shape", "body", "weights"),
    [
        ("Linear", (4,), "a = MatMul(x, w)  y = Add(b, a)", {"w": (4, 3), "b": (3,)}),
        ("Linear", (4,), "y = Gemm<alpha=2.0, beta=0.5>(x, w, b)", {"w": (4, 3), "b": (1, 3)}),
        ("Conv1d", (2, 7), "a = Pad(x, p)  y = Conv(a, w)", {"p": [0, 0, 2, 0, 0, 2], "w": (3, 2, 3)}),
        ("ZeroPad1d Conv1d", (2, 7), "y = Conv<pads=[2,0]>(x, w)", {"w": (3, 2, 3)}),
        ("Conv1d", (2, 7), "a = Conv(x, w)  y = Add(a, b)", {"w": (3, 2, 3), "b": (3, 1)}),
        ("SiLU", (4,), "s = Sigmoid(x)  y = Mul(s, x)", {}),
        (
            "GELU", (4,), "a = Div(x, r)  b = Erf(a)  c = Add(b, one)  d = Mul(half, x)  y = Mul(d, c)",
            {"r": 2**0.5, "one": 1.0, "half": 0.5},
        ),
        ("Scale Sigmoid Multiply", (4,), "a = Mul(x, k)  s = Sigmoid(a)  y = Mul(s, x)", {"k": 1.702}),
        ("Threshold", (9,), "t = Greater(x, k)  y = Where(t, x, v)", {"k": 0.2, "v": -3.0}),
        ("Threshold", (9,), "t = LessOrEqual(x, k)  y = Where(t, v, x)", {"k": 0.2, "v": -3.0}),
        ("Constant Compare Log Where", (9,), "t = Greater(x, k)  a = Log(x)  y = Where(t, a, x)", {"k": 0.0}),
        ("Flatten", (2, 3), "s = Shape<end=1>(x)  t = Concat<axis=0>(s, m)  y = Reshape(x, t)", {"m": [-1]}),
        ("ReLU", (2, 3), "a = Transpose<perm=[1,0,2]>(x)  b = Relu(a)  y = Transpose<perm=[1,0,2]>(b)", {}),
        ("Constant MatMul", (3, 4), "y = CumSum<exclusive=1, reverse=1>(x, a)", {"a": 1}),
        ("Reshape Constant MatMul Flatten", (4,), "y = CumSum(x, a)", {"a": -1}),
        ("Linear Permute", (3, 4), 'y = Einsum<equation="bij,kj->bki">(x, w)', {"w": (5, 4)}),
        ("Constant Cast Constant Compare Cast Subtract Sum Flatten Cast", (9,), (
            "t = Less(x, k)  i = Cast<to=7>(t)  j = Sub(one, i)  s = ReduceSum(j, a)  y = Cast<to=1>(s)"
        ), {"k": 0.0, "one": 1, "a": [1]}),
    ],
)  # fmt: skip
def test_a_graph_becomes_its_layers(layers, shape, body, weights):
    with np.errstate(all="ignore"):
        found = assert_agrees(model(shape, body, **weights), [noise(5, *shape)])
    assert kinds(found) == f"Input {layers}"


def test_a_mask_keeps_its_infinities(backend):
    """A row that a fixed mask and a computed one hide between them has no shares at all."""
    body = """t = Greater(x, zero)  a = Where(t, x, hidden)  b = Add(a, mask)
        s = Softmax(b)  n = IsNaN(s)  y = Where(n, zero, s)"""
    file = model((3,), body, zero=0.0, hidden=-np.inf, mask=[0, 0, -np.inf])
    x = np.array([[1, 2, 3], [-1, 2, 3], [-1, -2, 3]], np.float32)
    with np.errstate(all="ignore"):
        (shares,) = ours(imported(file), [x], backend)
    np.testing.assert_allclose(shares, theirs(file, [x])[0], 1e-5)
    assert not shares[2].any()


@pytest.mark.parametrize(
    ("op", "gates", "settings"),
    [("GRU", 3, ""), ("LSTM", 4, ', direction="reverse"'), ("RNN", 1, ', activations=["Sigmoid"]')],
)
def test_a_recurrence_that_pytorch_lacks(op, gates, settings):
    body = f"""t = Transpose<perm=[1,0,2]>(x)  s, h = {op}<hidden_size=3{settings}>(t, w, r, b)
        y = Transpose<perm=[2,0,1,3]>(s)"""
    file = model((4, 2), body, w=(1, 3 * gates, 2), r=(1, 3 * gates, 3), b=(1, 6 * gates))
    assert_agrees(file, [noise(5, 4, 2)])
