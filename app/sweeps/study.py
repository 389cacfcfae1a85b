"""Optuna, which is imported when a sweep first needs it. A study is rebuilt from the trials for each use."""

import math
import random
from collections.abc import Iterator, Sequence
from functools import cache
from types import ModuleType
from typing import Any

from app.store.trials import Trial, TrialState
from app.sweeps.space import Json, Space
from app.sweeps.spec import canonical

FEWEST_FOR_IMPORTANCE = 5

_RANDOM_AT_FIRST = 8
_DRAWS_FOR_A_NEW_ONE = 40


def next_values(
    space: Space, sampler: str, seed: int, own: Json, trials: Sequence[Trial], *, higher_is_better: bool
) -> Json | None:
    """They follow from the arguments alone, so a restart changes nothing. None is the end of a grid.

    Training is exact, so values that have been tried come again only if no others turn up.
    """
    tried = {canonical(space.job_with(trial.values)) for trial in trials}
    if sampler == "grid":
        candidates = _grid(space, seed, own)
    else:
        candidates = _draws(space, sampler, seed, {} if trials else own, trials, higher_is_better)
    for values in candidates:
        if canonical(space.job_with(values)) not in tried:
            return values
    passed = [trial.values for trial in trials if trial.state != TrialState.SKIPPED]
    if sampler == "grid" or not passed:
        return None
    return random.Random(f"{seed} {len(trials)}").choice(passed)


def importances(space: Space, trials: Sequence[Trial], *, higher_is_better: bool) -> dict[str, float]:
    """Shares of 1, the largest first."""
    optuna = _optuna()
    study = _study(space, trials, higher_is_better, None)
    found: dict[str, float] = optuna.importance.get_param_importances(
        study, evaluator=optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
    )
    return found


def _grid(space: Space, seed: int, own: Json) -> Iterator[Json]:
    """Shuffled, so that a part of it is a fair sample. Optuna's own grid needs a study that lasts."""
    axes, size = space.axes(), space.grid_size
    if own.keys() == axes.keys():
        yield own
    for cell in random.Random(seed).sample(range(size), size):
        values = {}
        for path, axis in axes.items():
            cell, place = divmod(cell, len(axis))
            values[path] = axis[place]
        yield values


def _draws(
    space: Space, sampler: str, seed: int, fixed: Json, trials: Sequence[Trial], higher_is_better: bool
) -> Iterator[Json]:
    """The sampler's choice, then random ones."""
    samplers = _optuna().samplers
    seed = random.Random(f"{seed} {len(trials)}").getrandbits(32)
    studies = [_study(space, [], higher_is_better, samplers.RandomSampler(seed))] * _DRAWS_FOR_A_NEW_ONE
    ended = [trial for trial in trials if not trial.is_unfinished]
    if sampler == "tpe" and sum(trial.is_scored for trial in ended) >= _RANDOM_AT_FIRST:
        tpe = samplers.TPESampler(n_startup_trials=0, seed=seed)
        studies.insert(0, _study(space, ended, higher_is_better, tpe))
    for study in studies:
        drawn = study.ask(_distributions(space)).params
        yield {
            path: domain[drawn[path]] if isinstance(domain, list) else drawn[path]
            for path, domain in space.domains.items()
        } | fixed


def _study(space: Space, trials: Sequence[Trial], higher_is_better: bool, sampler: Any) -> Any:
    """A trial that was skipped or failed has the worst of all scores, so that its like is avoided."""
    optuna, distributions = _optuna(), _distributions(space)
    study = optuna.create_study(sampler=sampler)
    for trial in trials:
        cost = math.inf
        if trial.is_scored and trial.score is not None:
            cost = -trial.score if higher_is_better else trial.score
        params = {path: _param(domain, trial.values[path]) for path, domain in space.domains.items()}
        study.add_trial(optuna.create_trial(params=params, distributions=distributions, value=cost))
    return study


def _distributions(space: Space) -> dict[str, Any]:
    """A list's values may be any JSON, so Optuna chooses among their places."""
    kinds = _optuna().distributions
    return {
        path: kinds.CategoricalDistribution(range(len(domain)))
        if isinstance(domain, list)
        else (kinds.IntDistribution if isinstance(domain["low"], int) else kinds.FloatDistribution)(**domain)
        for path, domain in space.domains.items()
    }


def _param(domain: Json | list[Any], value: Any) -> Any:
    return [*map(canonical, domain)].index(canonical(value)) if isinstance(domain, list) else value


@cache
def _optuna() -> ModuleType:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna
