"""The ops that become several layers, with a free batch, against onnxruntime and PyTorch."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from engine.document import setup
from engine.train import Predictor
from tests.engine.formats.onnx_support import assert_agrees, imported, kinds, noise, written
from tests.engine.formats.test_onnx_refusals import refusal
from tests.support.data import assert_within

PICKS = "s = Mul(x, x)  v, i = TopK<axis=1>(s, two)"
CARRY = "g (float[] h, float[] e) => (float[] k, float[] o) { a = Add(h, e)  k = Tanh(a)  o = Mul(k, half) }"
TWICE = "g (int64 n, bool c, float[] h) => (bool d, float[] k) { d = Identity(c)  k = Mul(h, x) }"
BRANCHES = "then_branch = a () => (float[] p) {p = Sin(x)}, else_branch = b () => (float[] q) {q = Cos(x)}"
STORED = {"one": 1, "two": [2], "three": 3, "first": [1], "half": 0.5, "hot": [-1.0, 2.0], "w": (3, 4)}
full = pytest.mark.full


def model(shape, body, opset=20, rows="N", **weights):
    ports = f"(float[{rows},{','.join(map(str, shape))}] x) => (float[] y)"
    return written(ports, body, opset, **STORED | weights)


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ((9,), "a = Tanh(x)  b = Asin(a)  c = Acos(a)  d = Atanh(a)  e = Tan(a)  y = Sum(b, b, c, d, e)"),
        ((9,), "a = Asinh(x)  b = Cosh(x)  c = Acosh(b)  d = Ceil(x)  y = Concat<axis=1>(a, c, d)"),
        ((9,), f"""{PICKS}  j = Sub(i, three)  a = Div(j, two)  b = Mod(j, three)  c = Max(j, b)
            d = Concat<axis=1>(a, b, c)  y = Cast<to=1>(d)"""),
        ((5, 3), "i = ArgMin<axis=1, select_last_index=1>(x)  y = OneHot<axis=2>(i, three, hot)"),
        ((5, 3), f"{PICKS}  y = GatherElements<axis=1>(x, i)"),
        ((5, 3), f"{PICKS}  y = ScatterElements<axis=1>(x, i, v)"),
        *(
            pytest.param((5, 3), f"""{PICKS}  j = Div(i, two)
                y = ScatterElements<axis=1, reduction="{how}">(x, j, v)""", marks=full)
            for how in ("add", "mul", "max", "min")
        ),
        ((2, 2, 3), "i = ArgMax<axis=3>(x)  j = Div(i, two)  y = GatherND<batch_dims=1>(x, j)"),
        ((2, 4), "i = ArgMax<axis=2,keepdims=0>(x) t = Gather<axis=1>(w, i) y = Transpose<perm=[1,0,2]>(t)"),
        ((3, 4), "a = Hardmax<axis=1>(x)  b = Trilu<upper=0>(x, one)  y = Add(a, b)"),
        ((3, 3), "y = Det(x)"),
        ((7, 2), "a = DFT(x, , one)  y = DFT<inverse=1>(a, three, one)"),
        ((11, 1), "h = HannWindow(three)  y = STFT(x, three, h)"),
        ((4, 3), f"""h = ReduceMean<keepdims=0>(x, first)  l, y = Scan<num_scan_inputs=1, body={CARRY},
            scan_input_axes=[1], scan_output_axes=[1], scan_input_directions=[1]>(h, x)"""),
        ((4,), f"c = Greater(three, one)  y = Loop<body={TWICE}>(three, c, x)"),
        ((4,), f"c = Greater(one, three)  y = If<{BRANCHES}>(c)"),
    ],
)  # fmt: skip
def test_an_op_at_any_batch_size(shape, body):
    assert_agrees(model(shape, body), [noise(5, *shape)])


@full
@pytest.mark.parametrize(
    ("mode", "padding", "corners"),
    [*itertools.product(["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], [0, 1])],
)
def test_a_grid_that_reaches_far_outside_its_image(mode, padding, corners):
    body = f'y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={corners}>(x, grid)'
    file = written("(float[N,2,4,5] x, float[N,6,3,2] grid) => (float[] y)", body, 20)
    assert_agrees(file, [noise(3, 2, 4, 5), 2 * noise(3, 6, 3, 2, seed=1)])


def test_gradients_reach_a_grid_through_the_layers_that_sample_it(backend):
    found = imported(written("(float[N,2,4,5] x, float[N,3,3,2] g) => (float[] y)", "y = GridSample(x, g)"))
    network = setup(found.graph).network
    network.set_states(found.weights)
    x, grid, weights = noise(2, 2, 4, 5), noise(2, 3, 3, 2, seed=1), noise(2, 2, 3, 3, seed=2)
    places, (output,) = torch.tensor(grid, requires_grad=True), network.output_shapes
    F.grid_sample(torch.tensor(x), places, align_corners=False).backward(torch.tensor(weights))
    gradient = Predictor(network, backend).gradient({"x": x, "g": grid}, output, weights, "g")[1]
    assert_within(gradient, places.grad.numpy(), 1e-4)


@pytest.mark.parametrize(("op", "gates"), [("GRU", 3), pytest.param("LSTM", 4, marks=full)])
def test_a_recurrence_with_a_length_for_each_row(op, gates):
    body = f"""t = Transpose<perm=[1,0,2]>(x)
        s, h = {op}<hidden_size=2, direction="bidirectional">(t, w, r, , n)
        y = Transpose<perm=[2,0,1,3]>(s)  z = Transpose<perm=[1,0,2]>(h)"""
    ports = "(float[N,3,2] x, int32[N] n) => (float[] y, float[] z)"
    file = written(ports, body, w=(2, 2 * gates, 2), r=(2, 2 * gates, 2))
    assert_agrees(file, [noise(3, 3, 2), np.array([3, 1, 2], np.int32)])


@pytest.mark.parametrize("stride", [2, pytest.param(1, marks=full)])
def test_one_image_is_pooled_and_unpooled(stride):
    window = f"kernel_shape=[2,2], strides=[{stride},{stride}], pads=[1,1,1,1]"
    body = f"p, i = MaxPool<{window}>(x)  q = CumSum(p, three)  y = MaxUnpool<{window}>(q, i)"
    assert_agrees(model((2, 4, 4), body, rows=1), [noise(3, 2, 4, 4)], row_by_row=True)
    assert "count across the rows" in refusal(model((2, 4, 4), body))


@pytest.mark.parametrize("mode", ["avg", pytest.param("max", marks=full)])
def test_regions_of_one_image(mode):
    body = f'r = RoiAlign<mode="{mode}", output_height=2, output_width=3, sampling_ratio=2>(x, boxes, of)'
    stored = {"boxes": [[0.3, 1, 4, 3.5], [-3, 2, 9, 2.2]], "of": [0, 0], "flat": [1, -1]}
    file = model((2, 5, 6), f"{body}  y = Reshape(r, flat)", rows=1, **stored)
    assert_agrees(file, [noise(2, 2, 5, 6)], row_by_row=True)


def test_the_tables_of_rotary_positions_do_not_train():
    ports = "(float[N,2,3,4] x, int64[N,3] at) => (float[] y)"
    file = written(
        ports, "a = MatMul(x, w)  y = RotaryEmbedding(a, c, s, at)", 23, w=(4, 4), c=(5, 2), s=(5, 2)
    )
    found = assert_agrees(file, [noise(2, 2, 3, 4), np.array([[0, 1, 2], [4, 4, 3]])])
    assert not {"Embedding", "Parameter"} & set(kinds(found).split())


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("i = NonZero(x)  y = Cast<to=1>(i)", "`i` (NonZero) has a shape that depends on the values"),
        ("y = RandomNormalLike(x)", "draws random numbers"),
        ("s = SplitToSequence(x)  y = SequenceAt(s, one)", "works on sequences"),
        ("q = QuantizeLinear(x, half)  y = DequantizeLinear(q, half)", "works on quantised"),
        (f"c = Greater(x, half)  y = If<{BRANCHES}>(c)", "chooses what to run from the values"),
        (f"c = Greater(three, one)  y = Loop<body={TWICE}>(, c, x)", "has over 100 steps"),
        ("i = ArgMax<axis=1>(x)  y = Gather(x, i)", "works across the rows"),
        ("i = ArgMax<axis=1>(x)  y = GatherND(x, i)", "works across the rows"),
        ("i = ArgMax<axis=1>(x)  y = ScatterND(x, i, x)", "works across the rows"),
        ("y = Trilu(x)", "differs from one row of the batch to the next"),
        (f"c = Less(one, three)  y = If<{BRANCHES.replace('Sin', 'NonZero')}>(c)", "holds `p` (NonZero)"),
    ],
)  # fmt: skip
def test_what_layers_cannot_say_is_refused_with_the_reason(body, words):
    assert words in refusal(model((4,), body))


def assigned(x):
    y = x.clone()
    y[:, 1] = x[:, 0].sin()
    return y


def warped(x):
    grid = F.affine_grid(x[:, 0, :2, :3], x.shape, align_corners=False)
    return F.grid_sample(x, grid, align_corners=False)


def routed(x):
    shares, chosen = x.topk(2, -1)
    return torch.zeros_like(x).scatter(-1, chosen, shares.softmax(-1)) + F.one_hot(x.argmax(-1), 5)


@full
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("function", [assigned, warped, routed])
def test_as_pytorch_exports_them(function, dynamo, tmp_path):
    class Module(torch.nn.Module):
        def forward(self, x):
            return function(x)

    batch = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    given, path = (torch.tensor(noise(2, 3, 4, 5)),), tmp_path / "model.onnx"
    settings = {"input_names": ["x"], "external_data": False, "opset_version": 20}
    torch.onnx.export(Module().eval(), given, path, dynamo=dynamo, **settings, **batch)
    assert_agrees(path.read_bytes(), [noise(5, 3, 4, 5)])
