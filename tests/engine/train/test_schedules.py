"""Schedules, clipping, early stopping and freezing, each through the trainer."""

import numpy as np
import pytest
import torch

from benchmarks.workloads import random_data
from engine import EngineError
from engine.checks.training import build
from engine.train import (
    Examples,
    Trainer,
    make_clipping,
    make_early_stopping,
    make_loss,
    make_optimizer,
    make_schedule,
)
from tests.engine.support.networks import every_part, wired
from tests.engine.support.twin import twin_of
from tests.engine.train.test_optimizers import torch_optimizer
from tests.support.data import assert_identical, assert_within, chain, layer

SCORES = [5, 4, 4.5, 3.9999, 4.2, 4.1, 3, 3.5, 3.6, 3.7]
GRADIENTS = np.random.default_rng(0).standard_normal((2, 7)).astype(np.float32)
SGD, ADAM = {"type": "SGD", "lr": 0.1}, {"type": "Adam", "lr": 0.01}


def given_gradients(optimizer, schedule=None, **settings):
    """Under an L1 loss whose target is far below, a linear model's gradient is the row itself."""
    network = build(chain(layer("x", "Input", shape=[7]), layer("y", "Linear", out_features=1, bias=False)))
    optimizer = make_optimizer(optimizer)
    return Trainer(
        network,
        Examples({"x": GRADIENTS}, {"y": np.full((2, 1), -1e3, np.float32)}),
        loss=make_loss({"type": "L1Loss"}),
        optimizer=optimizer,
        schedule=schedule and make_schedule(schedule).fitted(optimizer, epochs=10, steps_per_epoch=2),
        batch_size=1,
        shuffle=False,
        device="cpu",
        **settings,
    )


CASES = [
    (SGD, {"type": "StepLR", "step_size": 3, "gamma": 0.5}, {}),
    (ADAM, {"type": "StepLR", "step_size": 3, "interval": "step"}, {}),
    (SGD, {"type": "ExponentialLR", "gamma": 0.8}, {}),
    (SGD, {"type": "ExponentialLR", "gamma": 0.8, "warmup_steps": 5}, {}),
    (ADAM, {"type": "CosineAnnealingLR"}, {"T_max": 10}),
    (SGD, {"type": "CosineAnnealingLR", "T_max": 13, "eta_min": 0.01, "interval": "step"}, {}),
    (ADAM, {"type": "OneCycleLR"}, {"max_lr": 0.01, "total_steps": 20}),
    (SGD, {"type": "OneCycleLR", "max_lr": 0.5, "anneal_strategy": "linear"}, {"total_steps": 20}),
    (
        {"type": "Adagrad"},
        {"type": "OneCycleLR", "cycle_momentum": False},
        {"max_lr": 0.01, "total_steps": 20},
    ),
    (SGD, {"type": "ReduceLROnPlateau", "patience": 1, "factor": 0.5, "cooldown": 1}, {}),
    (
        SGD,
        {"type": "ReduceLROnPlateau", "patience": 0, "mode": "max", "min_lr": 0.002, "threshold_mode": "abs"},
        {},
    ),
]


