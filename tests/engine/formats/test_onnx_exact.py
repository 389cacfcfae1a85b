"""Whole numbers, float64, n-grams and trees, where a result that is merely close would be wrong."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from engine.document import setup
from tests.engine.formats.exports import called, loaded_module, onnx_file
from tests.engine.formats.onnx_support import assert_agrees, imported, noise, ours, theirs, written
from tests.engine.formats.test_onnx_refusals import refusal

full = pytest.mark.full
DEVICES = ["numpy", pytest.param("cpu", marks=full)]
BITWISE = {
    "BitwiseAnd(a, b)": np.bitwise_and,
    "BitwiseOr(a, b)": np.bitwise_or,
    "BitwiseXor(a, b)": np.bitwise_xor,
    "BitwiseNot(a)": lambda a, b: ~a,
    'BitShift<direction="LEFT">(a, b)': np.left_shift,
    'BitShift<direction="RIGHT">(a, b)': np.right_shift,
}


def assert_equal(file, arrays, device="numpy"):
    wide = [each.astype(np.int64) if each.dtype.kind in "iu" else each for each in arrays]
    with np.errstate(all="ignore"):
        (value,) = ours(imported(file), wide, device)
    np.testing.assert_array_equal(value, theirs(file, arrays)[0])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["int64", "int32", pytest.param("uint8", marks=full)])
def test_bits_over_the_whole_range_of_a_type(dtype, device):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    drawn = np.random.default_rng(0).integers(low, high, 8, dtype).tolist()
    values = [low, high, 0, 1, 7, 8, 31, 32, 63, 64, max(low, -1), *drawn]
    a, b = np.array([*itertools.product(values, values)], dtype).T
    nodes = " ".join(f"y{number} = {op}" for number, op in enumerate(BITWISE))
    outputs = ", ".join(f"{dtype}[N] y{number}" for number in range(len(BITWISE)))
    file = written(f"({dtype}[N] x, {dtype}[N] b) => ({outputs})", f"a = Identity(x) {nodes}")
    found = ours(imported(file), [a.astype(np.int64), b.astype(np.int64)], device)
    for value, (op, function) in zip(found, BITWISE.items(), strict=True):
        np.testing.assert_array_equal(value, function(a, b), op)


@pytest.mark.parametrize(("source", "dtype"), [("ArgMax<axis=1>(x)", "int64"), ("Neg(x)", "int32")])
def test_a_shift_has_the_width_of_what_it_shifts(source, dtype):
    body = f'a = {source}  y = BitShift<direction="LEFT">(a, by)'
    file = written(f"(int32[N,2] x) => ({dtype}[] y)", body, by=np.array(31, dtype))
    (value,) = ours(imported(file), [np.array([[0, 3]])])
    assert value.tolist() == ([[2**31]] if dtype == "int64" else [[0, -(2**31)]])


@pytest.mark.parametrize(
    ("kind", "body", "x"),
    [
        ("int64", 'a = BitShift<direction="RIGHT">(x, n)  y = BitwiseXor(a, x)', [2**63 - 77, -(3**39), 5]),
        ("float", "a = Cast<to=11>(x)  b = Exp(a)  c = Sqrt(b)  d = Log(c)  e = Tanh(d)  y = Cast<to=1>(e)",
            np.float32([2**-30, -(2**-28)])),
    ],
)  # fmt: skip
def test_both_exports_of_an_import_are_as_exact(kind, body, x):
    found, x = imported(written(f"({kind}[N] x) => ({kind}[] y)", body, n=3)), np.array(x)
    network = setup(found.graph).network
    network.set_states(found.weights)
    expected = x >> 3 ^ x if kind == "int64" else x / 2
    (by_torch,) = called(loaded_module(found.graph, network), {"x": x})
    for value in (theirs(onnx_file(found.graph, network), [x])[0], by_torch.numpy()):
        assert (abs(value - expected) <= (0 if kind == "int64" else 1e-6 * abs(x))).all()


def test_a_stored_mask_may_have_any_bits():
    body = "m = BitwiseNot(mask)  y = BitwiseXor(x, m)"
    file = written("(int64[N,2] x) => (int64[] y)", body, mask=[0x123456789ABCDEF1, -3])
    assert_equal(file, [np.array([[2**63 - 1, 5], [-77, -(2**63)]])])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["int64", "float"])
def test_powers_of_whole_numbers(kind, device):
    pairs = [(3, 33), (-2, 63), (0, 0), (0, 64), (-1, 1001), (-1, -3), (1, -2), (5, -1), (-7, 3), (-1, 2**40)]
    if kind == "float":
        roots = [(root**4, power) for root in range(2, 99) for power in (0.25, 0.5, 1.5)]
        pairs += [*roots, (10, 2.3), (8, 1 / 3), (2, -1e-12), (99, 0.5), (0, 0.5)]
    a, b = zip(*pairs, strict=True)
    file = written(f"(int64[N] a, {kind}[N] b) => (int64[] y)", "y = Pow(a, b)")
    assert_equal(file, [np.array(a), np.array(b, np.float32 if kind == "float" else np.int64)], device)


@pytest.mark.parametrize("device", DEVICES)
def test_float64_keeps_the_digits_that_float32_would_lose(device):
    body = """c = Constant<value = double {123456789.123456789}>()
        a = Cast<to=11>(x)  b = Add(a, c)  d = Sub(b, c)  y = Cast<to=1>(d)"""
    assert_equal(written("(float[N,4] x) => (float[] y)", body), [noise(3, 4)], device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("op", "function"), [("Expm1", np.expm1), ("Log1p", np.log1p)])
def test_float64_near_zero(op, function, device):
    body, x = f"a = Cast<to=11>(x)  b = {op}(a)  y = Cast<to=1>(b)", np.float32([1e-30, -1e-12, 0, -0.7, 30])
    (value,) = ours(imported(written("(float[N] x) => (float[] y)", body, 29)), [x], device)
    np.testing.assert_allclose(value, function(x), 1e-6)


@pytest.mark.parametrize(
    ("rest", "words"),
    [("y = Exp(a)", "`y` (output) is of type float64"), ("y = Erf(a)", "`y` (Erf) computes with float64")],
)
def test_other_float64_is_refused(rest, words):
    assert words in refusal(written("(float[N,4] x) => (double[] y)", f"a = Cast<to=11>(x)  {rest}"))


@pytest.mark.parametrize(("mode", "minimum", "skips"), [("TF", 1, 0), ("IDF", 2, 1), ("TFIDF", 1, 9)])
def test_n_grams(mode, minimum, skips):
    body = f"""y = TfIdfVectorizer<mode="{mode}", min_gram_length={minimum}, max_gram_length=3,
        max_skip_count={skips}, ngram_counts=[0,2,6], pool_int64s=[0,2, 1,1, 2,0, 0,1,2],
        ngram_indexes=[4,0,3,1,2], weights=[0.5,2.0,3.0,0.25,8.0]>(x)"""
    tokens = np.random.default_rng(0).integers(0, 3, (20, 7))
    assert_equal(written("(int64[N,7] x) => (float[] y)", body), [tokens])


@pytest.mark.parametrize(("aggregate", "targets"), [(1, 3), (0, 3), (2, 1), (3, 1)])
def test_trees_with_every_mode_and_missing_values(aggregate, targets):
    """Four full trees of seven nodes."""
    random, nodes = np.random.default_rng(aggregate), np.arange(28)
    tree, place = np.divmod(nodes, 7)
    is_last, members = place > 2, np.float32([1, 3, np.nan, 2, np.nan, 4, np.nan, 2, np.nan])
    first = np.where(is_last, 8 * tree + 2 * (place - 3), 7 * tree + 2 * place + 1)
    node = helper.make_node(
        "TreeEnsemble", ["x"], ["y"], domain="ai.onnx.ml", aggregate_function=aggregate, n_targets=targets,
        tree_roots=nodes[::7], nodes_featureids=random.integers(0, 3, 28),
        nodes_modes=numpy_helper.from_array(np.uint8((place + tree) % 7)),
        nodes_splits=numpy_helper.from_array(np.float32(random.integers(1, 4, 28))),
        nodes_truenodeids=first, nodes_falsenodeids=first + 1,
        nodes_trueleafs=is_last * 1, nodes_falseleafs=is_last * 1,
        nodes_missing_value_tracks_true=random.integers(0, 2, 28),
        membership_values=numpy_helper.from_array(members),
        leaf_targetids=random.integers(0, targets, 32),
        leaf_weights=numpy_helper.from_array(np.float32(random.permutation(32))),
    )  # fmt: skip
    file = written("(float[N,3] x) => (float[] y)", "y = Identity(x)")
    file.graph.node[0].CopyFrom(node)
    file.opset_import.append(onnx.OperatorSetIdProto(domain="ai.onnx.ml", version=5))
    assert_equal(file, [np.float32([*itertools.product([1, 2, 3, 4, np.inf, np.nan], repeat=3)])])


def test_a_scan_of_opset_8_sees_one_sample():
    step = """g (float[2] h, float[2] e) => (float[2] k, float[] o)
        { a = MatMul(h, w)  k = Add(a, e)  o = ReduceSum(k) }"""
    body = f'y, z = Scan<num_scan_inputs=1, directions=[1], body={step}>("", s, x)'
    file = written("(float[N,2] s, float[N,3,2] x) => (float[] y, float[] z)", body, 8, w=(2, 2))
    assert_agrees(file, [noise(4, 2), noise(4, 3, 2, seed=1)])


def test_a_computed_negative_token_counts_from_the_end():
    file = written("(int64[N,2] x) => (float[] y)", "i = Sub(x, four)  y = Gather(w, i)", four=4, w=(4, 3))
    assert_equal(file, [np.array([[0, 3], [4, 7]])])
