"""Windows of tokens move with the epoch, alike for every batch source and backend."""

from dataclasses import replace

import numpy as np

from engine.document import setup
from engine.document.catalogue import template_graph
from engine.train import Examples, Trainer, make_loss, make_optimizer
from engine.train import trainer as trainer_module
from engine.train.examples import IGNORE_INDEX, TokenWindows
from engine.train.losses import LossMeter, SequenceLoss
from engine.train.streaming import StreamedSource

ROWS = np.arange(4)
TABLE = np.random.default_rng(0).integers(9, size=40, dtype=np.int32)
INPUTS = TokenWindows(TABLE, np.array([0, 3, 11, 30]), 8, np.array([8, 8, 8, 5]), np.array([0, 7, 2, 0]), 0)
TARGETS = replace(INPUTS, starts=INPUTS.starts + 1, fill=IGNORE_INDEX)
LOSS = SequenceLoss(make_loss({"type": "CrossEntropyLoss"}))


def assert_each_epoch_has_its_windows(backend):
    args = {"width": 8, "depth": 1, "vocabulary": 9, "tokens_shape": [8]}
    network = setup(template_graph("gpt"), args).network
    network.initialize(0)
    still = make_optimizer({"type": "SGD", "lr": 0})
    examples = Examples({"tokens": INPUTS}, {"head": TARGETS})
    trainer, losses = Trainer(network, examples, loss=LOSS, optimizer=still, device=backend), set()
    for epoch in range(3):
        logits = trainer.predictor.run(Examples({"tokens": INPUTS.in_epoch(ROWS, epoch)}))["head"]
        losses.add(expected := LossMeter(LOSS)(logits, TARGETS.in_epoch(ROWS, epoch)))
        np.testing.assert_allclose(trainer.advance(1).loss, expected, rtol=1e-5)
    assert len(losses) == 3


def test_a_window_moves_within_its_slack_and_is_filled_up():
    assert [INPUTS.offset(epoch) for epoch in range(3)] == [4, 0, 5]
    expected = [TABLE[:8], TABLE[7:15], TABLE[13:21], [*TABLE[30:35], 0, 0, 0]]
    np.testing.assert_array_equal(INPUTS[ROWS], expected)


def test_the_step_gathers_them(backend):
    assert_each_epoch_has_its_windows(backend)


def test_they_can_be_streamed(monkeypatch):
    monkeypatch.setattr(
        trainer_module, "ResidentSource", lambda examples, order, _: StreamedSource(examples, order)
    )
    assert_each_epoch_has_its_windows("numpy")
