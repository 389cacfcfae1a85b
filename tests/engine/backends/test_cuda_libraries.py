"""What is passed to CuPy, cuBLASLt and cuDNN, and what happens when they refuse."""

import ctypes
import re

import numpy as np
import pytest
import torch
from torch.nn import functional

from engine import EngineError, Graph, gradients, layers, ops
from engine.backends.cuda import cublaslt
from engine.backends.numpy import NumpyBackend
from engine.checks.training import build, trainer_on
from engine.core.session import Session
from engine.kernels.dtypes import narrowed, widened
from engine.ops.attention import attend
from engine.train.first_step_check import LIMITS, Agreement
from tests.engine.support.cuda_host import require_compilers
from tests.engine.support.fake_gpu import fake_backend
from tests.engine.support.networks import every_part
from tests.engine.support.oracle import assert_layer_agrees, assert_op_agrees
from tests.support.data import assert_within


@pytest.fixture(autouse=True)
def _compilers():
    require_compilers()


def test_constants_and_signatures_are_those_of_the_headers():
    from tests.engine.support.fake_cublaslt import constant, declared_types, headers

    ours = {name: value for name, value in vars(cublaslt).items() if name.startswith(("CUDA_", "CUBLAS"))}
    assert len(ours) > 15 and ours == {name: constant(name) for name in ours}
    assert {name: declared_types(name) for name in cublaslt.SIGNATURES} == cublaslt.SIGNATURES
    fields = re.search(r"\{([^{}]*)\} cublasLtMatmulHeuristicResult_t", headers())[1]
    assert re.findall(r"(\w+)(?:\[\d+\])?;", fields) == [
        name for name, _ in cublaslt.HeuristicResult._fields_
    ]
    assert ctypes.sizeof(cublaslt.HeuristicResult) == 96


def test_rounding_to_bf16_is_pytorchs():
    values = np.random.default_rng(0).integers(2**32, size=5000, dtype=np.uint32)
    values[:2500] &= 0xFFFF8000  # halfway cases
    values = values.view(np.float32)
    np.testing.assert_array_equal(widened(narrowed(values)), torch.from_numpy(values).bfloat16().float())


@pytest.mark.parametrize(
    ("shapes", "ours", "theirs"),
    [
        ([(3, 11, 7), (5, 7), (5,)], ops.linear, functional.linear),
        ([(9, 7), (5, 7)], lambda x, w: ops.relu(ops.linear(x, w)), lambda x, w: (x @ w.T).relu()),
        ([(9, 7), (5, 7), (9, 1)], lambda x, w, b: ops.linear(x, w) + b, lambda x, w, b: x @ w.T + b),
        (
            [(9, 7), (5, 7), (9, 8)],
            lambda x, w, c: ops.linear(x, w) + ops.split(c, [3, 5], 1)[1],
            lambda x, w, c: x @ w.T + c[:, 3:],
        ),
        ([(7, 9), (7, 5)], lambda a, b: ops.matmul(a.transpose(), b).transpose(), lambda a, b: b.T @ a),
        (
            [(9, 10), (3, 5)],
            lambda a, b: ops.matmul(ops.split(a, [7, 3], 1)[1], b),
            lambda a, b: a[:, 7:] @ b,
        ),
        ([(2, 3, 5, 7), (7, 4)], ops.matmul, torch.matmul),
    ],
    ids=["bias", "relu", "bias by rows", "addend", "transposed", "offset", "broadcast"],
)
def test_products_agree_with_pytorch(shapes, ours, theirs):
    assert_op_agrees(backend := fake_backend(min_work=0), shapes, ours, theirs)
    assert len(backend.toolkit.cublaslt.epilogues) >= 4  # two or more calls, each also run to warm up


@pytest.mark.parametrize(
    ("layer", "shape", "is_called"),
    [
        (layers.Conv1d(6, 3, stride=2, padding=2, dilation=2), (3, 4, 11), True),
        (layers.Conv2d(6, (3, 2), stride=(2, 1), padding=(1, 0), groups=2), (2, 4, 8, 7), True),
        (layers.Conv3d(3, 2, padding=1), (2, 2, 3, 4, 5), True),
        (layers.ConvTranspose2d(3, 3, stride=2, padding=1, output_padding=1), (2, 4, 5, 3), True),
        (layers.Conv2d(3, 2, padding="same"), (2, 4, 5, 5), False),
    ],
    ids=["1d", "grouped", "3d", "transposed", "uneven padding"],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolutions_agree_with_pytorch(layer, shape, is_called):
    assert_layer_agrees(backend := fake_backend(min_work=0), layer, [shape])
    assert len(set(backend.toolkit.cudnn.executed)) == (3 if is_called else 0)
    assert_layer_agrees(NumpyBackend(backend.target), layer, [shape])


def test_bias_and_relu_are_one_call_and_a_small_product_is_none():
    def launches(rows):
        with Graph().as_default():
            feeds = [ops.placeholder(shape) for shape in [(rows, 128), (128, 128), (128,)]]
            Session(backend := fake_backend()).compile([ops.relu(ops.linear(*feeds))], feeds)
        return set(backend.toolkit.cublaslt.epilogues)

    assert (launches(128), launches(8)) == ({6}, set())


def trained(backend):
    trainer = trainer_on(build(every_part()), backend, 12, 4, type="SGD", lr=0.01)
    trainer.advance(3)
    return trainer


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        ({"products": {"refuses": lambda epilogue: epilogue != 1}}, "cuBLASLt could not fuse a bias"),
        ({"cudnn": {"refuses": "conv_wgrad".__eq__}}, "cuDNN could not be used (No execution plans"),
        ({"products": {"error": 0.05}}, "generated kernels run in fp32 instead"),
        ({"captures": False}, "launched one by one"),
        ({"products": {"refuses": lambda epilogue: True}}, "cuBLASLt could not be used (it has no algorithm"),
    ],
    ids=["epilogue", "engine", "wrong result", "capture", "algorithm"],
)
def test_a_failure_takes_a_slower_way_to_the_same_weights_and_says_so(trouble, said):
    trainer = trained(fake_backend(min_work=0, **trouble))
    assert said in trainer.notes[-1] and len(set(trainer.notes)) == len(trainer.notes)
    weights = trainer.weights()
    for name, expected in trained(NumpyBackend()).weights().items():
        assert_within(weights[name], expected, 1e-4)


