"""How a plan is divided among threads. Races are looked for in the schedule, as runs seldom show one."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.cpu.cases import CASES, Case
from benchmarks.cpu.schedules import balances
from engine.backends.cpu.backend import CpuBackend
from engine.backends.cpu.thread_tuner import ThreadTuner
from tests.support.data import chain, layer


def recurrent(kind, rows, **config):
    graph = chain(
        layer("x", "Input", shape=[12, 24]),
        layer("cell", kind, **config),
        layer("pool", "Mean", axis=0),
        layer("y", "Linear", out_features=3),
    )
    return Case(graph, rows)


DIVIDED = {
    "transformer": replace(CASES["transformer"], batch_size=6),
    "cnn": replace(CASES["cnn"], batch_size=20),
    "lstm": recurrent("LSTM", 48, hidden_size=96),
    "gru": recurrent("GRU", 32, hidden_size=80, bidirectional=True, num_layers=2, dropout=0.2),
}


@pytest.mark.parametrize("name", DIVIDED)
def test_teams_give_the_bits_of_one_thread_in_any_order_that_their_waits_allow(name):
    """Shares run one at a time, and a thread that has been picked goes on for as long as it may."""
    case, picks = DIVIDED[name], random.Random(0)
    expected = case.trainer(1, CpuBackend(1))
    expected.advance(1)
    threaded = case.trainer(1, CpuBackend(13))
    threaded.advance(1)
    runs = [threaded.weights()]
    for threads in (3, 13):
        trainer = case.trainer(1, CpuBackend(1))
        loaded = trainer.compiled(case.batch_size)._replay
        stages, reached, order = loaded._schedule.stages(threads), [0] * threads, []
        width = len(stages[0])
        while waiting := [thread for thread in range(width) if reached[thread] < len(stages)]:
            thread = picks.choice(waiting)
            while (stage := reached[thread]) < len(stages):
                calls, team = stages[stage][thread]
                if calls and any(reached[other] < stage for other in team if other < width):
                    break
                order += calls
                reached[thread] += 1
        serial = [[stages[0][0]._replace(calls=order, team=range(1))]]
        loaded._schedule.stages = lambda _, serial=serial: serial
        loaded.replays.clear()
        trainer.advance(1)
        runs.append(trainer.weights())
    assert any(len(share.team) < width for stage in stages for share in stage if share.calls), "no teams"
    for weights, (key, wanted) in itertools.product(runs, expected.weights().items()):
        np.testing.assert_array_equal(weights[key], wanted, key)


@pytest.mark.parametrize("name", ["cnn", "transformer", pytest.param("resnet20", marks=pytest.mark.full)])
def test_sixteen_threads_leave_a_tenth_of_the_work_on_the_critical_path(name):
    (balance,) = balances(CASES[name], [16])
    assert 1 / 16 <= balance.busiest <= balance.critical_path <= 0.1


def test_threads_do_not_meet_within_a_recurrence():
    graph = chain(layer("x", "Input", shape=[200, 32]), layer("cell", "LSTM", hidden_size=64))
    (balance,) = balances(Case(graph, 64, task="regression"), [2])
    assert (balance.threads, balance.team_barriers) == (2, 0)
    assert balance.barriers < 20


def test_a_small_plan_leaves_most_of_many_threads_idle():
    assert balances(CASES["mlp-small"], [64])[0].threads <= 8


class Machine:
    def __init__(self, seconds):
        self.seconds, self.now, self.runs = seconds, 0.0, 0
        self.tuner = ThreadTuner(max(seconds), lambda: self.now)

    def runner_for(self, threads):
        def run(times):
            self.now += times * self.seconds[threads]
            self.runs += times

        return run

    def seconds_a_run(self, calls):
        start, before = self.now, self.runs
        for _ in range(calls):
            self.tuner.run(self.runner_for, 2000)
        assert self.runs - before == 2000 * calls
        return (self.now - start) / (2000 * calls)


def test_the_tuner_follows_the_fastest_number_of_threads_and_loses_little_to_trials():
    machine = Machine({12: 90e-6, 6: 60e-6, 3: 40e-6, 2: 50e-6, 1: 80e-6})
    machine.seconds_a_run(5)
    assert machine.seconds_a_run(100) == pytest.approx(40e-6, rel=0.01)
    machine.seconds |= {6: 25e-6, 12: 20e-6}
    machine.seconds_a_run(30)
    assert machine.seconds_a_run(100) == pytest.approx(20e-6, rel=0.01)


def test_the_tuner_is_not_swayed_by_one_disturbed_call():
    machine = Machine({2: 30e-6, 1: 50e-6})
    machine.seconds_a_run(30)
    machine.seconds[2], machine.now = 1e-3, machine.now + 60
    machine.seconds_a_run(1)
    assert machine.tuner.threads == 2
