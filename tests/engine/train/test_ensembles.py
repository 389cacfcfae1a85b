"""An ensemble's members share one plan, and each learns what it would alone."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from engine.backends.numpy import NumpyBackend
from engine.checks.training import build
from engine.core import session
from engine.core.plan_cache import SharedPlans
from engine.layers.ensemble import of_member
from engine.train import (
    Examples,
    Predictor,
    Trainer,
    length_buckets,
    make_clipping,
    make_loss,
    make_optimizer,
)
from engine.train.ensemble_predictor import MEMBER
from engine.train.ensemble_trainer import EnsembleTrainer
from engine.train.examples import Decoded, Patched
from engine.train.filled_order import FilledOrder
from engine.train.length_buckets import Buckets
from engine.train.replica import Replica
from tests.engine.support.fake_gpu import fake_backend
from tests.engine.support.replicas import on_mesh
from tests.engine.train.test_length_buckets import DOCUMENTS, SMALL, texts, trained
from tests.support.data import assert_identical, assert_within, blobs, chain, layer

HEAD = layer("head", "Linear", out_features=3)
MLP = chain(
    layer("x", "Input", shape=[6]),
    layer("fc", "Linear", out_features=8),
    layer("relu", "ReLU"),
    layer("drop", "Dropout", p=0.2),
    HEAD,
)
X, Y = blobs(45).values()
POINTS = Examples({"x": X}, {"head": Y})


def member(number, device, threads=None, document=MLP, examples=POINTS, make=Trainer):
    network = build(document)
    network.initialize(number)
    return make(
        network,
        replace(examples, rows=np.arange(3 * number, 40 + number)),
        loss=make_loss({"type": "CrossEntropyLoss"}),
        optimizer=make_optimizer({"type": "Adam", "lr": 0.05}),
        clipping=make_clipping({"max_norm": 0.1}),
        batch_size=6,
        seed=number,
        epoch_rows=40,
        length_buckets=True,
        device=device,
        threads=threads,
    )


def ensemble(device="cpu", threads=2, **options):
    members = [partial(member, number, **options) for number in range(3)]
    return EnsembleTrainer(members, side_by_side=True, device=device, threads=threads)


@pytest.mark.parametrize(
    ("device", "document", "examples"),
    [
        ("cpu", MLP, POINTS),
        ("cpu", MLP, replace(POINTS, inputs={"x": Decoded(X.__getitem__, X.shape, X.dtype)})),
        ("numpy", SMALL, texts()),
        pytest.param("numpy", DOCUMENTS["lstm"], texts(), marks=pytest.mark.full),
    ],
    ids=["resident", "streamed", "length buckets", "recurrent"],
)
def test_members_get_the_bits_that_they_would_alone_from_plans_made_once(
    device, document, examples, monkeypatch
):
    monkeypatch.setattr(length_buckets, "WORK_PER_COMPILE", 0)
    monkeypatch.setattr(length_buckets, "WORK_PER_UPDATE", 0)
    plans, make_plan = [], session.make_plan
    monkeypatch.setattr(session, "make_plan", lambda program: plans.append(program) or make_plan(program))
    together = ensemble(device, document=document, examples=examples)
    weights = trained(together, 10)
    assert len(plans) == len({shape for each in together.members for shape in each.shapes})
    assert (len(plans) > 1) == (document is not MLP)
    for number in range(3):
        alone = member(number, device, document=document, examples=examples)
        assert_identical(of_member(weights, number, 3), trained(alone, 10))


def test_graphs_that_differ_in_a_constant_get_plans_of_their_own():
    shared = session.Session(NumpyBackend(), SharedPlans())
    for slope in (0.1, 0.5):
        network = build(
            chain(layer("x", "Input", shape=[6]), layer("head", "LeakyReLU", negative_slope=slope))
        )
        outputs = Predictor(network, shared).run(Examples({"x": X}))["head"]
        assert_within(outputs, np.where(X > 0, X, slope * X), 1e-6)


def test_the_ensemble_predicts_its_members_mean_or_each_row_by_the_member_that_it_names():
    together = ensemble()
    progress = together.advance(100)
    assert (progress.rows, len(progress.losses)) == (3 * 42, 7)
    assert progress.loss == pytest.approx(progress.losses.mean(), rel=1e-5)
    own = np.stack([each.predictor.run(POINTS)["head"] for each in together.members])
    assert_within(together.predictor.run(POINTS)["head"], own.mean(0), 1e-6)
    named = together.predictor.run(Examples({"x": X, MEMBER: Y}, rows=np.arange(5, 45)))["head"]
    assert_within(named, own[Y, np.arange(45)][5:], 1e-6)


def test_replicas_train_an_ensemble_as_one_trainer_does():
    def work(mesh):
        replica = ensemble("numpy", make=partial(Replica, mesh))
        trained(replica, 1 + mesh.rank)  # Their calls divide the steps differently.
        return trained(replica, 4)

    shared = on_mesh(2, work)
    for name, values in trained(ensemble("numpy"), 4).items():
        assert_within(shared[1][name], values, 1e-4)


@pytest.mark.full
def test_on_a_gpu_the_members_share_one_copy_of_the_data():
    together = ensemble(fake_backend())
    first, *others = (each._graph.source.tables for each in together.members)
    assert all(tables == first for tables in others)
    expected = trained(ensemble(), 3)
    for name, values in trained(together, 3).items():
        assert_within(values, expected[name], 1e-4)


def test_a_patched_table_trains_as_a_changed_copy_does():
    changed, places = X.copy(), np.array([4, 1])
    changed[:, places] = values = X[::-1, :2]
    patched, copied = (
        trained(member(0, "cpu", examples=replace(POINTS, inputs={"x": each})), 7)
        for each in (Patched(X, places, values), changed)
    )
    assert_identical(patched, copied)
    assert np.array_equal(Patched(X, places, values)[Y], changed[Y])


@pytest.mark.parametrize("buckets", [None, Buckets([(("x", 8),), ()], np.arange(20) % 2)])
def test_a_filled_epoch_has_every_row_and_repeats_other_ones_each_time(buckets):
    order = FilledOrder(np.arange(20), 8, at_least=21, buckets=buckets, seed=0, shuffle=True)
    counts = [np.bincount(order.epoch(number).rows.ravel()) for number in range(2)]
    assert all(sorted(each) == [1] * 16 + [2] * 4 for each in counts)
    assert not np.array_equal(*counts)
    for shape, steps in (epoch := order.epoch(0)).between(0, 3):
        assert shape.rows == 8
        assert not (shape.lengths and (epoch.rows[steps] % 2).any())
