"""Training on the `cuda` backend: one graph a step, data that streams, and memory that runs short."""

import re

import numpy as np
import pytest

from benchmarks.workloads import document
from engine import EngineError
from engine.backends.cpu.backend import CpuBackend
from engine.backends.cuda.backend import RESERVE_BYTES, CudaBackend
from engine.backends.cuda.workspace import WORKSPACE_BYTES
from engine.backends.numpy import NumpyBackend
from engine.checks import check_repeats, check_training
from engine.checks.training import build, made_up, trainer_on
from engine.train import Examples, Predictor, Trainer, make_clipping, make_optimizer
from engine.train.examples import Windows
from engine.train.optimizers import OPTIMIZERS
from tests.engine.support.fake_gpu import fake_backend
from tests.engine.support.networks import every_part
from tests.support.data import assert_within, chain, layer

SMALL = chain(
    layer("x", "Input", shape=[6, 50]), layer("flat", "Flatten"), layer("head", "Linear", out_features=3)
)


def with_room(nbytes):
    return fake_backend(memory_bytes=WORKSPACE_BYTES + RESERVE_BYTES + nbytes)


@pytest.mark.parametrize("stop", [2, 5], ids=["resumed", "plain launches"])
def test_a_run_repeats_bit_for_bit(stop):
    def second():
        backend = fake_backend("bf16", min_work=0, backwards=True)
        backend.captures = stop < 5
        return backend

    assert check_repeats(build(every_part()), fake_backend("bf16", min_work=0), second, stop)["identical"]


def test_a_step_is_one_graph_and_starting_more_waits_for_nothing():
    trainer = trainer_on(build(every_part()), backend := fake_backend("bf16", min_work=0), 40, 4)
    trainer.advance(1)
    before = backend.gpu.counts.copy()
    waits = [trainer.start(3), trainer.start(2)]
    assert set(added := backend.gpu.counts - before) == {"a graph", "a copy", "pinning"}
    assert added["a graph"] == 5
    losses = np.concatenate([wait().losses for wait in waits])
    assert "a wait for the stream" not in backend.gpu.counts - before
    alone = trainer_on(build(every_part()), fake_backend("bf16", min_work=0), 40, 4).advance(6)
    assert losses.tolist() == alone.losses[1:].tolist()


@pytest.mark.parametrize("clipping", [None, {"max_norm": 1}])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_optimizer_is_one_launch(optimizer, clipping):
    network = build(every_part())
    examples, objective = made_up(network, 2048)
    settings = {"type": optimizer, "weight_decay": 0.1} | (
        {"momentum": 0.9} if optimizer in "SGD RMSprop" else {}
    )
    plan = Trainer(
        network,
        examples,
        loss=objective,
        optimizer=make_optimizer(settings),
        clipping=clipping and make_clipping(clipping),
        batch_size=2048,
        device=NumpyBackend(CudaBackend.target),
    ).plan(2048)
    names = dict(network.named_params())
    updating = [
        {
            buffer.name.rpartition("/")[2]
            for n in launch
            for buffer in plan.kernels[n].writes
            if buffer.external
        }
        for launch in plan.launches
    ]
    assert [written & set(names) for written in updating if written & set(names)] == [set(names)]


def test_a_checkpoint_from_one_device_goes_on_with_another():
    whole, first, second = (
        trainer_on(build(every_part()), backend, 18, 4, type="SGD", lr=0.01, momentum=0.9)
        for backend in (NumpyBackend(), fake_backend("fp32", min_work=0), CpuBackend())
    )
    whole.advance(5)
    for source, destination, steps in ((second, first, 1), (first, second, 2)):
        source.advance(steps)
        destination.network.set_states(source.weights())
        destination.restore(source.state())
    assert second.advance(9).epoch_finished
    for name, expected in whole.weights().items():
        assert_within(second.weights()[name], expected, 1e-4)


