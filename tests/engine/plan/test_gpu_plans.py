"""What a GPU's plan launches and reads, and that joining its kernels changes no result."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.gpu_plans import launches, step_plan, transformer_of
from benchmarks.workloads import document
from engine import Graph, gradients, layers, ops
from engine.backends.cuda.backend import CudaBackend
from engine.backends.cuda.module import Module
from engine.backends.numpy import NumpyBackend
from engine.checks.training import build
from engine.core.session import Planned, Session
from engine.kernels.index import trip_count
from engine.kernels.library_calls import AttentionCall, as_product, call_of
from engine.ops.normalization import standardize
from engine.ops.slicing import narrow
from tests.engine.support.cuda_host import ptx_of, require_compilers
from tests.engine.support.fake_gpu import fake_backend
from tests.engine.support.oracle import assert_op_agrees
from tests.support.data import assert_within, chain, layer
from tests.support.sweeping import sampled


def planned(function, *shapes):
    with Graph().as_default():
        feeds = [ops.placeholder(shape) for shape in shapes]
        return Planned(CudaBackend.target, [function(*feeds)], feeds).plan


@pytest.fixture(scope="module")
def resnet20():
    return step_plan(build(document("resnet20")), 64, "tf32")


def test_resnet20_takes_at_most_180_launches(resnet20):
    assert launches(resnet20) <= 180


def test_batch_norm_reads_its_input_once_for_its_statistics_and_once_to_apply_them(resnet20):
    first, second, *_ = (number for number, kernel in enumerate(resnet20.kernels) if kernel.library)
    (convolved,) = resnet20.kernels[first].writes
    passes = [
        kernel
        for kernel in resnet20.kernels[first + 1 : second]
        if any(trip_count(v.loops) == convolved.size for v in kernel.views if v.buffer is convolved)
    ]
    assert [len(kernel.passes) for kernel in passes] == [1, 1]


def test_a_convolution_reads_its_weight_where_it_is_kept_and_writes_what_the_update_reads(resnet20):
    calls = list(filter(None, map(call_of, resnet20.kernels)))
    updated = {
        buffer for number in max(resnet20.launches, key=len) for buffer in resnet20.kernels[number].reads
    }
    assert len(calls) == 62 and all(views["weight"].buffer in updated for _, views in calls)


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
@pytest.mark.parametrize("masked", [False, True])
def test_a_recurrence_takes_at_most_four_launches_a_position(kind, masked):
    tokens = layer("x", "Input", shape=[40], dtype="int64")
    embed = layer("embed", "Embedding", num_embeddings=50, embedding_dim=32, padding_idx=0)
    start = [tokens, embed] if masked else [layer("x", "Input", shape=[40, 32])]
    plan = step_plan(
        build(chain(*start, layer("rnn", kind, hidden_size=256), layer("pool", "Mean", axis=0))), 64, "tf32"
    )
    assert 2 <= sum(plan.kernels[launch.start].time is not None for launch in plan.launches) <= 4


@pytest.mark.parametrize("shape", [(32, 4, 128, 128), (64, 10), (7, 33, 769), (16, 4096), (512, 30000)])
@pytest.mark.parametrize("kind", [layers.Softmax, layers.LogSoftmax, layers.LayerNorm, layers.RMSNorm])
def test_a_softmax_or_a_norm_of_rows_is_one_launch(kind, shape):
    assert launches(planned(kind().setup(shape[1:]), shape)) == 1


def test_attention_multiplies_all_its_heads_in_one_call():
    plan = step_plan(build(transformer_of(128)), 32, "tf32")
    products = [kernel for kernel in plan.kernels if kernel.contraction and "self_attn" in kernel.label]
    batches = [as_product(kernel).batches for kernel in products if kernel.library == "tf32"]
    assert len(batches) == len(products) and batches.count(32 * 4) == 2 * 6


def test_attention_in_bf16_keeps_no_scores_in_memory():
    plan = step_plan(build(transformer_of(256)), 32, "bf16")
    calls = [called[0] for called in map(call_of, plan.kernels) if called]
    forward = AttentionCall(32, 4, 256, 256, 32, is_causal=False, has_bias=False)
    assert calls == [forward] * 2 + [replace(forward, is_gradient=True)] * 2
    assert max(buffer.size for buffer in plan.offsets) < 32 * 4 * 256 * 256


def test_an_embeddings_gradient_works_in_proportion_to_the_tokens():
    def work(tokens):
        with Graph().as_default():
            table, rows = ops.placeholder((30000, 128)), ops.placeholder((tokens,), "int64")
            grad = ops.placeholder((tokens, 128))
            (found,) = gradients(ops.sum(ops.gather(table, rows) * grad), [table])
            plan = Planned(CudaBackend.target, [found], [rows, grad]).plan
        assert "atomic" not in Module(plan).source
        kernels = [kernel for kernel in plan.kernels if kernel.places]
        longest = max(kernel.work // trip_count(kernel.loops) for kernel in kernels)
        return sum(kernel.work * len(kernel.nodes) for kernel in kernels) / (tokens * 128), longest

    (few, short), (many, long) = work(2**11), work(2**18)
    assert many < 1.5 * few < 100 and short == long


@pytest.mark.parametrize("count", [1, 2, 31, 33, 256, 257, 1025, 9000])
@pytest.mark.parametrize("rows", [1, 3, 500])
def test_a_sorted_scatter_agrees_with_pytorch(count, rows):
    picks = np.random.default_rng(count).integers(rows, size=count)
    backend = NumpyBackend(CudaBackend.target)
    assert_op_agrees(backend, [(rows, 3), picks], ops.gather, lambda table, picks: table[picks])


@pytest.mark.parametrize(("width", "start", "is_vector"), [(512, 0, True), (510, 0, False), (512, 2, False)])
def test_a_large_map_moves_16_bytes_at_a_time_where_they_are_aligned(width, start, is_vector):
    require_compilers()
    plan = planned(lambda a: ops.relu(narrow(a, 1, start, start + width)), (1024, 520))
    ptx = ptx_of(Module(plan).source, "compute_80")
    assert ("ld.global.nc.v4" in ptx, "st.global.v4" in ptx) == (is_vector, width % 4 == 0)


@pytest.mark.parametrize("outlier", [0, 1e4])
def test_statistics_in_one_pass_survive_a_large_mean_and_an_outlier(outlier):
    x = np.random.default_rng(0).standard_normal((16, 3, 32, 32), np.float32) + 1000
    x[8, :, 16, 16] += outlier
    with Graph().as_default():
        feed = ops.placeholder(x.shape)
        _, mean, variance = standardize(feed, (0, 2, 3), 1e-5)
    found = Session(fake_backend()).compile([variance, mean], [feed]).run({feed: x})
    for ours, theirs in zip(
        found, torch.var_mean(torch.from_numpy(x).double(), (0, 2, 3), correction=0), strict=True
    ):
        assert_within(ours.ravel(), theirs.numpy(), 1e-5)


def random_step(random, x, earlier):
    axis, other = int(random.integers(x.ndim)), earlier[random.integers(len(earlier))]
    axes, half = tuple(sorted({axis, int(random.integers(x.ndim))})), x.shape[axis] // 2

    def gated():
        first, second = ops.split(x * 2, [half, half], axis)
        return ops.concat([ops.sigmoid(first) * second, first], axis)

    steps = [
        lambda: ops.softmax(x, axis) * x.shape[axis],
        lambda: ops.log_softmax(x, axis),
        lambda: standardize(x, axes, 0.1)[0],
        lambda: x - ops.mean(ops.tanh(x), axes, keepdims=True),
        lambda: ops.sigmoid(x) + (other if other.shape == x.shape else ops.mean(other)),
        lambda: x.transpose(random.permutation(x.ndim).tolist()),
        lambda: x.reshape(random.permutation(x.shape).tolist()),
        lambda: ops.pad(x, [(int(each == axis), 0) for each in range(x.ndim)]),
        lambda: ops.mean(x, axis, keepdims=True) + 1,
        lambda: gated() if x.shape[axis] == 2 * half else x,
    ]
    return steps[random.integers(len(steps))]()


@pytest.mark.parametrize("seed", [sampled(seed, quick=seed < 60) for seed in range(600)])
def test_random_chains_of_maps_and_reductions_agree_with_the_reference(seed):
    """Every sixth runs as CUDA source."""
    random = np.random.default_rng(seed)
    shape = [*random.choice([2, 3, 4, 6], random.integers(1, 4)), random.choice([4, 8, 37, 260, 2304])]
    with Graph().as_default():
        values = [feed := ops.placeholder(random.permutation(shape).tolist())]
        for _ in range(5):
            values.append(random_step(random, values[-1], values))
        weights = ops.constant(random.standard_normal(values[-1].shape), "float32")
        outputs = [values[-1], values[2], *gradients(ops.sum(values[-1] * weights) + ops.sum(feed), [feed])]
    feeds = {feed: random.standard_normal(feed.shape)}
    backend = (
        NumpyBackend(CudaBackend.target) if seed % 6 else fake_backend(threads_wanted=2 ** (6 + seed % 13))
    )
    ours, reference = (Session(b).compile(outputs, [feed]).run(feeds) for b in (backend, NumpyBackend()))
    for found, expected in zip(ours, reference, strict=True):
        assert_within(found, expected, 1e-4)
