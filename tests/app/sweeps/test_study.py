"""The search by itself, on made-up scores."""

import math
import statistics
import subprocess
import sys

import pytest

from app.common.memo import Memo
from app.store.tables import Status, SweepRow
from app.store.trials import Trial, TrialStatus
from app.sweeps import results
from app.sweeps.study import next_values

SPACE = {
    "args.rate": {"low": 1e-4, "high": 0.1, "log": True},
    "args.width": {"low": 1, "high": 1000, "log": False},
    "args.shape": [[1, 2], True, 1, None],
}


def sweep_of(space=SPACE, **options):
    defaults = {"id": 1, "job": {}, "sampler": "tpe", "seed": 0, "own_values": {}, "higher_is_better": False}
    return SweepRow(space=space, **defaults | options)


def miss(values):
    return abs(math.log10(values.get("args.rate", 1)) + 2)


def search(sweep, count, score=miss, passes=lambda _: True):
    trials = []
    while sum(each.is_scored for each in trials) < count and (values := next_values(sweep, trials)):
        status, found = (Status.SUCCEEDED, score(values)) if passes(values) else (TrialStatus.SKIPPED, None)
        size = values.get("args.width")
        trials.append(Trial(len(trials) + 1, values, status, None, 1, 1, found, 1, 1, 0, size, size))
    return trials


@pytest.mark.parametrize("sign", [1, -1])
def test_tpe_homes_in_and_the_setting_that_matters_is_found(sign):
    sweep = sweep_of(higher_is_better=sign < 0)
    trials = search(sweep, 40, lambda values: sign * miss(values))
    # Random draws miss by 0.75 in the median.
    assert statistics.median(miss(each.values) for each in trials[20:]) < 0.4
    shares = results.cached_importances(Memo(), sweep, trials)
    assert sum(shares.values()) == pytest.approx(1)
    assert next(iter(shares)) == "args.rate"
    assert shares["args.rate"] > 0.5


def test_importances_are_computed_again_only_for_new_scores(monkeypatch):
    sweep, known, calls = sweep_of(sampler="random"), Memo(), []
    trials = search(sweep, 7)
    monkeypatch.setattr(results, "importances", lambda _, scored: calls.append(len(scored)) or {"a": 1})
    found = [results.cached_importances(known, sweep, trials[:count]) for count in (4, 6, 6, 7, 7)]
    assert list(map(bool, found)) == [False, *[True] * 4]
    assert calls == [6, 7]


@pytest.mark.parametrize("budget", [100, None], ids=["over a budget", "invalid"])
def test_tpe_learns_to_avoid_what_is_skipped(budget):
    """Nine in ten are, so random draws would take about 200."""
    trials = search(sweep_of(max_parameters=budget), 20, passes=lambda values: values["args.width"] <= 100)
    assert len(trials) < 100


def test_the_seed_settles_the_draws_and_the_first_has_the_jobs_own_values():
    first, again, other = (
        [each.values for each in search(sweep_of(seed=seed, own_values={"args.width": 7}), 12)]
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert first[0]["args.width"] == other[0]["args.width"] == 7
    assert {type(values["args.width"]) for values in first} == {int}


@pytest.mark.parametrize("sampler", ["grid", "random", "tpe"])
def test_every_sampler_visits_each_point_once_and_then_ends(sampler, monkeypatch):
    monkeypatch.setattr("app.sweeps.study._MAX_RANDOM_DRAWS", 1)  # So that the draws miss some.
    space = {"args.depth": {"low": 1, "high": 3, "log": False}, "args.flag": [True, 1]}
    points = [repr(each.values) for each in search(sweep_of(space, sampler=sampler), 9)]
    assert (len(points), len(set(points))) == (6, 6)


def test_the_server_starts_without_optuna():
    code = "import sys, app.cli.main, app.server; sys.exit('optuna' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
