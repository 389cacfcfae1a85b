import itertools

import numpy as np
import pytest

from benchmarks.cpu.cases import CASES
from engine.backends.cpu.backend import CpuBackend
from engine.backends.numpy import NumpyBackend
from engine.checks.training import build, trainer_on
from tests.support.data import chain, layer


def test_the_clock_is_shared_among_the_kernels_by_their_ticks_since_the_first_call(monkeypatch):
    trainer = CASES["mlp-small"].trainer(10)
    count = len(trainer.compiled(64).plan.kernels)
    readings = iter([np.full(count, 1000.0), 1000.0 + np.arange(count)])
    monkeypatch.setattr(CpuBackend, "ticks", lambda *_: next(readings))
    monkeypatch.setattr("engine.core.session.time.perf_counter", itertools.count(step=3).__next__)
    for steps in (1, 2, 4):
        trainer.advance(steps)
    timing = trainer.timing()
    assert (timing.steps, timing.seconds) == (6, pytest.approx(1))
    assert [seconds for _, seconds in timing.kernels] == pytest.approx(np.arange(count) / sum(range(count)))


def test_every_kernel_counts_for_a_layer_or_a_part_of_the_step():
    network = build(
        chain(
            layer("update", "Input", shape=[5, 4]),
            layer("grad", "TransformerEncoderLayer", nhead=2, dim_feedforward=8),
            layer("lstm", "LSTM", hidden_size=6),
            layer("Add", "Linear", out_features=3) | {"inputs": ["lstm:1"]},
        )
    )
    trainer = trainer_on(network, CpuBackend(2), 12, 4)
    trainer.advance(1)
    assert trainer.timing() is None
    trainer.advance(2)
    timing, paths = trainer.timing(), [path for path, _ in network.named_layers()]
    assert all(seconds > 0 for _, seconds in timing.kernels)
    assert sum(sum(phases.values()) for phases in timing.layers.values()) == pytest.approx(timing.seconds)
    assert list(timing.layers) == [p for p in [*paths, "(batch)", "(loss)", "(other)"] if p in timing.layers]
    for path in ("grad.linear1", "grad.self_attn", "lstm", "Add"):
        assert min(timing.layers[path]["forward"], timing.layers[path]["backward"]) > 0, path
    kernels = trainer.compiled(4).plan.kernels
    assert [kernel.label for kernel in kernels] == [label for label, _ in timing.kernels]
    assert all(not kernel.time or kernel.label.startswith("lstm/") for kernel in kernels)


def test_a_backend_that_counts_nothing_has_no_timing():
    trainer = trainer_on(CASES["mlp-small"].network(), NumpyBackend(), 4, 2)
    trainer.advance(1)
    trainer.advance(1)
    assert trainer.timing() is None
