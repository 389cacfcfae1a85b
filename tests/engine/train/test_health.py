import numpy as np
import pytest
import torch

from benchmarks.workloads import random_data, trainer_for
from engine.checks.training import build
from engine.train import Examples, Trainer, make_loss, make_optimizer
from engine.train.step import LOGGED_STEPS
from tests.engine.support.networks import every_part
from tests.engine.support.twin import twin_of
from tests.support.data import assert_identical, chain, layer

GRAPH = chain(
    layer("x", "Input", shape=[5]),
    layer("fc", "Linear", out_features=8),
    layer("relu", "ReLU"),
    layer("head", "Linear", out_features=3),
)


def sgd_trainer(network, inputs, labels, device, **settings):
    loss, optimizer = make_loss({"type": "CrossEntropyLoss"}), make_optimizer({"type": "SGD", "lr": 0.1})
    examples = Examples({"x": inputs}, {"head": labels})
    return Trainer(
        network, examples, loss=loss, optimizer=optimizer, shuffle=False, device=device, **settings
    )


def test_the_figures_agree_with_pytorch(backend):
    network = build(GRAPH)
    network.set_states({"fc.bias": np.float32([-99, -99, -99, 1, 1, 1, 1, 1])}, strict=False)
    (inputs, labels), twin = random_data(network, 20), twin_of(network)
    health = {each.path: each for each in sgd_trainer(network, inputs, labels, backend).health()}

    x, params = torch.from_numpy(inputs), dict(twin.named_parameters())
    torch.nn.functional.cross_entropy(twin(x), torch.from_numpy(labels)).backward()
    active = torch.relu(x @ params["fc.weight"].T + params["fc.bias"]).detach()
    assert (health["relu"].mean, health["relu"].spread) == pytest.approx(
        (active.mean().item(), active.std(correction=0).item()), rel=1e-4
    )
    assert (health["relu"].dead_share, health["relu"].gradient_norm, health["fc"].dead_share) == (
        3 / 8,
        None,
        None,
    )
    for path in ("fc", "head"):
        own = [params[f"{path}.weight"], params[f"{path}.bias"]]
        gradient, weight = (
            torch.nn.utils.get_total_norm(each).item() for each in ([p.grad for p in own], own)
        )
        assert health[path].gradient_norm == pytest.approx(gradient, rel=1e-4)
        assert health[path].update_ratio == pytest.approx(0.1 * gradient / weight, rel=1e-3)


def test_looking_changes_no_bit():
    def trained(look):
        network = build(every_part())
        trainer = trainer_for(network, random_data(network, 18), 4, "cpu")
        for _ in range(4):
            trainer.advance(2)
            look(trainer)
        return trainer.weights() | trainer.state()

    assert_identical(trained(Trainer.health), trained(lambda trainer: None))


def test_a_frozen_layer_has_no_gradient():
    network = build(GRAPH)
    health = sgd_trainer(network, *random_data(network, 20), "cpu", freeze=["fc"]).health()
    assert [each.path for each in health if each.gradient_norm is not None] == ["head"]


def test_every_step_s_loss_is_logged_however_the_steps_are_divided():
    def losses(steps_at_once):
        network = build(GRAPH)
        trainer = sgd_trainer(network, *random_data(network, 2 * LOGGED_STEPS + 41), "cpu", batch_size=2)
        calls = [trainer.advance(steps_at_once)]
        while not calls[-1].epoch_finished:
            calls.append(trainer.advance(steps_at_once))
        return np.concatenate([call.losses for call in calls]), calls[-1].loss

    (at_once, mean), (in_sevens, _) = losses(10_000), losses(7)
    np.testing.assert_array_equal(at_once, in_sevens)
    assert np.average(at_once, weights=[2] * (LOGGED_STEPS + 20) + [1]) == pytest.approx(mean)
