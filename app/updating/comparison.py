"""Compares two checkpoints on the samples that neither learnt from, in a scoring process.

Both are scored on the same blocks of independent samples, and the interval of a difference is the
jackknife's over those. What makes a block hard for both therefore cancels out.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from app.data.dataset import Rows
from app.errors import Refusal
from app.inference.held_out import open_dataset
from app.inference.predicting import Model
from app.learning.intervals import MIN_BLOCKS, independent_units, jackknife_margin
from app.learning.lineage import Lineage
from app.learning.long_clips import LongClips
from app.learning.runtime import Arrays, batch_size_for, checked, parts
from app.learning.samples import Samples
from app.learning.selection import higher_is_better
from app.learning.tasks import Target
from app.learning.tasks.base import Array
from app.updating.fair_rows import Contender, FairSamples, check_comparable, fair_samples
from engine.errors import suggest
from engine.train import Examples

Verdict = Literal["better", "worse", "too_close"]
Summaries = dict[int, list[Array]]
"""Holds a head's summaries by block."""

_MAX_BLOCKS = 30
_MIN_SAMPLES = 10
_STAND_INS_FOR_THE_LOSS = ("log_loss", "f1")


@dataclass(frozen=True)
class ComparisonOptions:
    """Holds what a comparison is asked for. In each pair, the checkpoint that is judged comes first."""

    checkpoint_ids: tuple[int, int]
    lineages: tuple[Lineage, Lineage]
    dataset_id: int
    split: str | None
    metric: str | None


@np.errstate(over="ignore", invalid="ignore", divide="ignore")  # What is not finite is left out.
def compare(
    model: Model, load_other: Callable[[], Model], asked: ComparisonOptions, folder: Path
) -> dict[str, Any]:
    """Returns each metric of both checkpoints, and a verdict on the first."""
    models = (model, load_other())
    ours, theirs = (
        Contender(key, each.recipe, lineage, open_dataset(each.recipe, folder))
        for key, each, lineage in zip(asked.checkpoint_ids, models, asked.lineages, strict=True)
    )
    check_comparable(ours, theirs)
    fair, warnings = fair_samples((ours, theirs), asked.dataset_id, asked.split)
    blocks = _blocks(ours, fair[0].samples)
    count = int(blocks.max()) + 1
    is_enough = count >= MIN_BLOCKS and len(blocks) >= _MIN_SAMPLES
    if not is_enough:
        warnings.append("Too few of these rows are independent of each other to give an interval.")
    scales = list(ours.preprocessing.targets.values())
    summaries = [_summaries(each, own, blocks, scales) for each, own in zip(models, fair, strict=True)]
    metrics, deciding = dict[str, dict[str, Any]](), []
    for place, (output, target) in enumerate(ours.preprocessing.targets.items()):
        other = list(theirs.preprocessing.targets.values())[place]
        scores = [
            _scores(*each, count if is_enough else 0)
            for each in ((target, summaries[0][place]), (other, summaries[1][place]))
        ]
        shared = [x for x in scores[0] if x in scores[1] and x not in target.metrics_unlike(other)]
        found = {name: _difference(name, scores[0][name], scores[1][name]) for name in shared}
        metrics |= {ours.preprocessing.metric_name(output, name): each for name, each in found.items()}
        if not found:
            raise Refusal(
                f"No score of `{output}` is finite on these rows. Are they on the training data's scale?"
            )
        wanted = (target.monitor(fair[0].samples).removeprefix("val_"), *_STAND_INS_FOR_THE_LOSS, *found)
        deciding.append(ours.preprocessing.metric_name(output, next(x for x in wanted if x in found)))
    if asked.metric is not None and asked.metric not in metrics:
        raise Refusal(f"`metric` is `{asked.metric}`, which not both have. {suggest(asked.metric, metrics)}")
    deciding = [asked.metric] if asked.metric else deciding
    verdicts = {metrics[name]["verdict"] for name in deciding} - {"too_close"}
    return {
        "rows": len(blocks),
        "metrics": metrics,
        "decided_by": deciding,
        "verdict": verdicts.pop() if len(verdicts) == 1 else "too_close",
        "warnings": warnings,
    }


def _blocks(contender: Contender, samples: Samples) -> Rows:
    """Deals the samples into blocks. Those of one group stay together, as do those that are near in time."""
    holdout, names = contender.recipe.holdout, samples.dataset.names
    group = samples.dataset[holdout.group] if holdout and holdout.group and holdout.group in names else None
    units = independent_units(contender.preprocessing, samples, group)
    count = int(units.max()) + 1
    if holdout and holdout.time and holdout.time in names and samples.steps is None:
        time = samples.dataset[holdout.time]
        if time.type in ("date", "number"):
            ranks = np.argsort(np.argsort(time.values[samples.rows], kind="stable"))
            return np.asarray(ranks * min(count, _MAX_BLOCKS) // count)
    # RandomState, because its stream is frozen: the intervals stay the same after NumPy is upgraded.
    return np.asarray((np.random.RandomState(0).permutation(count) % _MAX_BLOCKS)[units])


def _summaries(model: Model, fair: FairSamples, blocks: Rows, scales: list[Target]) -> list[Summaries]:
    """Returns each head's summaries, in the units of the target at its place in `scales`."""
    preprocessing = model.preprocessing(None)
    found: list[Summaries] = [defaultdict(list) for _ in scales]
    if (cut := preprocessing.cut(fair.samples)) is not fair.samples:
        rows = np.searchsorted(fair.samples.rows, cut.rows)
        fair, blocks = replace(fair[rows], samples=cut), blocks[rows]

    def run(inputs: Examples) -> Arrays:
        return checked(inputs, model.predictor.run(inputs, batch_size_for(preprocessing)))

    for part in parts(preprocessing, len(fair.samples)):
        for places, examples in fair.examples(part):
            some, own_blocks = fair.samples[places], blocks[places]
            outputs = LongClips(preprocessing, some).pooled(Examples(examples.inputs), run)
            for (name, target), scale, summaries in zip(
                preprocessing.targets.items(), scales, found, strict=True
            ):
                wanted = np.asarray(examples.targets[name])
                given = target.rescaled(scale, outputs[name], wanted, some)
                for block in np.unique(own_blocks).tolist():
                    flags = own_blocks == block
                    summaries[block].append(target.summarize(given[flags], wanted[flags], some[flags]))
        fair.samples.dataset.release_pages()
    return found


def _scores(target: Target, summaries: Mapping[int, list[Array]], blocks: int) -> dict[str, Array]:
    """Returns each finite score on all the samples, followed by its value without each block."""

    def scored() -> Iterator[dict[str, float]]:
        for left_out in range(-1, blocks):
            kept = [each for block, some in summaries.items() if block != left_out for each in some]
            yield target.score(np.concatenate(kept))

    whole, *others = scored()
    return {
        name: np.array([value, *(each.get(name, np.nan) for each in others)])
        for name, value in whole.items()
        if math.isfinite(value)
    }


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
