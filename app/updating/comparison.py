"""Compares two checkpoints on the samples that neither learnt from, in a scoring process."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from app.data.dataset import Rows
from app.inference.held_out import open_dataset
from app.inference.predicting import Model
from app.learning.lineage import Lineage
from app.learning.long_clips import LongClips
from app.learning.paired_scores import BlockSummaries, PairedScores
from app.learning.runtime import Arrays, batch_size_for, checked, parts
from app.learning.tasks import Target
from app.updating.fair_rows import Contender, FairSamples, check_comparable, fair_samples
from engine.train import Examples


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
    paired, scales = PairedScores(ours.recipe, fair[0].samples), list(ours.preprocessing.targets.values())
    summaries = [_summaries(each, own, paired.blocks, scales) for each, own in zip(models, fair, strict=True)]
    found = paired.judged(zip(*summaries, strict=True), asked.metric)
    return found | {"warnings": [*warnings, *found["warnings"]]}


def _summaries(model: Model, fair: FairSamples, blocks: Rows, scales: list[Target]) -> list[BlockSummaries]:
    """Returns each head's summaries, in the units of the target at its place in `scales`."""
    preprocessing = model.preprocessing(None)
    found = [*map(BlockSummaries, preprocessing.targets.values())]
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
                summaries.add(given, wanted, some, own_blocks)
        fair.samples.dataset.release_pages()
    return found
