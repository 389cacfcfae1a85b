"""The rates of a job that is trained for longer."""

import numpy as np
import pytest

from engine.train import make_optimizer, make_schedule
from engine.train.schedule_extension import Extended, Extension

OPTIMIZER = make_optimizer({"type": "Adam", "lr": 0.01})
STUCK = np.tile([1.0, -1.0], (99, 1))
CYCLES = [{"type": "OneCycleLR"}, {"type": "CosineAnnealingLR"}]
DECAYS = [
    {"type": "CosineAnnealingLR", "interval": "step", "warmup_steps": 20},
    {"type": "StepLR", "step_size": 5},
    {"type": "ExponentialLR", "gamma": 0.5},
    {"type": "ReduceLROnPlateau", "patience": 1},
    {"type": "ReduceLROnPlateau", "patience": 1, "min_lr": 0.001},
]


def extended(config, *extensions, steps=8):
    """The schedule of a job of ten epochs."""
    original = make_schedule(config).fitted(OPTIMIZER, 10, steps)
    return Extended(original, [Extension(*each) for each in extensions]) if extensions else original


def rates(schedule, epochs, steps=8):
    return np.array(
        [schedule.table(OPTIMIZER, n * steps + np.arange(steps), steps, STUCK[:n])[0] for n in range(epochs)]
    )


@pytest.mark.parametrize("config", CYCLES + DECAYS, ids=str)
def test_a_spent_schedule_starts_over_each_time_and_leaves_the_past_alone(config):
    once = rates(extended(config, (10, 10, 20)), 20)
    twice = rates(extended(config, (10, 10, 20), (20, 20, 26)), 26)
    assert np.array_equal(once[:10], rates(extended(config), 10))
    assert np.array_equal(twice[:20], once)
    for added in (twice[10:20], twice[20:]):
        assert 0.008 < added.max() <= 0.01
        assert added[-1, -1] < 0.002


@pytest.mark.parametrize("config", CYCLES, ids=str)
def test_a_cycle_that_is_extended_before_its_end_is_finished_first(config):
    at_the_end = rates(extended(config, (10, 10, 30)), 30)
    assert np.array_equal(rates(extended(config, (4, 10, 30)), 30), at_the_end)
    assert np.array_equal(rates(extended(config, (4, 10, 20), (6, 20, 30)), 30), at_the_end)


@pytest.mark.parametrize("config", CYCLES, ids=str)
def test_one_more_step_learns(config):
    assert rates(extended(config, (10, 10, 11), steps=1), 11, steps=1)[-1, 0] > 0.005


@pytest.mark.parametrize(
    "config",
    [
        {"type": "Constant", "warmup_steps": 30},
        {"type": "ExponentialLR", "gamma": 0.9},
        {"type": "CosineAnnealingLR", "T_max": 20},
        {"type": "OneCycleLR", "total_steps": 160},
        {"type": "ReduceLROnPlateau", "patience": 6},
    ],
    ids=str,
)
def test_a_schedule_that_still_learns_goes_on_as_it_was(config):
    assert np.array_equal(rates(extended(config, (10, 10, 20)), 20), rates(extended(config), 20))


def test_patience_starts_afresh_and_a_repeated_cycle_is_not_judged():
    def judged(config):
        return len(extended(config, (10, 10, 20)).history_for_stopping(0.01, 8, STUCK[:17]))

    assert (judged({"type": "Constant"}), judged({"type": "OneCycleLR"})) == (7, 0)
