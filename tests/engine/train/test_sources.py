"""Decoded rows train exactly as the same values do from a resident table."""

from dataclasses import replace

import numpy as np
import pytest

from engine.checks.training import build
from engine.kernels.dtypes import FLOAT32
from engine.train import Examples, Trainer, make_loss, make_optimizer
from engine.train.examples import Decoded
from engine.train.replica import Replica
from tests.engine.support.replicas import on_mesh
from tests.support.data import assert_identical, chain, layer

MODEL = chain(
    layer("x", "Input", shape=[2, 3, 3]), layer("flat", "Flatten"), layer("head", "Linear", out_features=3)
)
RANDOM = np.random.default_rng(0)
BYTES, LABELS = RANDOM.integers(0, 256, (27, 2, 3, 3), np.uint8), RANDOM.integers(0, 3, 27)
LOOKUP = RANDOM.normal(size=(2, 256)).astype(np.float32)
VALUES = np.stack([LOOKUP[0][BYTES[:, 0]], LOOKUP[1][BYTES[:, 1]]], axis=1)
DECODED = Decoded(BYTES.__getitem__, BYTES.shape, FLOAT32, LOOKUP, run=9)


@pytest.fixture(autouse=True)
def parts_of_two_batches(monkeypatch):
    monkeypatch.setattr("engine.train.streaming.MAX_DECODED_ROWS", 8)


def trainer_over(values, *mesh, **settings):
    return (Replica if mesh else Trainer)(
        *mesh,
        build(MODEL),
        Examples({"x": values}, {"head": LABELS}),
        loss=make_loss({"type": "CrossEntropyLoss"}),
        optimizer=make_optimizer({"type": "SGD", "lr": 0.1, "momentum": 0.9}),
        batch_size=4,
        **{"device": "numpy"} | settings,
    )


def finished(trainer, steps_per_call=99):
    while trainer.epoch < 2:
        trainer.advance(steps_per_call)
    return trainer.weights() | trainer.state()


def test_the_source_the_threads_and_a_restart_change_no_bit(backend):
    first, second = (trainer_over(DECODED, device=backend, threads=threads) for threads in (1, 3))
    first.advance(3)
    second.network.set_states(first.weights())
    second.restore(first.state())
    assert_identical(finished(second, 3), finished(trainer_over(VALUES, device=backend)))


def test_the_host_expands_bytes_as_the_step_does():
    np.testing.assert_array_equal(DECODED[np.array([5, 0, 5])], VALUES[[5, 0, 5]])


def test_health_sees_the_same_rows_and_disturbs_no_part():
    decoded, resident = trainer_over(DECODED), trainer_over(VALUES)
    for trainer in (decoded, resident):
        trainer.advance(5)
    assert decoded.health() == resident.health()
    assert_identical(finished(decoded), finished(resident))


def test_rows_are_read_only_a_few_parts_ahead():
    rows = []
    trainer = trainer_over(
        replace(DECODED, read=lambda some: rows.extend(some) or BYTES[some]), shuffle=False
    )
    assert not rows
    trainer.advance(1)
    assert set(range(8)) <= set(rows) <= set(range(24))


def test_each_replica_decodes_only_its_share():
    def run(mesh):
        rows = []
        decoded = replace(DECODED, read=lambda some: rows.extend(some) or BYTES[some])
        return finished(trainer_over(decoded, mesh)), finished(trainer_over(VALUES, mesh)), rows

    for decoded, resident, rows in on_mesh(2, run):
        assert_identical(decoded, resident)
        # Both take the whole of the last three rows, which are too few to cut.
        assert len(rows) == 2 * (24 // 2 + 3)