@pytest.mark.parametrize(("optimizer", "schedule", "implied"), CASES, ids=[str(case[1]) for case in CASES])
def test_twenty_steps_agree_with_pytorch(optimizer, schedule, implied):
    trainer, settings = given_gradients(optimizer, schedule), {**schedule, **implied}
    kind, warmup = settings.pop("type"), settings.pop("warmup_steps", 1)
    each_step = settings.pop("interval", None) == "step" or kind == "OneCycleLR"
    weight = torch.from_numpy(trainer.weights()["y.weight"])
    peer = torch_optimizer(optimizer, [weight])
    scheduler, group = getattr(torch.optim.lr_scheduler, kind)(peer, **settings), peer.param_groups[0]
    for step in range(20):
        weight.grad, planned = torch.from_numpy(GRADIENTS[None, step % 2]), group["lr"]
        group["lr"] *= min(1, (step + 1) / warmup)
        assert trainer.advance(1).lr == pytest.approx(group["lr"], rel=1e-9)
        peer.step()
        group["lr"] = planned
        if step % 2:
            trainer.observe(SCORES[step // 2])
        if step % 2 or each_step:
            scheduler.step(*[SCORES[step // 2]] * (kind == "ReduceLROnPlateau"))
        assert_within(trainer.weights()["y.weight"], weight, 1e-5)


def test_a_cycle_needs_a_momentum_and_holds_its_end():
    with pytest.raises(EngineError, match="Set `cycle_momentum` to false"):
        given_gradients({"type": "Adagrad"}, {"type": "OneCycleLR"})
    trainer = given_gradients(SGD, {"type": "OneCycleLR", "total_steps": 4})
    assert [trainer.advance(2).lr for _ in range(4)][1:] == pytest.approx([0.1 / 25 / 1e4] * 3)


def test_plateau_and_early_stopping_resume_where_they_were():
    def start():
        plateau = {"type": "ReduceLROnPlateau", "patience": 1}
        return given_gradients(ADAM, plateau, early_stopping=make_early_stopping({"patience": 3}))

    whole, resumed, stops = start(), start(), []
    for score in SCORES:
        for trainer in (whole, resumed):
            trainer.advance(2)
            trainer.observe(score)
        old, resumed = resumed, start()
        resumed.network.set_states(old.weights())
        resumed.restore(old.state())
        stops.append(resumed.should_stop)
    assert_identical(resumed.weights(), whole.weights())
    assert stops == [False] * 9 + [True]


@pytest.mark.parametrize(
    ("settings", "higher_is_better", "epochs"),
    [({"patience": 3, "min_delta": 0.01}, False, 5), ({"patience": 2}, True, 3)],
)
def test_early_stopping_counts_epochs_without_progress(settings, higher_is_better, epochs):
    trainer = given_gradients(SGD, early_stopping=make_early_stopping(settings))
    while not trainer.should_stop:
        trainer.advance(2)
        trainer.observe(SCORES[trainer.epoch - 1], higher_is_better)
    assert trainer.epoch == epochs


def train_every_part(backend, optimizer, **settings):
    network = build(every_part(dropout=0))
    inputs, labels = random_data(network, 9)
    examples, loss = Examples({"image": inputs}, {"head": labels}), make_loss({"type": "CrossEntropyLoss"})
    trainer = Trainer(
        network,
        examples,
        loss=loss,
        optimizer=make_optimizer(optimizer),
        shuffle=False,
        device=backend,
        **settings,
    )
    return trainer, twin_of(network), (torch.from_numpy(inputs), torch.from_numpy(labels))


@pytest.mark.parametrize("clipping", [{"max_norm": 0.5}, {"max_norm": 1e3}, {"clip_value": 0.01}], ids=str)
def test_clipping_agrees_with_pytorch(backend, clipping):
    trainer, twin, (x, y) = train_every_part(backend, SGD, clipping=make_clipping(clipping))
    before = trainer.weights()
    trainer.advance(1)
    torch.nn.functional.cross_entropy(twin(x), y).backward()
    clip = torch.nn.utils.clip_grad_norm_ if "max_norm" in clipping else torch.nn.utils.clip_grad_value_
    clip(twin.parameters(), **clipping)
    for name, param in twin.named_parameters():
        assert_within((before[name] - trainer.weights()[name]) / 0.1, param.grad, 1e-3)


@pytest.mark.parametrize(
    ("freeze", "trained"),
    [
        (["conv", "norm", "fc.weight"], {"inner", "fc.bias", "norm2", "head"}),
        (["*", "!head"], {"head"}),
        (["!norm2"], {"norm2"}),
    ],
)
def test_frozen_tensors_are_byte_identical_afterwards(freeze, trained):
    trainer, twin, (x, y) = train_every_part("cpu", {"type": "AdamW", "weight_decay": 0.5}, freeze=freeze)
    before = trainer.weights()
    for name in {"norm", "norm2"} - trained:
        getattr(twin, name).eval()
    assert trainer.advance(1).loss == pytest.approx(
        torch.nn.functional.cross_entropy(twin(x), y).item(), rel=1e-5
    )
    changed = {
        name for name, values in trainer.weights().items() if values.tobytes() != before[name].tobytes()
    }
    assert changed == {name for name in before if name in trained or name.partition(".")[0] in trained}


def test_frozen_layers_cost_no_backward_pass():
    trainer, _, _ = train_every_part("numpy", SGD, freeze=["*", "!head"])
    backward = {
        kernel.label.partition("/")[0]
        for kernel in trainer.compiled(9).plan.kernels
        if "/grad" in kernel.label
    }
    assert backward == {"head", "(loss)"}


@pytest.mark.parametrize(
    ("freeze", "message"), [(["con"], "Did you mean `conv`"), (["*"], "nothing to learn")]
)
def test_a_freeze_that_makes_no_sense_is_refused(freeze, message):
    with pytest.raises(EngineError, match=message):
        train_every_part("numpy", SGD, freeze=freeze)


def test_several_inputs_and_heads_train_on_the_weighted_sum_of_their_losses(backend):
    graph = chain(
        layer("a", "Input", shape=[3]),
        layer("b", "Input", shape=[2]),
        wired("join", "Concat", ["a", "b"]),
        layer("kind", "Linear", out_features=3),
        wired("price", "Linear", ["join"], out_features=1),
    )
    network, random = build({**graph, "outputs": ["kind", "price"]}), np.random.default_rng(0)
    a, b, price = (random.standard_normal((6, width), np.float32) for width in (3, 2, 1))
    labels, twin = np.arange(6) % 3, twin_of(network)
    losses = {
        "kind": (make_loss({"type": "CrossEntropyLoss"}), 1),
        "price": (make_loss({"type": "MSELoss"}), 0.25),
    }
    examples = Examples({"b": b, "a": a}, {"price": price, "kind": labels})
    trainer = Trainer(network, examples, loss=losses, optimizer=make_optimizer(SGD), device=backend)
    scores, guess = twin(torch.from_numpy(a), torch.from_numpy(b))
    total = (
        torch.nn.functional.cross_entropy(scores, torch.from_numpy(labels))
        + (guess - torch.from_numpy(price)).square().mean() / 4
    )
    total.backward()
    assert trainer.advance(1).loss == pytest.approx(total.item(), rel=1e-5)
    for name, param in twin.named_parameters():
        assert_within(trainer.weights()[name], (param - 0.1 * param.grad).detach(), 1e-5)
