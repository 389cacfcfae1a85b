import copy

import numpy as np
import pytest
import torch

from benchmarks.workloads import random_data
from engine import EngineError
from engine.backends.cpu.backend import CpuBackend
from engine.checks.training import build
from engine.ops import attention
from engine.train import Examples, Trainer, make_augmentation, make_clipping, make_loss, make_optimizer
from engine.train.augmentation import Augmenter, PixelScaling
from engine.train.replica import Replica
from tests.engine.support.fake_gpu import fake_backend
from tests.engine.support.networks import every_part
from tests.engine.support.replicas import on_mesh
from tests.engine.support.twin import twin_of
from tests.support.data import assert_identical, assert_within, chain, layer

HEAD = layer("head", "Linear", out_features=4)
IMAGES = chain(
    layer("x", "Input", shape=[3, 6, 6]),
    layer("conv", "Conv2d", out_channels=5, kernel_size=3),
    layer("channels", "Dropout2d", p=0.2),
    layer("tanh", "Tanh"),
    layer("flat", "Flatten"),
    layer("drop", "Dropout", p=0.3),
    HEAD,
)
SEQUENCES = chain(
    layer("x", "Input", shape=[5, 4]),
    layer("attend", "TransformerEncoderLayer", nhead=2, dim_feedforward=8, dropout=0.2),
    layer("gru", "GRU", hidden_size=3, num_layers=2, dropout=0.3),
    layer("flat", "Flatten"),
    HEAD,
)


def trained(document, rows, steps, mesh=None, *, loss=None, **settings):
    network = build(document)
    inputs, labels = random_data(network, rows)
    arguments = network, Examples({next(iter(network.inputs)): inputs}, {"head": labels})
    settings = {
        "loss": make_loss({"type": "CrossEntropyLoss", **(loss or {})}),
        "optimizer": make_optimizer({"type": "SGD", "lr": 0.1, "momentum": 0.9}),
        "batch_size": 7,
        "device": "numpy",
    } | settings
    trainer = Replica(mesh, *arguments, **settings) if mesh else Trainer(*arguments, **settings)
    reports = []
    while trainer.step < steps:
        reports.append(trainer.advance(steps - trainer.step))
    return trainer, reports


def assert_as_one(size, document, rows, steps, backend=lambda: "numpy", **settings):
    alone, expected = trained(document, rows, steps, **settings)

    def work(mesh):
        replica, reports = trained(document, rows, steps, mesh, device=backend(), **settings)
        return replica.weights() | replica.state(), reports

    (first, reports), *others = on_mesh(size, work)
    for name, array in (alone.weights() | alone.state()).items():
        np.testing.assert_allclose(first[name], array, rtol=0, atol=1e-4, err_msg=name)
    for ours, theirs in zip(reports, expected, strict=True):
        assert (ours.rows, ours.accuracy) == pytest.approx((theirs.rows, theirs.accuracy))
        assert_within(ours.losses, theirs.losses, 1e-5)
    for other, _ in others:
        assert_identical(other, first)


@pytest.mark.parametrize("backend", [lambda: CpuBackend(1), fake_backend], ids=["cpu", "cuda-source"])
def test_two_replicas_are_within_1e_4_of_one_after_20_steps(backend):
    assert_as_one(2, IMAGES, 33, 20, backend)


@pytest.mark.parametrize(
    ("size", "rows"), [(3, 15), (3, 20), (7, 14)], ids=["a row left", "six left", "a row each"]
)
def test_any_shares_add_up_to_the_whole_batch(size, rows):
    augmentation = make_augmentation({"flip": "both", "shift": 0.2, "colour": 0.3})
    assert_as_one(
        size,
        IMAGES,
        rows,
        6,
        loss={"weight": [0.1, 1, 5, 2], "label_smoothing": 0.1},
        clipping=make_clipping({"max_norm": 0.5}),
        augmenter=Augmenter(augmentation, {"x": PixelScaling()}),
        freeze=["conv.bias"],
    )


@pytest.mark.parametrize("max_scores", [attention.MAX_SCORES_KEPT, 1], ids=["whole", "blockwise"])
def test_sequences_drop_what_they_would_in_the_whole_batch(max_scores, monkeypatch):
    monkeypatch.setattr(attention, "MAX_SCORES_KEPT", max_scores)
    assert_as_one(2, SEQUENCES, 7, 3)


def test_batch_norm_goes_by_each_share_and_keeps_the_mean_statistics():
    document = every_part(dropout=0)
    network = build(document)
    twin, (inputs, labels) = twin_of(network), map(torch.from_numpy, random_data(network, 14))
    for batch in torch.arange(14).split(7):
        states = []
        for share in batch.split([3, 4]):
            own = copy.deepcopy(twin)
            torch.nn.functional.cross_entropy(own(inputs[share]), labels[share]).backward()
            torch.optim.SGD(own.parameters(), lr=0.05).step()
            states.append(own.state_dict())
        twin.load_state_dict({name: (3 * states[0][name] + 4 * states[1][name]) / 7 for name in states[0]})

    settings = {"shuffle": False, "optimizer": make_optimizer({"type": "SGD", "lr": 0.05})}
    first, second = on_mesh(2, lambda mesh: trained(document, 14, 2, mesh, **settings)[0].weights())
    assert_identical(second, first)
    for name, theirs in twin.state_dict().items():
        np.testing.assert_allclose(first[name], theirs.numpy(), rtol=0, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("left", [1, 3])
def test_batch_norm_stays_the_same_in_all_when_few_rows_are_left(left):
    first, second = on_mesh(2, lambda mesh: trained(every_part(), 7 + left, 4, mesh)[0].weights())
    assert_identical(second, first)
    assert first["norm2.num_batches_tracked"] == (2 if left == 1 else 4)


@pytest.mark.parametrize(("batch_size", "reason"), [(1, "cannot be shared"), (3, "every replica's share")])
def test_shares_that_are_too_small_are_refused(batch_size, reason):
    document = IMAGES if batch_size == 1 else every_part()
    with pytest.raises(EngineError, match=reason):
        on_mesh(2, lambda mesh: trained(document, 9, 1, mesh, batch_size=batch_size))
