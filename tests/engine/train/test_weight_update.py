import numpy as np
import pytest
import torch
from torch import nn

from engine import EngineError
from engine.document import setup
from engine.train import Examples, Trainer, make_averaging, make_loss, make_optimizer, make_param_group
from tests.support.data import assert_within

GRAPH = {
    "format": 1,
    "layers": [
        {"name": "x", "type": "Input", "config": {"shape": [5]}},
        {"name": "fc", "type": "Linear", "config": {"out_features": 7}},
        {"name": "tanh", "type": "Tanh"},
        {"name": "head", "type": "Linear", "config": {"out_features": 2}},
    ],
}
X, Y = (np.random.default_rng(size).standard_normal((16, size), np.float32) for size in (5, 2))
EXAMPLES = Examples({"x": X}, {"head": Y})
GROUPS = {"fc.bias": {"weight_decay": 0}, "fc": {"lr_scale": 3}, "*": {"lr_scale": 0.5, "weight_decay": 2}}


def trainer_with(device, groups=GROUPS, weights=None):
    network = setup(GRAPH).network
    network.initialize(0)
    if weights:
        network.set_states(weights)
    return Trainer(
        network,
        EXAMPLES,
        loss=make_loss({"type": "MSELoss"}),
        optimizer=make_optimizer({"type": "AdamW", "lr": 0.01, "weight_decay": 0.5}),
        averaging=make_averaging({"decay": 0.8}),
        param_groups={path: make_param_group(config) for path, config in groups.items()},
        device=device,
    )


def test_groups_and_averages_agree_with_pytorch(backend):
    trainer, model = trainer_with(backend), nn.ModuleDict({"fc": nn.Linear(5, 7), "head": nn.Linear(7, 2)})
    model.load_state_dict({name: torch.tensor(each) for name, each in trainer.weights().items()})
    groups = [
        {"params": [model.fc.bias], "weight_decay": 0},
        {"params": [model.fc.weight], "lr": 0.03},
        {"params": model.head.parameters(), "lr": 0.005, "weight_decay": 2},
    ]
    optimizer, history = torch.optim.AdamW(groups, lr=0.01, weight_decay=0.5), []
    for _ in range(10):
        trainer.advance(1)
        optimizer.zero_grad()
        nn.functional.mse_loss(model.head(model.fc(torch.tensor(X)).tanh()), torch.tensor(Y)).backward()
        optimizer.step()
        history.append({name: each.numpy().copy() for name, each in model.state_dict().items()})
    weights, shares = trainer.weights(), 0.8 ** np.arange(9, -1, -1)
    for name, average in weights.items():
        assert_within(average, np.average([each[name] for each in history], 0, shares), 1e-5)
    hidden = np.tanh(X @ weights["fc.weight"].T + weights["fc.bias"])
    expected = hidden @ weights["head.weight"].T + weights["head.bias"]
    assert_within(trainer.predictor.run(EXAMPLES)["head"], expected, 1e-5)


def test_a_run_with_averaging_resumes_with_the_same_bits(backend):
    whole = trainer_with(backend)
    for _ in range(3):
        whole.advance(1)
    resumed = trainer_with(backend, weights=whole.weights())
    resumed.restore(whole.state())
    for trainer in (whole, resumed) * 3:
        trainer.advance(1)
    np.testing.assert_equal(resumed.weights(), whole.weights())


def test_a_group_with_no_weights_is_refused():
    with pytest.raises(EngineError, match=r"`param_groups` names `haed`.*`head`"):
        trainer_with("cpu", {"haed": {}})
