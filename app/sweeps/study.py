"""Samples trials with Optuna, which is imported late. A study is rebuilt from the trials for each use."""

import random
from collections.abc import Iterator, Sequence
from functools import cache
from types import ModuleType
from typing import Any

from app.store.tables import Status, SweepRow
from app.store.trials import Trial, TrialStatus, cost
from app.sweeps.space import MAX_GRID_SIZE, Json, Space
from app.sweeps.spec import canonical

MIN_FOR_IMPORTANCE = 5

_STARTUP_TRIALS = 10
_MAX_RANDOM_DRAWS = 40
# TPE imitates the best tenth of what it is shown, and that must not hold a trial that is of no use.
_MAX_FAILED_PER_USEFUL_TRIAL = 9


def next_values(sweep: SweepRow, trials: Sequence[Trial]) -> Json | None:
    """Returns the next trial's values, or None at the end. A restart does not change them.

    Training is exact, so values that have been tried never come again.
    """
    space, rng = Space(sweep.job, sweep.space), random.Random(f"{sweep.seed} {len(trials)}")
    tried = {canonical(space.job_with(trial.values)) for trial in trials}
    for values in [] if sweep.sampler == "grid" else _draws(sweep, trials, rng):
        if canonical(space.job_with(values)) not in tried:
            return values
    if not space.is_finite or space.grid_size > MAX_GRID_SIZE:
        return None
    # This also finds the last few points of a finite space, which draws can miss.
    grid = _grid(space, sweep.seed, sweep.own_values)
    return next((values for values in grid if canonical(space.job_with(values)) not in tried), None)


def importances(sweep: SweepRow, scored: Sequence[Trial]) -> dict[str, float]:
    """Returns each setting's importance as a share of 1, the largest first."""
    importance = _optuna().importance
    evaluator = importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
    study = _study(sweep.space, _ranked(sweep, scored), None)
    return dict(importance.get_param_importances(study, evaluator=evaluator))


def _grid(space: Space, seed: int, own: Json) -> Iterator[Json]:
    """Yields the grid shuffled, so that a part is a fair sample. Optuna's grid needs a lasting study."""
    axes, size = space.axes(), space.grid_size
    if own.keys() == axes.keys():
        yield own
    for cell in random.Random(seed).sample(range(size), size):
        values = {}
        for path, axis in axes.items():
            cell, place = divmod(cell, len(axis))
            values[path] = axis[place]
        yield values


def _draws(sweep: SweepRow, trials: Sequence[Trial], rng: random.Random) -> Iterator[Json]:
    """Yields the sampler's choice, then random ones."""
    samplers, seed = _optuna().samplers, rng.getrandbits(32)
    studies = [_study(sweep.space, [], samplers.RandomSampler(seed))] * _MAX_RANDOM_DRAWS
    if sweep.sampler == "tpe" and len(ranked := _ranked(sweep, trials)) >= _STARTUP_TRIALS:
        studies.insert(0, _study(sweep.space, ranked, samplers.TPESampler(n_startup_trials=0, seed=seed)))
    for study in studies:
        drawn = study.ask(_distributions(sweep.space)).params
        yield {
            path: domain[drawn[path]] if isinstance(domain, list) else drawn[path]
            for path, domain in sweep.space.items()
        } | ({} if trials else sweep.own_values)


def _ranked(sweep: SweepRow, trials: Sequence[Trial]) -> list[Trial]:
    """Returns the trials best first: those with a score, those over a budget, and those that failed."""

    def excess(trial: Trial) -> float:
        sizes = (trial.parameter_count, sweep.max_parameters), (trial.multiply_adds, sweep.max_multiply_adds)
        return max((size / maximum for size, maximum in sizes if size and maximum), default=0)

    scored = sorted(
        (each for each in trials if each.is_scored), key=lambda each: cost(sweep, each.score or 0)
    )
    too_large = sorted((each for each in trials if excess(each) > 1), key=excess)
    failed = [
        each for each in trials if each.status in (TrialStatus.SKIPPED, Status.FAILED) and excess(each) <= 1
    ]
    return [
        *scored,
        *too_large,
        *failed[::-1][: _MAX_FAILED_PER_USEFUL_TRIAL * (len(scored) + len(too_large))],
    ]


def _study(domains: Json, ranked: Sequence[Trial], sampler: Any) -> Any:
    """Returns a study whose scores are ranks, since TPE and PED-ANOVA go by order alone."""
    optuna, distributions = _optuna(), _distributions(domains)
    study = optuna.create_study(sampler=sampler)
    choices = {
        path: {canonical(value): index for index, value in enumerate(domain)}
        for path, domain in domains.items()
        if isinstance(domain, list)
    }
    for place, trial in sorted(enumerate(ranked), key=lambda pair: pair[1].number):
        params = trial.values | {path: choices[path][canonical(trial.values[path])] for path in choices}
        study.add_trial(optuna.create_trial(params=params, distributions=distributions, value=place))
    return study


def _distributions(domains: Json) -> dict[str, Any]:
    """Returns Optuna's distributions. A list may hold any JSON, so it chooses among indices."""
    kinds = _optuna().distributions
    return {
        path: kinds.CategoricalDistribution(range(len(domain)))
        if isinstance(domain, list)
        else (kinds.IntDistribution if isinstance(domain["low"], int) else kinds.FloatDistribution)(**domain)
        for path, domain in domains.items()
    }


@cache
def _optuna() -> ModuleType:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna
