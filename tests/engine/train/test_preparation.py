"""What depends on the weights alone runs once for each change to them, and is never out of date."""

import numpy as np
import pytest
import torch

from engine.backends.cpu.backend import CpuBackend
from engine.backends.numpy import NumpyBackend
from engine.checks.training import build
from engine.core.session import Session
from engine.train import Examples, Predictor, Trainer, make_loss, make_optimizer
from engine.train.weight_update import Averaging
from tests.engine.support.twin import twin_of
from tests.support.data import assert_within, chain, layer

MODEL = chain(
    layer("x", "Input", shape=[32, 8, 8]),
    layer("tiled", "Conv2d", out_channels=32, kernel_size=3, padding=1),
    layer("act", "ReLU"),
    layer("plain", "Conv2d", out_channels=8, kernel_size=1),
    layer("norm", "BatchNorm2d"),
    layer("last", "Conv2d", out_channels=4, kernel_size=1),
    layer("flat", "Flatten"),
    layer("head", "Linear", out_features=3),
)
X = np.random.default_rng(0).standard_normal((16, 32, 8, 8), np.float32)


class Counting(NumpyBackend):
    """Interprets a CPU's plans, and notes each one that it runs."""

    def __init__(self, max_prepared_bytes=CpuBackend.max_prepared_bytes):
        super().__init__(CpuBackend.target)
        self.max_prepared_bytes, self.plans, self.runs = max_prepared_bytes, [], []

    def load(self, plan, externals):
        self.plans.append(plan)
        replay = super().load(plan, externals)
        return lambda times: (self.runs.append(plan), replay(times))

    @property
    def preparations(self):
        return sum(self.runs.count(plan.preparation.plan) for plan in self.plans if plan.preparation)


def network_from(seed):
    network, random = build(MODEL), np.random.default_rng(seed)
    network.initialize(seed)
    names = ("weight", "bias", "running_mean", "running_var")
    network.set_states({f"norm.{name}": random.uniform(0.5, 2, 8) for name in names}, strict=False)
    return network


def predicted(predictor, batch_size=8):
    return predictor.run(Examples({"x": X}), batch_size)["head"]


def assert_as_in_pytorch(outputs, states):
    (network := build(MODEL)).set_states(states)
    with torch.no_grad():
        assert_within(outputs, twin_of(network).eval()(torch.from_numpy(X)).numpy(), 1e-5)


def test_it_runs_once_for_many_batches_and_again_after_each_assignment():
    network, backend = network_from(0), Counting()
    predictor = Predictor(network, backend)
    for count, name in enumerate(["tiled.weight", "norm.running_var", "norm.weight"], 1):
        for _ in range(2):
            assert_as_in_pytorch(predicted(predictor), network.get_states())
        assert backend.preparations == count
        (variable := network.named_states()[name]).set_value(variable.numpy() * 2)


@pytest.mark.parametrize("averaging", [None, Averaging(0.5)])
def test_predictions_follow_training(averaging):
    network = network_from(0)
    trainer = Trainer(
        network,
        Examples({"x": X}, {"head": np.arange(len(X)) % 3}),
        loss=make_loss({"type": "CrossEntropyLoss"}),
        optimizer=make_optimizer({"type": "SGD", "lr": 0.01}),
        batch_size=8,
        averaging=averaging,
        device=(backend := Counting()),
    )
    apart = Predictor(network, "cpu")
    for _ in range(3):
        trainer.advance(1)
        assert_as_in_pytorch(predicted(trainer.predictor), trainer.weights())
        assert_as_in_pytorch(predicted(apart), network.get_states())
    assert backend.preparations == 3


def test_networks_and_batch_sizes_take_turns_in_one_block():
    networks, session = [network_from(0), network_from(1)], Session(CpuBackend())
    predictors = [Predictor(network, session) for network in networks]
    for member, batch_size in [(0, 8), (1, 8), (0, 8), (0, 16), (1, 16), (0, 8)]:
        assert_as_in_pytorch(predicted(predictors[member], batch_size), networks[member].get_states())
    assert session.prepared.contents is not None


def test_a_plan_that_was_read_from_disk_prepares_its_own_weights():
    for network in map(network_from, range(2)):
        assert_as_in_pytorch(predicted(Predictor(network, backend := Counting())), network.get_states())
        assert backend.preparations == 1


def test_what_has_no_room_runs_with_each_batch_and_gives_the_same_bits():
    network, roomy, tight = network_from(0), Counting(), Counting(2**16)
    np.testing.assert_array_equal(predicted(Predictor(network, roomy)), predicted(Predictor(network, tight)))
    assert (roomy.preparations, tight.preparations) == (1, 0)


def test_a_batch_norm_runs_inside_the_convolution_before_it():
    predicted(Predictor(network_from(0), backend := Counting()))
    layers = [kernel.label.partition("/")[0] for kernel in backend.plans[-1].kernels]
    assert layers[layers.index("plain") + 1] == "last"


def test_a_batch_norm_keeps_a_small_spread_around_a_large_mean():
    network = build(chain(layer("x", "Input", shape=[1]), layer("head", "BatchNorm1d", eps=0)))
    network.set_states({"head.running_mean": [1e7], "head.running_var": [9.0]}, strict=False)
    x = np.array([[1e7 + 1], [1e7 - 6]], np.float32)
    np.testing.assert_allclose(Predictor(network).run(Examples({"x": x}))["head"], [[1 / 3], [-2]], 1e-6)
