"""Windows that a step gathers and scales, against copies that plain loops make."""

import numpy as np
import pytest

from engine.checks.training import build
from engine.errors import EngineError
from engine.train import Examples, Trainer, make_loss, make_optimizer
from engine.train.examples import ScaledWindows
from tests.support.data import chain, layer

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.normal(size=(20, 3)).astype(np.float32)
TABLE[[2, 9], 0] = np.nan
STARTS, LAGS = np.array([0, 1, 2, 7, 8, 15]), np.array([[0, 3], [1, 4], [2, 3]])
# Both columns read the table's first, less its second and times its third in the window's third row.
PLACES = LAGS * 3, np.full(2, 2 * 3 + 1), np.full(2, 2 * 3 + 2)
COPIES = np.nan_to_num([(TABLE[at + LAGS, 0] - TABLE[at + 2, 1]) * TABLE[at + 2, 2] for at in STARTS])


def test_a_step_trains_on_what_the_copies_hold(backend):
    def weights(values):
        layers = layer("x", "Input", shape=[3, 2]), layer("flat", "Flatten")
        network = build(chain(*layers, layer("head", "Linear", out_features=1)))
        examples = Examples({"x": values}, {"head": TABLE[:6, 1:2].copy()})
        loss, optimizer = make_loss({"type": "MSELoss"}), make_optimizer({"type": "SGD", "lr": 0.1})
        trainer = Trainer(network, examples, loss=loss, optimizer=optimizer, batch_size=4, device=backend)
        trainer.advance(2)
        return trainer.weights()["head.weight"]

    windows = ScaledWindows(TABLE, STARTS, 3, *PLACES)
    np.testing.assert_array_equal(windows[np.arange(6)], COPIES)
    np.testing.assert_allclose(weights(windows), weights(COPIES), rtol=1e-5)


def test_no_window_may_reach_past_the_table():
    with pytest.raises(EngineError, match="0 to 15"):
        ScaledWindows(TABLE, STARTS + 1, 3, *PLACES)
