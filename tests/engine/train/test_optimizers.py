import numpy as np
import pytest
import torch

from engine import EngineError, Graph, Parameter, ops
from engine.core.session import Session
from engine.train import make_optimizer
from engine.train.optimizers import Step
from engine.train.weight_update import Updater
from tests.support.data import assert_within

CASES = [
    {"type": "SGD", "lr": 0.1},
    {"type": "SGD", "lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1},
    {"type": "SGD", "lr": 0.1, "momentum": 0.8, "nesterov": True},
    {"type": "Adam"},
    {"type": "Adam", "lr": 0.05, "betas": [0, 0.9], "eps": 0.01, "weight_decay": 0.1},
    {"type": "Adam", "amsgrad": True, "betas": [0.5, 0.5]},
    {"type": "AdamW", "lr": 0.05, "weight_decay": 0.3},
    {"type": "RMSprop"},
    {"type": "RMSprop", "alpha": 0.9, "momentum": 0.7, "centered": True, "weight_decay": 0.1},
    {"type": "Adagrad"},
    {"type": "Adagrad", "lr_decay": 0.2, "initial_accumulator_value": 0.5, "weight_decay": 0.1},
]


def torch_optimizer(config, params):
    settings = {
        key: tuple(map(float, v)) if key == "betas" else v for key, v in config.items() if key != "type"
    }
    return getattr(torch.optim, config["type"])(params, **settings)


@pytest.mark.parametrize("config", CASES, ids=str)
def test_twenty_steps_of_given_gradients_agree_with_pytorch(backend, config):
    random = np.random.default_rng(0)
    start = (random.standard_normal((7, 19)) * 0.01).astype(np.float32)
    ours, theirs = Parameter(start), torch.tensor(start, requires_grad=True)
    updater, peer = Updater(make_optimizer(config), {"w": ours}), torch_optimizer(config, [theirs])
    with Graph().as_default():
        grad, count = ops.placeholder(start.shape), ops.placeholder((), "float64")
        settings = (
            ops.constant(value, "float64") for value in (updater.optimizer.lr, updater.optimizer.inertia)
        )
        session = Session(backend)
        step = session.compile([], [grad, count], updater.update({"w": grad}, Step(count, *settings)))
    for number in range(1, 21):
        theirs.grad = torch.from_numpy(random.standard_normal(start.shape).astype(np.float32))
        step.run({grad: theirs.grad.numpy(), count: number})
        peer.step()
        assert_within(session.read(ours), theirs.detach(), 1e-5)


@pytest.mark.parametrize("kind", sorted({config["type"] for config in CASES}))
def test_defaults_are_pytorchs(kind):
    config = make_optimizer({"type": kind}).config()
    defaults = torch_optimizer({"type": config.pop("type")}, [torch.zeros(1)]).defaults
    assert config == {key: list(defaults[key]) if key == "betas" else defaults[key] for key in config}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"type": "adam"}, "Did you mean `Adam`"),
        ({"lr": 0.1}, "needs a `type`. Choose from `SGD`"),
        ({"type": "SGD", "momentun": 0.9}, "Did you mean `momentum`"),
        ({"type": "SGD", "lr": -1}, "`lr` of SGD must be a number at least 0"),
        ({"type": "SGD", "lr": "fast"}, "not 'fast'"),
        ({"type": "SGD", "nesterov": True}, "needs a `momentum`"),
        ({"type": "Adam", "betas": [0.9, 1]}, "below 1"),
    ],
)
def test_bad_settings_are_refused_by_name(config, message):
    with pytest.raises(EngineError, match=message):
        make_optimizer(config)
