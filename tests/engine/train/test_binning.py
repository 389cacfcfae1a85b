import numpy as np
import pytest

from engine.document import setup
from engine.train import Examples, Trainer, make_loss, make_optimizer
from tests.engine.support.oracle import assert_layer_agrees
from tests.support.data import assert_within, chain, layer

RANDOM = np.random.default_rng(0)
X = np.stack(
    [
        RANDOM.lognormal(size=2000),
        RANDOM.integers(0, 3, 2000),
        np.where(RANDOM.random(2000) < 0.9, 0, RANDOM.random(2000)),
        np.zeros(2000),
    ],
    axis=1,
    dtype=np.float32,
)


def trained(x=X, before=(), weights=None, rows=None, **settings):
    layers = [layer("curves", "PiecewiseLinearEmbedding", bins=4, embedding_dim=2), layer("flat", "Flatten")]
    graph = chain(layer("x", "Input", shape=[4]), *before, *layers, layer("head", "Linear", out_features=1))
    network = setup(graph).network
    network.initialize(0)
    if weights:
        network.set_states(weights)
    examples, loss = Examples({"x": x}, {"head": x[:, :1].copy()}, rows), make_loss({"type": "MSELoss"})
    return Trainer(network, examples, loss=loss, optimizer=make_optimizer({"type": "Adam"}), **settings)


def test_bins_are_quantiles_in_which_a_repeated_value_counts_for_little():
    spread, few, mostly_zero, constant = trained().weights()["curves.edges"]
    assert spread == pytest.approx(np.quantile(X[:, 0], np.linspace(0, 1, 5)), rel=0.01)
    assert (few.tolist(), constant.tolist()) == ([0, 1, 2, 2, 2], [0] * 5)
    assert mostly_zero == pytest.approx(np.linspace(0, 1, 5), abs=0.08)


def test_bins_are_cut_from_what_reaches_the_layer_in_the_training_rows():
    rows = np.flatnonzero(X[:, 0] < 1)
    edges = trained(before=[layer("twice", "Scale", factor=2)], rows=rows).weights()["curves.edges"]
    assert_within(edges[0, [0, -1]], 2 * np.quantile(X[rows, 0], [0, 1]), 1e-6)


def test_loaded_and_frozen_bins_stay():
    weights = trained().weights()
    np.testing.assert_equal(trained(X + 5, weights=weights).weights(), weights)
    assert trained(freeze=["curves"]).weights()["curves.edges"].tolist() == [[-3, -1.5, 0, 1.5, 3]] * 4


def test_uneven_and_spare_bins_agree_with_pytorch(backend):
    curves = trained().network.children["curves"]
    assert_layer_agrees(backend, curves, [RANDOM.normal(1, 2, (40, 4)).astype(np.float32)])
