import numpy as np
import pytest

from engine import Graph, gradients, layers, ops
from engine.backends.cuda.backend import CudaBackend
from engine.backends.numpy import NumpyBackend
from engine.core.session import Planned, Session
from engine.ops import attention
from tests.engine.support.oracle import assert_layer_agrees
from tests.support.data import assert_within


@pytest.fixture
def blockwise(monkeypatch):
    def switch():
        monkeypatch.setattr(attention, "MAX_SCORES_KEPT", 0)
        monkeypatch.setattr(attention, "BLOCK_LENGTH", 4)

    return switch


@pytest.mark.parametrize(
    ("is_causal", "shapes"), [(True, [(2, 11, 6)]), (False, [(2, 7, 6), (2, 13, 6), (2, 13, 6)])]
)
def test_blocks_agree_with_pytorch(backend, blockwise, is_causal, shapes):
    blockwise()
    assert_layer_agrees(backend, layers.MultiheadAttention(2, is_causal=is_causal), shapes)


def traced(shape, real, is_causal, dropout):
    with Graph(3).as_default():
        mask = None if real is None else ops.constant(real)
        feeds = [ops.placeholder(shape) for _ in range(3)]
        result = attention.attend(*feeds, mask, is_causal, dropout)
        return [result, *gradients(ops.sum(result * result), feeds)], feeds


@pytest.mark.parametrize("is_causal", [False, True])
def test_blocks_have_the_masks_and_the_dropout_of_the_whole(blockwise, is_causal):
    shape, real = (3, 10, 2, 5), np.array([np.arange(10) < 7, np.arange(10) > 4, np.arange(10) >= 0])
    arrays = np.random.default_rng(0).standard_normal((3, *shape))

    def run():
        outputs, feeds = traced(shape, real, is_causal, 0.3)
        return Session(NumpyBackend()).compile(outputs, feeds).run(dict(zip(feeds, arrays, strict=True)))

    whole = run()
    blockwise()
    for ours, expected in zip(run(), whole, strict=True):
        assert_within(ours, expected, 1e-5)


def test_memory_grows_with_the_length_and_not_with_its_square():
    short, long = (
        Planned(CudaBackend.target, *traced((1, length, 1, 64), None, True, 0.1)).plan.arena_bytes
        for length in (2048, 8192)
    )
    assert long < 4.2 * short and long < 8192 * 8192 * 4 / 8
