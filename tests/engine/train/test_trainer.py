import numpy as np
import pytest
import torch

from benchmarks.workloads import document, random_data, trainer_for
from engine import EngineError
from engine.backends.cpu.backend import CpuBackend
from engine.checks.training import build
from engine.train import Diverged, Examples, Predictor, Trainer, check_trainable, make_loss, make_optimizer
from tests.engine.support.networks import every_part
from tests.engine.support.twin import twin_of
from tests.support.data import assert_identical, assert_within, chain, layer

CROSS_ENTROPY = make_loss({"type": "CrossEntropyLoss"})


def test_five_steps_with_a_short_last_batch_agree_with_pytorch(backend):
    network = build(every_part(dropout=0))
    inputs, labels = random_data(network, 31)
    twin, before = twin_of(network), network.get_states()
    settings = {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}
    trainer = Trainer(
        network,
        Examples({"image": inputs}, {"head": labels}),
        loss=CROSS_ENTROPY,
        optimizer=make_optimizer({"type": "SGD", **settings}),
        batch_size=7,
        shuffle=False,
        device=backend,
    )
    progress = trainer.advance(100)

    optimizer, total, correct = torch.optim.SGD(twin.parameters(), **settings), 0, 0
    for x, y in zip(torch.from_numpy(inputs).split(7), torch.from_numpy(labels).split(7), strict=True):
        scores = twin(x)
        loss = torch.nn.functional.cross_entropy(scores, y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total, correct = total + loss.item() * len(x), correct + (scores.argmax(1) == y).sum().item()

    assert (trainer.step, trainer.epoch, progress.rows, progress.epoch_finished) == (5, 1, 31, True)
    assert (progress.loss, progress.accuracy) == pytest.approx((total / 31, correct / 31), rel=1e-4)
    weights = trainer.weights()
    for name, theirs in twin.state_dict().items():
        assert_within(weights[name], theirs.numpy(), 1e-3)
        assert_within(weights[name] - before[name], theirs.numpy() - before[name], 1e-2)
    predicted = trainer.predictor.run(Examples({"image": inputs}), batch_size=20)["head"]
    assert_within(predicted, twin.eval()(torch.from_numpy(inputs)).detach(), 1e-4)


@pytest.mark.parametrize("stop", [3, 5], ids=["within an epoch", "at an epoch's end"])
def test_a_resumed_run_has_the_same_bits(backend, stop):
    def start():
        network = build(every_part())
        return trainer_for(network, random_data(network, 18), 4, backend)

    whole, first, second = start(), start(), start()
    expected = [whole.advance(5) for _ in range(2)]
    first.advance(stop)
    second.network.set_states(first.weights())
    second.restore(first.state())
    while second.epoch < 2:
        last = second.advance(1)
    assert (last.loss, last.accuracy) == (expected[1].loss, expected[1].accuracy)
    assert_identical(second.weights(), whole.weights())
    assert_identical(second.state(), whole.state())


def test_the_bits_do_not_depend_on_the_thread_count():
    weights = []
    for threads in (1, 2, 5):
        network = build(document("cnn"))
        trainer = trainer_for(network, random_data(network, 3 * 37), 37, CpuBackend(threads))
        trainer.advance(3)
        assert trainer.compiled(37)._replay.tuner.threads == threads
        weights.append(trainer.weights())
    assert_identical(weights[1], weights[0])
    assert_identical(weights[2], weights[0])


def test_every_backend_draws_the_same_masks(backend):
    weights = []
    for device in (backend, "numpy"):
        network = build(every_part(dropout=0.5))
        trainer = trainer_for(network, random_data(network, 16), 8, device, type="SGD", lr=0.1)
        trainer.advance(2)
        weights.append(trainer.weights()["head.weight"])
    assert_within(*weights, 1e-4)


def test_each_epoch_uses_each_chosen_row_once_in_a_new_order():
    network = build(chain(layer("x", "Input", shape=[9]), layer("y", "Linear", out_features=1, bias=False)))
    network.set_states({"y.weight": np.zeros((1, 9))})
    examples = Examples(
        {"x": np.eye(9, dtype=np.float32)}, {"y": np.ones((9, 1), np.float32)}, np.arange(2, 9)
    )
    sgd = make_optimizer({"type": "SGD", "lr": 0.01})
    trainer = Trainer(network, examples, loss=make_loss({"type": "MSELoss"}), optimizer=sgd, batch_size=1)
    seen = []
    for _ in range(14):
        before = trainer.weights()["y.weight"]
        assert trainer.advance(1).accuracy is None
        seen += np.flatnonzero(trainer.weights()["y.weight"] != before).tolist()
    assert sorted(seen[:7]) == sorted(seen[7:]) == list(range(2, 9))
    assert seen[:7] != seen[7:]


def test_a_last_batch_of_one_leaves_the_running_statistics_alone():
    network = build(every_part())
    trainer = trainer_for(network, random_data(network, 33), 16, "cpu")
    trainer.advance(2)
    before = trainer.weights()
    assert trainer.advance(1).rows == 1
    after = trainer.weights()
    for name in ("norm2.running_mean", "norm2.running_var", "norm2.num_batches_tracked"):
        assert (after[name] == before[name]).all()
    assert after["norm.num_batches_tracked"] == 3
    assert (after["norm2.weight"] != before["norm2.weight"]).any()
    assert trainer.predictor.run(Examples({"image": random_data(network, 1)[0]}))["head"].shape == (1, 4)


@pytest.mark.parametrize(("rows", "batch_size"), [(33, 1), (1, 64)])
def test_batch_norm_that_never_sees_two_values_is_refused_by_name(rows, batch_size):
    with pytest.raises(EngineError, match=r"`norm2` \(BatchNorm1d\)"):
        check_trainable(build(every_part()), CROSS_ENTROPY, rows=rows, batch_size=batch_size)


def test_a_nan_in_the_data_surfaces(backend):
    network = build(every_part())
    inputs, labels = random_data(network, 4)
    inputs[2, 1, 3, 3] = np.nan
    with pytest.raises(Diverged, match="lower learning rate"):
        trainer_for(network, (inputs, labels), 4, backend).advance(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (x[:, :2], y), "needs rows of 3×9×7, but got 2×9×7"),
        (lambda x, y: (x.astype(float), y), "needs float32 values"),
        (lambda x, y: (x, y + 4), "must run from 0 to 3"),
        (lambda x, y: (x, y[1:]), "equally many rows"),
    ],
)
def test_data_that_does_not_fit_is_refused(change, message):
    network = build(every_part())
    with pytest.raises(EngineError, match=message):
        trainer_for(network, change(*random_data(network, 8)), 4, "cpu")


def test_prediction_gives_inner_layers_and_follows_new_weights(backend):
    network = build(every_part())
    inputs, _ = random_data(network, 5)
    predictor, examples = Predictor(network, backend), Examples({"image": inputs}, rows=np.array([4, 0, 2]))
    for seed in (1, 2):
        network.initialize(seed)
        twin, x = twin_of(network).eval(), torch.from_numpy(inputs[[4, 0, 2]])
        results = predictor.run(examples, layers=["conv", "image"])
        assert_within(results["head"], twin(x).detach(), 1e-4)
        assert_within(results["conv"], twin.conv(x).detach(), 1e-4)
        assert (results["image"] == x.numpy()).all()
    with pytest.raises(EngineError, match="Did you mean `conv`"):
        predictor.run(examples, layers=["cnv"])


def test_prediction_adds_no_rows_where_they_would_count():
    network = build(
        chain(layer("x", "Input", shape=[2]), layer("n", "BatchNorm1d", track_running_stats=False))
    )
    x = np.array([[0, 1], [5, 2], [9, 9]], np.float32)
    assert_within(Predictor(network).run(Examples({"x": x}))["n"], (x - x.mean(0)) / x.std(0), 1e-4)