@pytest.mark.parametrize("limit", [Agreement(5e-2, 1 - 1e-9), Agreement(1e-6, 0.95)], ids=["cosine", "error"])
@pytest.mark.parametrize(("error", "falls_back"), [(0, False), (0.01, True)])
def test_both_limits_allow_for_what_rounding_does_and_no_more(monkeypatch, limit, error, falls_back):
    monkeypatch.setitem(LIMITS, "bf16", limit)
    assert bool(trained(fake_backend("bf16", min_work=0, products={"error": error})).notes) == falls_back


def test_the_libraries_are_tried_in_fp32_before_generated_kernels():
    backend = fake_backend("tf32", min_work=0, products={"error": 0.05, "errs_in_fp32": False})
    trainer = trained(backend)
    assert [note.rpartition(". ")[2] for note in trainer.notes] == ["The job trains in fp32 instead."]
    assert {kernel.library for kernel in trainer.plan(4).kernels} == {None, "fp32"}


def attention_with_gradients(backend, queries, real, is_causal):
    random = np.random.default_rng(0)
    arrays = [random.standard_normal((3, length, 2, 8), np.float32) for length in (queries, 16, 16, queries)]
    with Graph().as_default():
        *feeds, grad = map(ops.constant, arrays)
        result = attend(*feeds, None if real is None else ops.constant(real), is_causal, 0)
        return Session(backend).compile([result, *gradients(ops.sum(result * grad), feeds)]).run()


PADDED = np.array([np.arange(16) < 7, np.arange(16) > 4, np.arange(16) % 3 > 0])


@pytest.mark.parametrize(
    ("queries", "real", "is_causal"),
    [(16, None, False), (16, None, True), (5, None, True), (5, PADDED, False), (16, PADDED, True)],
    ids=["plain", "causal", "fewer queries", "padded", "padded and causal"],
)
def test_fused_attention_agrees_with_the_plain_one(queries, real, is_causal):
    backend = fake_backend("bf16", min_work=0)
    expected = attention_with_gradients(NumpyBackend(), queries, real, is_causal)
    for each in (backend, NumpyBackend(backend.target)):
        for ours, theirs in zip(
            attention_with_gradients(each, queries, real, is_causal), expected, strict=True
        ):
            assert_within(ours, theirs, 1e-2)  # a few roundings to 8 bits
    assert set(backend.toolkit.cudnn.executed) == {"sdpa", "sdpa_backward"} and not backend.notes


def test_attention_whose_gradient_is_refused_goes_to_batched_products_both_ways():
    backend = fake_backend("bf16", min_work=0, cudnn={"refuses": "sdpa_backward".__eq__})
    found = attention_with_gradients(backend, 16, PADDED, True)
    assert len(backend.notes) == 1 and "cuDNN could not be used" in backend.notes[0]
    assert len(backend.toolkit.cublaslt.epilogues) == 2 * 6
    for ours, theirs in zip(found, attention_with_gradients(NumpyBackend(), 16, PADDED, True), strict=True):
        assert_within(ours, theirs, 1e-2)


@pytest.mark.parametrize(("memory_bytes", "granted"), [(2**33, 2**29 + 1), (2**32, 0)])
def test_cudnns_workspace_follows_the_free_memory(memory_bytes, granted):
    backend = fake_backend(min_work=0, memory_bytes=memory_bytes, cudnn={"workspace": 2**29 + 1})
    assert_layer_agrees(backend, layers.Conv2d(3, 2), [(2, 4, 5, 5)])
    assert backend.toolkit.cudnn.workspaces == {granted}


def test_training_stops_when_generated_kernels_are_wrong_too():
    with pytest.raises(EngineError, match="even in generated fp32 kernels: its outputs differ by"):
        trained(fake_backend(sabotage=("sqrtf(", "fabsf(")))
