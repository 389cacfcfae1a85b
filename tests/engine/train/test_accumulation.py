"""Gradient accumulation against the whole batch, and against PyTorch's loop over micro-batches."""

import numpy as np
import pytest
import torch

from benchmarks.workloads import random_data
from engine.backends.cpu.backend import CpuBackend
from engine.checks.training import build
from engine.ops import attention
from engine.train import Examples, Trainer, make_clipping, make_loss, make_optimizer
from engine.train.accumulation import AccumulatingTrainer
from engine.train.replica import Replica
from engine.train.weight_update import Averaging
from tests.engine.support.fake_gpu import fake_backend
from tests.engine.support.replicas import on_mesh
from tests.engine.support.twin import twin_of
from tests.engine.train.test_replicas import HEAD, IMAGES, SEQUENCES
from tests.support.data import assert_identical, assert_within, chain, layer

WEIGHTS = [1.0, 3.0, 0.5, 2.0]


def trainer_of(kind, document, *first, rows=18, **settings):
    network = build(document)
    inputs, labels = random_data(network, rows)
    defaults = {
        "loss": make_loss({"type": "CrossEntropyLoss", "weight": WEIGHTS}),
        "optimizer": make_optimizer({"type": "SGD", "lr": 0.1, "momentum": 0.9}),
        "clipping": make_clipping({"max_norm": 0.5}),
        "batch_size": 7,
        "device": "numpy",
    }
    return kind(*first, network, Examples({"x": inputs}, {"head": labels}), **defaults | settings)


def after(trainer, steps):
    while trainer.step < steps:
        trainer.advance(steps - trainer.step)
    return trainer.weights() | trainer.state()


def assert_as_whole(ours, document, steps, **settings):
    for name, array in after(trainer_of(Trainer, document, **settings), steps).items():
        np.testing.assert_allclose(ours[name], array, rtol=0, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(
    ("document", "parts", "backend"),
    [
        (IMAGES, 3, lambda: CpuBackend(1)),
        pytest.param(IMAGES, 3, fake_backend, marks=pytest.mark.full),
        (SEQUENCES, 100, lambda: "numpy"),
    ],
    ids=["cpu", "cuda-source", "a row at a time"],
)
def test_micro_batches_give_the_update_of_the_whole_batch_with_its_dropout(document, parts, backend):
    settings = {"averaging": Averaging(0.9)}
    trainer = trainer_of(AccumulatingTrainer, document, micro_batches=parts, device=backend(), **settings)
    assert_as_whole(after(trainer, 4), document, 4, **settings)


def test_blockwise_attention_draws_the_dropout_of_the_whole_batch(monkeypatch):
    monkeypatch.setattr(attention, "MAX_SCORES_KEPT", 4)
    assert_as_whole(after(trainer_of(AccumulatingTrainer, SEQUENCES, micro_batches=7), 2), SEQUENCES, 2)


def test_replicas_accumulate_their_shares():
    first, second = on_mesh(2, lambda mesh: after(trainer_of(Replica, IMAGES, mesh, micro_batches=2), 4))
    assert_identical(first, second)
    assert_as_whole(first, IMAGES, 4)


def test_a_resumed_run_has_the_same_bits():
    straight, first, resumed = (trainer_of(AccumulatingTrainer, IMAGES, micro_batches=2) for _ in range(3))
    after(first, 2)
    resumed.network.set_states(first.weights())
    resumed.restore(first.state())
    assert_identical(after(resumed, 4), after(straight, 4))


def test_batch_norm_sees_each_micro_batch_as_in_pytorch():
    document = chain(
        layer("x", "Input", shape=[5]),
        layer("fc", "Linear", out_features=6),
        layer("norm", "BatchNorm1d"),
        HEAD,
    )
    trainer = trainer_of(
        AccumulatingTrainer, document, rows=12, batch_size=12, micro_batches=3, shuffle=False
    )
    twin = twin_of(build(document)).train()
    x, y = map(torch.tensor, random_data(build(document), 12))
    optimizer, weight = torch.optim.SGD(twin.parameters(), 0.1, 0.9), torch.tensor(WEIGHTS)
    for _ in range(3):
        optimizer.zero_grad()
        for inputs, labels in zip(x.chunk(3), y.chunk(3), strict=True):
            loss = torch.nn.functional.cross_entropy(twin(inputs), labels, weight, reduction="sum")
            (loss / weight[y].sum()).backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
        optimizer.step()
    ours = after(trainer, 3)
    for name, tensor in twin.state_dict().items():
        assert_within(ours[name], tensor, 1e-4)
