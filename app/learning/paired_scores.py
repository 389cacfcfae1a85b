"""Compares two models' scores on the same samples.

Both are scored on the same blocks of independent samples, and the interval of a difference is the
jackknife's over those. What makes a block hard for both therefore cancels out.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np

from app.data.dataset import Rows
from app.errors import Refusal
from app.learning.intervals import MIN_BLOCKS, independent_units, jackknife_margin
from app.learning.recipe import Recipe
from app.learning.samples import Samples
from app.learning.selection import higher_is_better
from app.learning.tasks import Target
from app.learning.tasks.base import Array
from engine.errors import suggest

Verdict = Literal["better", "worse", "too_close"]

_MAX_BLOCKS = 30
_MIN_SAMPLES = 10
_STAND_INS_FOR_THE_LOSS = ("log_loss", "f1")


class BlockSummaries:
    """Collects the summaries of one head by block."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._by_block = defaultdict[int, list[Array]](list)

    def add(self, outputs: Array, wanted: Array, samples: Samples, blocks: Rows) -> None:
        for block in np.unique(blocks).tolist():
            flags = blocks == block
            self._by_block[block].append(self.target.summarize(outputs[flags], wanted[flags], samples[flags]))

    def scores(self, blocks: int) -> dict[str, Array]:
        """Returns each finite score on all the samples, followed by its value without each block."""

        def scored() -> Iterator[dict[str, float]]:
            for left_out in range(-1, blocks):
                kept = [each for block, some in self._by_block.items() if block != left_out for each in some]
                yield self.target.score(np.concatenate(kept))

        whole, *others = scored()
        return {
            name: np.array([value, *(each.get(name, np.nan) for each in others)])
            for name, value in whole.items()
            if math.isfinite(value)
        }


class PairedScores:
    """Holds the samples on which a model with this recipe is judged against another."""

    def __init__(self, recipe: Recipe, samples: Samples) -> None:
        self._preprocessing, self._samples = recipe.for_rows(None), samples
        self.blocks = _blocks(recipe, samples)

    def judged(
        self, heads: Iterable[tuple[BlockSummaries, BlockSummaries]], metric: str | None = None
    ) -> dict[str, Any]:
        """Returns each metric of both models, and a verdict on the first by `metric` or the usual one."""
        count = int(self.blocks.max()) + 1
        is_enough = count >= MIN_BLOCKS and len(self.blocks) >= _MIN_SAMPLES
        metrics, deciding, name_of = dict[str, dict[str, Any]](), [], self._preprocessing.metric_name
        for output, (ours, theirs) in zip(self._preprocessing.targets, heads, strict=True):
            scores = [each.scores(count if is_enough else 0) for each in (ours, theirs)]
            unlike = ours.target.metrics_unlike(theirs.target)
            shared = [x for x in scores[0] if x in scores[1] and x not in unlike]
            found = {name: _difference(name, scores[0][name], scores[1][name]) for name in shared}
            metrics |= {name_of(output, name): each for name, each in found.items()}
            if not found:
                raise Refusal(
                    f"No score of `{output}` is finite on these rows. Are they on the training data's scale?"
                )
            usual = ours.target.monitor(self._samples).removeprefix("val_")
            wanted = (usual, *_STAND_INS_FOR_THE_LOSS, *found)
            deciding.append(name_of(output, next(x for x in wanted if x in found)))
        if metric is not None and metric not in metrics:
            raise Refusal(f"`metric` is `{metric}`, which not both have. {suggest(metric, metrics)}")
        deciding = [metric] if metric else deciding
        verdicts = {metrics[name]["verdict"] for name in deciding} - {"too_close"}
        too_few = "Too few of these rows are independent of each other to give an interval."
        return {
            "rows": len(self.blocks),
            "metrics": metrics,
            "decided_by": deciding,
            "verdict": verdicts.pop() if len(verdicts) == 1 else "too_close",
            "warnings": [] if is_enough else [too_few],
        }


def _blocks(recipe: Recipe, samples: Samples) -> Rows:
    """Deals the samples into blocks. Those of one group stay together, as do those that are near in time."""
    holdout, names = recipe.holdout, samples.dataset.names
    group = samples.dataset[holdout.group] if holdout and holdout.group and holdout.group in names else None
    units = independent_units(recipe.for_rows(None), samples, group)
    count = int(units.max()) + 1
    if holdout and holdout.time and holdout.time in names and samples.steps is None:
        time = samples.dataset[holdout.time]
        if time.type in ("date", "number"):
            ranks = np.argsort(np.argsort(time.values[samples.rows], kind="stable"))
            return np.asarray(ranks * min(count, _MAX_BLOCKS) // count)
    # RandomState, because its stream is frozen: the intervals stay the same after NumPy is upgraded.
    return np.asarray((np.random.RandomState(0).permutation(count) % _MAX_BLOCKS)[units])


def _difference(name: str, ours: Array, theirs: Array) -> dict[str, Any]:
    difference = float(ours[0] - theirs[0])
    margin = jackknife_margin((ours - theirs)[1:])
    verdict: Verdict = "too_close"
    if abs(difference) > margin and not math.isclose(ours[0], theirs[0], rel_tol=1e-6):
        verdict = "better" if (difference > 0) == higher_is_better(name) else "worse"
    return {
        "value": float(ours[0]),
        "against": float(theirs[0]),
        "difference": difference,
        "interval": [difference - margin, difference + margin] if math.isfinite(margin) else None,
        "verdict": verdict,
    }
