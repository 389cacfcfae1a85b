"""With a cache of a few elements, small networks are planned as large ones are."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.workloads import document, random_data, trainer_for
from engine.backends.cpu.backend import CpuBackend
from engine.backends.numpy import NumpyBackend
from engine.checks import check_training
from engine.checks.training import build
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
