"""The trainer and the predictor take any layer, and any function of ops as the loss."""

import numpy as np
import pytest
import torch

import engine
from engine import layers, ops
from engine.errors import EngineError
from engine.train import Examples, Predictor, Trainer, make_loss, make_optimizer

X, Y = np.random.default_rng(0).standard_normal((2, 12, 2), np.float32)


class Pair(engine.Layer):
    def __init__(self):
        super().__init__()
        self.l1, self.l2 = layers.Linear(4), layers.Linear(2)

    def forward(self, x):
        return self.l2(ops.relu(self.l1(x)))


class Words(engine.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.drop, self.head = layers.Embedding(5, 2), layers.Dropout(0.2), layers.Linear(2)

    def forward(self, tokens, x):
        hidden = self.drop(ops.mean(self.table(tokens), 1) + x)
        return self.head(hidden), hidden


def seeded_pair():
    pair = Pair().setup((2,))
    pair.initialize(0)
    return pair


def quartic(output, target):
    error = output - target
    return ops.mean(error * error * error * error)


def trainer_of(layer, loss=quartic, examples=None, device="numpy", **settings):
    optimizer = make_optimizer({"type": "SGD", "lr": 0.01, "momentum": 0.9})
    examples = examples or Examples({"x": X}, {"y": Y})
    return Trainer(layer, examples, loss=loss, optimizer=optimizer, device=device, **settings)


def test_a_layer_and_a_function_train_as_in_pytorch(backend):
    pair = seeded_pair()
    theirs = {name: torch.tensor(each, requires_grad=True) for name, each in pair.get_states().items()}
    optimizer = torch.optim.SGD(theirs.values(), lr=0.01, momentum=0.9)
    trainer = trainer_of(pair, device=backend)
    for _ in range(3):
        hidden = torch.relu(torch.tensor(X) @ theirs["l1.weight"].T + theirs["l1.bias"])
        outputs = hidden @ theirs["l2.weight"].T + theirs["l2.bias"]
        loss = ((outputs - torch.tensor(Y)) ** 4).mean()
        np.testing.assert_allclose(trainer.predictor.run(Examples({"x": X}))["y"], outputs.data, atol=1e-5)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        assert trainer.advance(1).loss == pytest.approx(loss.item(), rel=1e-5)
    assert trainer.weights().keys() == theirs.keys()
    for name, ours in pair.get_states().items():
        np.testing.assert_allclose(ours, theirs[name].data, atol=1e-5)


def test_a_function_takes_several_outputs_and_no_target_and_resumes():
    examples = Examples({"tokens": np.arange(36).reshape(12, 3) % 5, "x": X})

    def start(layer):
        return trainer_of(layer, lambda outputs: quartic(*outputs), examples, batch_size=5)

    first, copy = start(Words()), Words()
    first.network.initialize(0)
    first.advance(2)
    copy.set_states(first.weights())
    second = start(copy)
    second.restore(first.state())
    assert first.advance(1) == second.advance(1)
    assert list(first.predictor.run(examples, layers=["table"])) == ["output", "output:1", "table"]
    assert [each.path for each in first.health()] == ["table", "drop", "head"]
    with pytest.raises(EngineError, match="The tokens of `tokens`"):
        first.predictor.run(Examples({"tokens": np.full((12, 3), 5), "x": X}))


def test_a_layer_takes_the_usual_losses_and_settings():
    pair, labels = seeded_pair(), Examples({"x": X}, {"y": (X[:, 0] > 0).astype(np.int64)})
    before = pair.get_states()
    trainer = trainer_of(pair, make_loss({"type": "CrossEntropyLoss"}), labels, freeze=["l1"])
    assert trainer.advance(1).accuracy is not None
    changed = {name for name, each in pair.get_states().items() if (each != before[name]).any()}
    assert changed == {"l2.weight", "l2.bias"}
    alone = Predictor(pair, "numpy").run(Examples({"any name": X}))["output"]
    np.testing.assert_allclose(alone, pair(engine.tensor(X)).numpy(), atol=1e-6)


def test_a_named_function_has_a_weight():
    plain, halved = (
        trainer_of(seeded_pair(), loss).advance(1).loss for loss in (quartic, {"y": (quartic, 0.5)})
    )
    assert halved == pytest.approx(plain / 2)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda output, target: None, "must return a Tensor, but returned NoneType"),
        (lambda output, target: 0.5, "must return a Tensor, but returned float"),
        (lambda output, target: output - target, "one number for the batch, but returned 12×2"),
        (lambda output, target: ops.sum(ops.argmax(output, 1)), "must return a float, but returned int64"),
        (lambda output, target: ops.mean(target), "no gradient by the model's output"),
        (lambda output: ops.mean(output), "must take 2 arguments"),
        (lambda output, target: ops.mean(output if output > target else target), "Use `ops.where`"),
        (
            lambda output, target: ops.mean(ops.sum(output, 1, keepdims=True) - ops.sum(target, 1)),
            "pairs each row's output with every row's target",
        ),
        ("MSELoss", "must be a function of ops"),
        ({"y": quartic}, "a loss and its weight"),
    ],
)
def test_a_wrong_loss_is_refused(loss, message):
    with pytest.raises(EngineError, match=message):
        trainer_of(Pair(), loss).advance(1)


def test_a_loss_may_choose_with_where_and_compare_rows():
    def ranking(output, target):
        scores, truth = ops.sum(output, 1), ops.sum(target, 1)
        margins = scores.reshape((-1, 1)) - scores
        return ops.mean(ops.where(truth.reshape((-1, 1)) > truth, ops.softplus(-margins), 0))

    trainer = trainer_of(seeded_pair(), ranking)
    assert trainer.advance(1).loss > trainer.advance(1).loss


def test_wrong_examples_and_models_are_refused():
    with pytest.raises(EngineError, match="`x` needs float32 or int64 values, but got float64"):
        trainer_of(Pair(), examples=Examples({"x": X.astype(float)}, {"y": Y}))
    with pytest.raises(EngineError, match="must be an instance of"):
        trainer_of(Pair)
