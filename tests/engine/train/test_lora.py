"""LoRA against PyTorch, whose adapters here are a parametrization of each weight."""

import numpy as np
import pytest
import torch
from torch.nn.utils import parametrize

from engine.checks.training import build
from engine.document import setup
from engine.document.lora import without_lora
from engine.errors import EngineError
from engine.formats.pytorch import pytorch_source
from engine.train import Examples, Trainer, make_loss, make_optimizer
from engine.train.freezing import explicit_patterns, frozen_names
from tests.engine.support.twin import twin_of
from tests.support.data import assert_within, chain, layer

LORA = {"lora": {"rank": 2, "alpha": 3}}
UNIT = {
    "layers": [
        layer("x", "Input"),
        layer("unit", "TransformerEncoderLayer", nhead=2, dim_feedforward=8, dropout=0),
    ]
}
MODEL = chain(
    layer("x", "Input", shape=[5, 4]),
    layer("body", "Unit") | {"repeat": 2, "frozen": True} | LORA,
    layer("narrow", "Linear", out_features=3) | LORA,
    layer("cross", "MultiheadAttention", num_heads=2) | {"inputs": ["body", "x", "x"]} | LORA,
    layer("apart", "MultiheadAttention", num_heads=2) | {"inputs": ["cross", "narrow", "narrow"]} | LORA,
    layer("flat", "Flatten"),
    layer("head", "Linear", out_features=3),
) | {"blocks": {"Unit": UNIT}}


class LowRank(torch.nn.Module):
    def __init__(self, down, up):
        super().__init__()
        self.down, self.up = (torch.nn.Parameter(torch.tensor(each)) for each in (down, up))

    def forward(self, weight):
        return weight + 1.5 * self.up @ self.down


def test_training_agrees_with_pytorch_and_leaves_the_base_weights_alone():
    network, random = build(MODEL), np.random.default_rng(0)
    start, twin = network.get_states(), twin_of(build(without_lora(MODEL)))
    twin.requires_grad_(False).head.requires_grad_(True)
    adapters = {}
    for prefix in (name.removesuffix("lora_A") for name in start if name.endswith("lora_A")):
        assert not start[f"{prefix}lora_B"].any()
        adapters[prefix] = LowRank(start[f"{prefix}lora_A"], start[f"{prefix}lora_B"])
        path, _, key = f"{prefix}weight".rpartition(".")
        parametrize.register_parametrization(twin.get_submodule(path), key, adapters[prefix])
    assert len(adapters) == 2 * 4 + 1 + 2 + 4

    x, y = random.standard_normal((6, 5, 4), np.float32), np.arange(6) % 3
    trainer = Trainer(
        network,
        Examples({"x": x}, {"head": y}),
        loss=make_loss({"type": "CrossEntropyLoss"}),
        optimizer=make_optimizer({"type": "SGD", "lr": 0.5}),
        device="numpy",
    )
    optimizer = torch.optim.SGD([each for each in twin.parameters() if each.requires_grad], lr=0.5)
    for _ in range(4):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(twin(torch.tensor(x)), torch.tensor(y))
        loss.backward()
        optimizer.step()
        assert trainer.advance(1).loss == pytest.approx(loss.item(), rel=1e-5)
    weights = trainer.weights()
    for prefix, adapter in adapters.items():
        assert_within(weights[f"{prefix}lora_A"], adapter.down.detach(), 1e-4)
        assert_within(weights[f"{prefix}lora_B"], adapter.up.detach(), 1e-4)
        assert weights[f"{prefix}lora_B"].any()
    changed = {name for name in start if not np.array_equal(start[name], weights[name])}
    assert {name for name in changed if "lora_" not in name} == {"head.weight", "head.bias"}


def test_a_layer_that_shares_weights_shares_their_adapters():
    def model(owner, twin):
        return chain(
            layer("x", "Input", shape=[3]),
            layer("a", "Linear", out_features=3) | owner,
            layer("b", "Linear", out_features=3) | {"share": "a"} | twin,
        )

    network = build(model(LORA, {}))
    assert set(network.named_states()) == {"a.weight", "a.bias", "a.lora_A", "a.lora_B"}
    assert network.children["b"].lora_B is network.children["a"].lora_B
    assert "set LoRA on `a`" in setup(model({}, LORA)).report.problems[0].message


def test_an_exception_from_freezing_leaves_adapters_and_the_head_to_train():
    network = build(MODEL)
    frozen = frozen_names(network, explicit_patterns(network, ["!body.1.unit.norm2"]))
    assert frozen == frozen_names(network, []) - {"body.1.unit.norm2.weight", "body.1.unit.norm2.bias"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (layer("a", "LayerNorm") | LORA, "it has none"),
        (layer("a", "Linear", out_features=2) | {"lora": {"rank": 0}}, "a whole `rank`"),
        (layer("a", "Linear", out_features=2) | {"lora": {"r": 4}}, "a whole `rank`"),
    ],
)
def test_a_faulty_setting_is_a_problem_of_its_layer(entry, message):
    (problem,) = setup(chain(layer("x", "Input", shape=[3]), entry)).report.problems
    assert problem.layer == "a"
    assert message in problem.message


def test_an_export_never_leaves_adapters_out():
    with pytest.raises(EngineError, match="merged"):
        pytorch_source(MODEL)
