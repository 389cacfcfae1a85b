"""Gives problems their fixes. One is offered only once it has been tried on the document, and worked."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from engine.document.analysis import Analysis
from engine.document.repairs import suggestions
from engine.document.report import Fix, Problem

MAX_FIXES_PER_PROBLEM = 2
MAX_LAYERS_FOR_CHOICE = 200  # past this, one fix for each problem has to do
MAX_STEPS = 4  # in one fix
# Each trial sets the whole document up again, so both their number and their total size are limited.
MAX_TRIALS = 60
MAX_LAYERS_TRIED = 3_000


def with_fixes(analysis: Analysis) -> list[Problem]:
    search = _FixSearch(max(1, min(MAX_TRIALS, MAX_LAYERS_TRIED // max(1, len(analysis.parts)))))
    before = _tally(analysis)
    offers = [search.fixes(analysis, problem, before, MAX_STEPS) for problem in analysis.problems]
    found: list[list[Fix]] = [[] for _ in offers]
    rounds = MAX_FIXES_PER_PROBLEM if len(analysis.parts) <= MAX_LAYERS_FOR_CHOICE else 1
    # Every problem gets a first fix before any gets a second.
    for _, (fixes, offer) in itertools.product(range(rounds), zip(found, offers, strict=True)):
        fixes += itertools.islice(offer, 1)
    return [replace(problem, fixes=fixes) for problem, fixes in zip(analysis.problems, found, strict=True)]


def _identity(problem: Problem) -> tuple[object, ...]:
    """Returns what identifies a problem. Its message does not, since that may change with a shape."""
    return problem.layer, problem.code, problem.site and problem.site.word


def _tally(analysis: Analysis) -> Counter[tuple[object, ...]]:
    return Counter(map(_identity, analysis.problems))


class _FixSearch:
    def __init__(self, trials: int) -> None:
        self.trials = trials

    def fixes(
        self, analysis: Analysis, problem: Problem, before: Counter[tuple[object, ...]], steps: int
    ) -> Iterator[Fix]:
        """Yields the fixes that remove `problem` and leave none that was not there `before`.

        A layer that only waited may turn out to have a fault of its own. A fix that goes on to solve that too
        comes last.
        """
        if not self.trials:
            return
        allowed = before - Counter([_identity(problem)])
        unfinished = []
        for fix in suggestions(analysis, problem):
            if not self.trials:
                return
            self.trials -= 1
            result = analysis.after(fix.patch)
            new = _tally(result) - allowed
            if not new:
                yield fix
            elif _identity(problem) not in new and steps > 1:
                unfinished.append((fix, result))
        for fix, result in unfinished:
            if (whole := self._finish(fix, result, allowed, steps)) is not None:
                yield whole

    def _finish(
        self, fix: Fix, result: Analysis, allowed: Counter[tuple[object, ...]], steps: int
    ) -> Fix | None:
        for _ in range(steps - 1):
            new = _tally(result) - allowed
            if not new:
                break
            revealed = next(problem for problem in result.problems if _identity(problem) in new)
            offers = self.fixes(result, revealed, _tally(result), steps - 1)
            # Deleting a layer is never a side effect.
            if (more := next((offer for offer in offers if not offer.removes_layer), None)) is None:
                return None
            fix = replace(
                fix,
                label=f"{fix.label}, then {more.label[0].lower()}{more.label[1:]}",
                patch=fix.patch + more.patch,
            )
            result = result.after(more.patch)
        return None if _tally(result) - allowed else fix
