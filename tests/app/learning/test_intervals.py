"""Intervals of scores: at the edges, and how often they hold the true score."""

from functools import partial

import numpy as np
import pytest
from scipy import signal, special, stats

from app.learning.intervals import IntervalEstimator
from app.learning.metrics import MetricAccumulator
from app.learning.runtime import parts
from app.learning.samples import Samples
from app.learning.splits import Holdout
from app.learning.uncertainty import unpacked
from engine.train import make_loss
from tests.support.learning import everything, fitted, table


def scored(preprocessing, samples, outputs, group=None, time=None):
    (target,) = preprocessing.targets.values()
    objective = {"out": (make_loss({"type": target.losses[0]}), 1.0)}
    tally = MetricAccumulator(
        preprocessing,
        objective,
        IntervalEstimator(preprocessing, objective, samples, Holdout(1, 0.1, 0, group, time)),
    )
    outputs = outputs.astype(np.float32)
    summaries = [
        tally.add({"out": outputs[part]}, {"out": target.encode(samples[part])}, samples[part])["out"]
        for part in parts(preprocessing, len(samples))
    ]
    return unpacked(tally.close({"out": np.concatenate(summaries)}))


def classes(random, rows, shares=(0.5, 0.5), skill=1.5, repeats=1):
    truth = random.choice(len(shares), rows // repeats, p=shares)
    evidence = skill * np.eye(len(shares))[truth] + random.normal(size=(len(truth), len(shares)))
    truth, logits = truth.repeat(repeats), (skill * evidence + np.log(shares)).repeat(repeats, 0)
    names = np.array(["no", "yes", "yes too", "yes twice"])
    dataset = table(x=np.arange(len(truth)), y=names[truth].tolist(), who=np.arange(len(truth)) // repeats)
    return dataset, logits


def numbers(random, rows):
    signal = random.normal(size=rows)
    return table(x=signal, y=signal + random.laplace(0, 0.4, rows)), signal[:, np.newaxis]


def labels(random, rows):
    logits = random.normal(-1, 2, (rows, 3))
    flags = (random.logistic(size=logits.shape) < logits).astype(float)
    return table(x=np.arange(rows), a=flags[:, 0], b=flags[:, 1], c=flags[:, 2]), logits


def masks(random, rows):
    truth = random.integers(0, 2, (rows, 4, 4))
    skill = random.uniform(0, 3, (rows, 1, 1, 1))  # The pixels of one image fail together.
    logits = skill * np.stack([1 - truth, truth], 1) + random.normal(size=(rows, 2, 4, 4))
    return table(x=np.zeros((rows, 1, 4, 4), np.float32), y=truth), logits


def walk(random, rows):
    """Forecasts of no change, whose errors overlap from one window to the next.

    The walk is drawn back to a level, since sMAPE has no true value on one that wanders off. A history
    comes first, as it does before a job's validation rows, and MASE takes its unit from that.
    """
    y = 100 + signal.lfilter([1], [1, -0.9], random.normal(size=min(9 * rows, 30_000) + rows))
    return table(y=y), np.zeros((rows, 8))


FORECAST = {"task": "forecasting", "window": 16, "horizon": 8}
WORLDS = {
    "two classes": (classes, {}),
    "a rare class": (partial(classes, shares=(0.95, 0.05)), {}),
    "four classes": (partial(classes, shares=(0.6, 0.2, 0.1, 0.1)), {}),
    "groups": (partial(classes, repeats=5), {"group": "who"}),
    "numbers": (numbers, {"normalize": False}),
    "labels": (labels, {"target": ["a", "b", "c"], "task": "multilabel"}),
    "masks": (masks, {"task": "segmentation"}),
    "a forecast": (walk, FORECAST),
}


def coverage(world, rows, draws):
    """Returns how often each score's interval holds the score of very many rows, of the times it has one."""
    (make, data), random = WORLDS[world], np.random.default_rng(0)
    preprocessing = fitted(make(random, 500)[0], validation=0, **data).preprocessing

    def draw(count):
        dataset, outputs = make(random, count)
        samples = everything(dataset)
        if preprocessing.timeline:
            steps = preprocessing.timeline.windows(dataset).steps
            samples = Samples(dataset, len(dataset) - 8 - count + np.arange(count), steps)
        return scored(preprocessing, samples, outputs, data.get("group"))

    truth = draw(20_000 if world == "masks" else 200_000).metrics
    found = [draw(rows).intervals for _ in range(draws)]
    return {
        name: np.mean([each[name][0] <= value <= each[name][1] for each in found if name in each])
        for name, value in truth.items()
        if any(name in each for each in found)
    }


@pytest.mark.full
@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("rows", [200, 3000])
def test_intervals_hold_the_true_score(world, rows):
    held = coverage(world, rows, 300)
    print(world, rows, held)
    assert min(held.values()) > 0.89, held


def two_classes(truth, chosen, **more):
    preprocessing = fitted(table(x=[0, 1], y=["no", "yes"]), validation=0).preprocessing
    dataset = table(y=[("no", "yes")[each] for each in truth], **more)
    return scored(preprocessing, everything(dataset), 3 * np.eye(2)[chosen], next(iter(more), None)).intervals


def wilson(hits, trials):
    return pytest.approx(tuple(stats.binomtest(hits, trials).proportion_ci(method="wilson")), abs=1e-6)


def test_a_perfect_score_is_not_certain_and_recall_rests_on_the_positive_rows():
    assert two_classes([0, 1] * 5, [0, 1] * 5)["accuracy"] == wilson(10, 10)
    rare = two_classes([1, 1] + [0] * 198, [1, 1, 1] + [0] * 197)
    assert (rare["accuracy"], rare["recall"]) == (wilson(199, 200), wilson(2, 2))
    assert rare["precision"] == wilson(2, 3)
    assert rare["auc"][0] < 0.6


def test_one_row_and_a_class_that_is_never_predicted_get_no_interval():
    assert two_classes([1], [1]) == {}
    assert "precision" not in two_classes([0, 1] * 5, [0] * 10)


def test_the_rows_of_a_group_count_as_one():
    truth = [0, 1] * 50
    assert two_classes(truth, truth, who=np.arange(100) // 10)["accuracy"] == wilson(10, 10)


@pytest.mark.parametrize("rows", [20, 2000, 100_000])
def test_an_error_s_interval_is_about_as_wide_as_the_textbook_s_and_always_the_same(rows):
    dataset, outputs = numbers(np.random.default_rng(0), rows)
    preprocessing = fitted(dataset, validation=0, normalize=False).preprocessing
    scores = scored(preprocessing, everything(dataset), outputs)
    low, high = scores.intervals["mae"]
    margin = stats.sem(np.abs(dataset["y"].values - outputs[:, 0])) * stats.norm.ppf(0.975)
    assert margin / 2 < (high - low) / 2 < 2 * margin  # So few blocks give the spread only roughly.
    assert scores.intervals.keys() == {"loss", "rmse", "mae", "r2"}
    assert scores == scored(preprocessing, everything(dataset), outputs)


def test_a_loss_whose_spread_is_measured_on_some_rows_has_the_interval_of_all(monkeypatch):
    monkeypatch.setattr("app.learning.intervals._MAX_ROWS_FOR_CROSS_ENTROPY", 1000)
    dataset, logits = classes(np.random.default_rng(0), 16_000)
    scores = scored(fitted(dataset, validation=0).preprocessing, everything(dataset), logits)
    losses = special.logsumexp(logits, 1) - logits[np.arange(len(logits)), dataset["y"].values]
    assert 0.5 < np.ptp(scores.intervals["loss"]) / (2 * 1.96 * stats.sem(losses)) < 2


def test_rows_that_were_held_out_by_time_share_their_errors():
    random = np.random.default_rng(0)
    day = random.permutation(1000)
    dataset = table(day=day, y=random.normal(size=1000).cumsum()[day])
    preprocessing = fitted(dataset, validation=0, normalize=False).preprocessing
    apart, together = (
        np.ptp(scored(preprocessing, everything(dataset), np.zeros((1000, 1)), time=time).intervals["mae"])
        for time in (None, "day")
    )
    assert together > 3 * apart


def test_windows_that_all_overlap_get_no_interval():
    dataset, outputs = walk(np.random.default_rng(0), 300)
    preprocessing = fitted(dataset, validation=0, **FORECAST).preprocessing
    windows = preprocessing.timeline.windows(dataset)
    assert scored(preprocessing, windows[:20], outputs[:20]).intervals == {}
    assert "rmse" in scored(preprocessing, windows[:200], outputs[:200]).intervals


def test_a_loss_has_the_same_interval_however_many_parts_wait_to_be_measured(monkeypatch):
    monkeypatch.setattr("app.learning.runtime._MAX_SAMPLES_AT_ONCE", 4096)
    dataset, logits = classes(np.random.default_rng(0), 3 * 4096)
    score = partial(scored, fitted(dataset, validation=0).preprocessing, everything(dataset), logits)
    at_the_end = score().intervals["loss"]
    monkeypatch.setattr("app.learning.intervals._VALUES_WORTH_MEASURING", 10_000)
    assert score().intervals["loss"] == pytest.approx(at_the_end, rel=1e-5)
