"""Scores a variant's network beside the original's, on the same samples."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from app.data.uploads import ReportProgress
from app.inference.held_out import Encode
from app.learning.long_clips import LongClips
from app.learning.paired_scores import BlockSummaries, PairedScores
from app.learning.recipe import Recipe
from app.learning.runtime import Arrays, batch_size_for, parts
from app.learning.samples import Samples
from app.learning.tasks.base import Array
from engine.train.examples import Examples

Network = Callable[[Examples], Arrays]


@np.errstate(over="ignore", invalid="ignore", divide="ignore")  # What is not finite is left out.
def compared(
    networks: Sequence[Network], recipe: Recipe, samples: Samples, encode: Encode, progress: ReportProgress
) -> dict[str, Any]:
    """Returns each metric of both, a verdict on the first, and the share of their answers that agree."""
    preprocessing, paired = recipe.for_rows(None), PairedScores(recipe, samples)
    heads = {
        name: (BlockSummaries(each), BlockSummaries(each)) for name, each in preprocessing.targets.items()
    }
    spreads, agreeing, answers = dict[str, Array](), 0, 0
    for part in parts(preprocessing, len(samples)):
        some, runs = samples[part], []
        examples, size = encode(some, None), batch_size_for(preprocessing)
        inputs = Examples(examples.inputs)
        for start in range(0, len(some), size):
            rows = np.arange(start, min(start + size, len(some)))
            runs.append([run(replace(inputs, rows=rows)) for run in networks])
            progress(float(part.start + rows[-1] + 1) / len(samples))
        ours, theirs = (
            LongClips(preprocessing, some).pooled(
                inputs, run, {name: np.concatenate([each[name] for each in own]) for name in heads}
            )
            for run, own in zip(networks, zip(*runs, strict=True), strict=True)
        )
        for name, target in preprocessing.targets.items():
            for summaries, outputs in zip(heads[name], (ours, theirs), strict=True):
                summaries.add(outputs[name], np.asarray(examples.targets[name]), some, paired.blocks[part])
            spread = spreads.setdefault(name, theirs[name].std(axis=0))
            if (flags := target.agreement(ours[name], theirs[name], spread)) is not None:
                agreeing, answers = agreeing + int(flags.sum()), answers + flags.size
        samples.dataset.release_pages()
    return paired.judged(heads.values()) | {"agreement": agreeing / answers if answers else None}