@pytest.mark.parametrize("windowed", [False, True])
def test_streamed_data_trains_exactly_as_resident_data_does(windowed):
    def run(backend):
        network = build(SMALL)
        examples, objective = made_up(network, 1003)
        if windowed:
            table = examples.inputs["x"].reshape(-1, 50)
            examples = Examples({"x": Windows(table, np.arange(1003) * 5, 6)}, examples.targets)
        optimizer = make_optimizer({"type": "Adam"})
        trainer = Trainer(
            network, examples, loss=objective, optimizer=optimizer, batch_size=8, device=backend
        )
        waits = [trainer.start(steps) for steps in (1, 50, 999, 7, 999)]
        return [wait().losses.tolist() for wait in waits], trainer.weights()["head.weight"].tolist()

    small, large = with_room(300_000), fake_backend()
    assert run(small) == run(large)
    assert (len(small.gpu.streams), len(large.gpu.streams)) == (3, 1)
    assert sorted(small.gpu.allocations.values())[-2] < 300_000 < sorted(large.gpu.allocations.values())[-2]


def test_too_large_a_batch_is_answered_with_one_that_fits():
    def trainer(batch_size, room):
        return trainer_on(build(document("mlp-small")), with_room(room), 4000, batch_size)

    with pytest.raises(EngineError, match=r"4,000 rows needs \d+ MB") as refusal:
        trainer(4000, 3 * 2**20)
    fitting = int(re.search(r"`batch_size` of ([\d,]+) fits", str(refusal.value))[1].replace(",", ""))
    assert trainer(fitting, 3 * 2**20).steps_per_epoch > 1
    with pytest.raises(EngineError, match="fits"):
        trainer(fitting * 5 // 4, 3 * 2**20)
    with pytest.raises(EngineError, match="No batch size fits"):
        trainer(64, 2**18)


WIDE = chain(
    layer("x", "Input", shape=[16, 4]),
    *(
        each
        for number in range(3)
        for each in (layer(f"fc{number}", "Linear", out_features=64), layer(f"relu{number}", "ReLU"))
    ),
    layer("pool", "Mean", axis=0),
    layer("head", "Linear", out_features=3),
)


@pytest.mark.parametrize("resumed_at_the_short_batch", [False, True])
def test_every_plan_of_an_admitted_job_shares_one_arena(monkeypatch, resumed_at_the_short_batch):
    monkeypatch.setattr("engine.train.memory_budget.SMALL_ARENA_BYTES", 0)
    trainer = trainer_on(network := build(WIDE), backend := fake_backend(), 120, 64)
    arena_bytes, (examples, _) = backend.arena_bytes, made_up(network, 1000)
    if resumed_at_the_short_batch:
        trainer.restore(trainer.state() | {"step": np.array(1), "batches": np.array(1)})
    assert trainer.advance(2).epoch_finished and trainer.advance(2).epoch_finished
    assert trainer.health()[-1].gradient_norm > 0
    predicted = trainer.predictor.run(examples, batch_size=1000)["head"]
    large = [size for size in backend.gpu.allocations.values() if arena_bytes / 2 < size < WORKSPACE_BYTES]
    assert large == [arena_bytes] and not trainer.notes
    trainer.weights()
    assert_within(predicted, Predictor(network).run(examples)["head"], 1e-5)


def test_a_prediction_that_depends_on_its_batch_keeps_its_batch_size(monkeypatch):
    monkeypatch.setattr("engine.train.memory_budget.SMALL_ARENA_BYTES", 0)
    norm, head = layer("norm", "BatchNorm1d", track_running_stats=False), WIDE["layers"][-1]
    network = build(
        chain(layer("x", "Input", shape=[4]), layer("fc", "Linear", out_features=300), norm, head)
    )
    trainer, (examples, _) = trainer_on(network, backend := fake_backend(), 8, 4), made_up(network, 256)
    arena_bytes = backend.arena_bytes
    assert_within(trainer.predictor.run(examples)["head"], Predictor(network).run(examples)["head"], 1e-5)
    assert backend.arena_bytes == arena_bytes


def test_a_recurrence_of_one_step_and_one_unit_trains():
    rest = layer("rnn", "GRU", hidden_size=1), layer("flat", "Flatten"), WIDE["layers"][-1]
    network = build(chain(layer("x", "Input", shape=[1, 8]), *rest))
    assert check_training(network, fake_backend())["difference"] <= 1e-3


def test_running_out_of_memory_all_the_same_is_said_plainly():
    with pytest.raises(EngineError, match="no room for 4 MB more"):
        fake_backend(memory_bytes=WORKSPACE_BYTES).place(np.zeros(2**20, np.float32))
