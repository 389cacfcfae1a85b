"""With a cache of a few elements, small networks are planned as large ones are."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.workloads import document, random_data, trainer_for
from engine import Graph, ops
from engine.backends.cpu.backend import CpuBackend
from engine.backends.numpy import NumpyBackend
from engine.checks import check_training
from engine.checks.training import build
from engine.core.session import Session
from engine.kernels.index import Pieces
from tests.engine.support.networks import every_part
from tests.support.data import chain, layer

NETWORKS = {
    "images": every_part(),
    "attention": chain(
        layer("x", "Input", shape=[5, 8]),
        layer("encoder", "TransformerEncoderLayer", nhead=2, dim_feedforward=12),
        layer("flat", "Flatten"),
        layer("head", "Linear", out_features=3),
    ),
    "recurrence": chain(
        layer("x", "Input", shape=[6, 3]),
        layer("lstm", "LSTM", hidden_size=4, bidirectional=True),
        layer("gru", "GRU", hidden_size=3),
        layer("wide", "RNN", hidden_size=256),
        layer("flat", "Flatten"),
        layer("head", "Linear", out_features=3),
    ),
}


def cramped(threads):
    backend = CpuBackend(threads)
    backend.target = replace(backend.target, cache_elements=1000)
    return backend


@pytest.mark.parametrize("name", NETWORKS)
def test_steps_in_pieces_agree_with_the_reference(name):
    assert check_training(build(NETWORKS[name]), cramped(3), 32)["change"] <= 1e-3


@pytest.mark.parametrize("mixes_rows", [False, True])
def test_a_recurrence_is_cut_into_groups_only_if_its_rows_keep_apart(mixes_rows):
    random = np.random.default_rng(0)
    steps, weight = random.standard_normal((9, 32, 32), np.float32), random.random((32, 32), np.float32) / 32
    expected = np.zeros((32, 32), np.float32)
    for given in steps:
        expected = np.tanh(given + (expected.T if mixes_rows else expected) @ weight.T)
    backend = CpuBackend(2)
    with Graph().as_default():
        (last,), _ = ops.scan(
            lambda state, given, w: [
                ops.tanh(given + ops.linear(state.transpose() if mixes_rows else state, w))
            ],
            [ops.zeros((32, 32))],
            [ops.constant(steps)],
            [ops.constant(weight)],
        )
        compiled = Session(backend).compile([last])
        assert any(kernel.row_groups for kernel in compiled.plan.kernels) != mixes_rows
        np.testing.assert_allclose(compiled.run()[0], expected, atol=1e-5)


def test_the_gradients_of_an_lstm_s_gates_take_the_gates_memory():
    network = build(document("lstm"))
    plan = trainer_for(network, random_data(network, 64), 64, NumpyBackend(CpuBackend.target)).plan(64)
    gates, gradients = (start for buffer, start in plan.offsets.items() if buffer.size == 64 * 64 * 512)
    assert gates == gradients


def test_the_number_of_threads_changes_no_bit():
    results = []
    for threads in (1, 3):
        network = build(every_part())
        network.initialize(0)
        trainer = trainer_for(network, random_data(network, 64), 32, cramped(threads))
        assert any(isinstance(kernel.time, Pieces) for kernel in trainer.plan(32).kernels)
        trainer.advance(2)
        results.append(trainer.weights())
    np.testing.assert_equal(*results)


def test_an_image_that_is_only_pooled_never_leaves_the_cache():
    network = build(document("cnn"))
    plan = trainer_for(network, random_data(network, 128), 128, NumpyBackend(CpuBackend.target)).plan(128)
    assert max(buffer.size for buffer in plan.offsets) < 128 * 32 * 28 * 28 / 2
