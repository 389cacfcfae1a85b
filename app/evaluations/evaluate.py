"""Evaluates a checkpoint a part of the samples at a time, for a waiting request or a kept evaluation."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from shutil import rmtree
from typing import Any

import numpy as np

from app.data.uploads import ReportProgress, no_progress
from app.errors import Refusal
from app.evaluations.arrays import ArrayWriter
from app.evaluations.results import head_folder, keep_samples
from app.inference.held_out import EvaluationOptions, encoder_for, rows_to_evaluate
from app.inference.predicting import Model
from app.inference.scoring import OVERFLOW, check_finite
from app.learning.intervals import IntervalEstimator
from app.learning.long_clips import LongClips
from app.learning.metrics import Baseline, MetricAccumulator, Outputs, baseline_name, baseline_outputs
from app.learning.runtime import batch_size_for, parts
from app.learning.tasks.base import Array
from app.learning.tasks.views.base import VIEWS
from engine.train import Examples, Predictor

_BATCHES_BETWEEN_REPORTS = 8


def evaluate_and_keep(
    load: Callable[[], Model], asked: EvaluationOptions, dataset: Path, folder: Path, progress: ReportProgress
) -> dict[str, Any]:
    """Evaluates a checkpoint in a process of its own, and fills `folder` for `Results`."""
    return evaluate(load(), asked, dataset, folder, progress, keep=True)


@np.errstate(over="ignore", invalid="ignore")  # What overflows is refused.
def evaluate(
    model: Model,
    asked: EvaluationOptions,
    dataset: Path,
    folder: Path,
    progress: ReportProgress = no_progress,
    *,
    keep: bool = False,
) -> dict[str, Any]:
    """Returns what was scored and the scores, which are computed as validation in training does.

    With `keep`, what was found for each sample stays in `folder`. Without, that is only scratch space.
    """
    preprocessing, objective = model.preprocessing(asked.threshold), model.recipe.objective
    split, samples, warnings = rows_to_evaluate(model.recipe, dataset, asked)
    encode = encoder_for(model.recipe, samples.dataset, asked.dataset_id, split)
    batch_size = asked.batch_size or batch_size_for(preprocessing)
    intervals = IntervalEstimator(preprocessing, objective, samples, model.recipe.holdout)
    accumulator = MetricAccumulator(preprocessing, objective, intervals)
    naive = MetricAccumulator(preprocessing.uncalibrated(), objective)
    writers, naive_writers = (
        {name: ArrayWriter(head_folder(each, place)) for place, name in enumerate(preprocessing.targets)}
        for each in (folder, folder / "baseline")
    )
    for part in parts(preprocessing, len(samples)):
        some, runs = samples[part], []
        examples = encode(some, None)
        # Short runs may not repay length buckets, so they are only for where progress is shown.
        for rows in _runs(len(some), batch_size) if keep else [np.arange(len(some))]:
            runs.append(_predicted(model.predictor, replace(examples, rows=rows), batch_size))
            progress(float(part.start + rows[-1] + 1) / len(samples))
        outputs: Outputs = {name: np.concatenate([each[name] for each in runs]) for name in runs[0]}
        run = partial(_predicted, model.predictor, batch_size=batch_size)
        outputs = LongClips(preprocessing, some).pooled(examples, run, outputs)
        targets = {name: np.asarray(each) for name, each in examples.targets.items()}
        del examples  # The next part's inputs can then take its memory, which is quicker than fresh pages.
        summaries = accumulator.add(outputs, targets, some)
        naive_summaries = naive.add(baseline_outputs(preprocessing, objective, some), targets, some)
        for name, target in preprocessing.targets.items():
            if keep:
                kept = VIEWS[target.task].keep(target, outputs[name], targets[name], summaries[name])
                writers[name].append(kept)
            writers[name].append({"summary": summaries[name]})
            naive_writers[name].append({"summary": naive_summaries[name]})
        samples.dataset.release_pages()
    if keep:
        for writer in writers.values():
            writer.append({"worst": np.argsort(-writer.finish(durable=False)["error"], kind="stable")})
        keep_samples(samples, folder)
    metrics = _scores(accumulator, writers, durable=keep)
    baseline = Baseline(baseline_name(preprocessing, objective), _scores(naive, naive_writers))
    rmtree(folder / "baseline")
    scored = {"split": split, "rows": len(samples), "warnings": warnings}
    return scored | {"metrics": metrics, "baseline": asdict(baseline)}


def _scores(
    accumulator: MetricAccumulator, writers: dict[str, ArrayWriter], *, durable: bool = False
) -> dict[str, float]:
    return check_finite(
        accumulator.close({name: each.finish(durable=durable)["summary"] for name, each in writers.items()})
    )


def _runs(count: int, batch_size: int) -> list[Array]:
    """Returns runs of whole batches. A short last batch alone would get another plan, and other digits."""
    step = batch_size * _BATCHES_BETWEEN_REPORTS
    return np.split(np.arange(count), range(step, count - batch_size + 1, step))


def _predicted(predictor: Predictor, examples: Examples, batch_size: int) -> Outputs:
    outputs = predictor.run(examples, batch_size)
    if not all(np.isfinite(each).all() for each in outputs.values()):
        raise Refusal(OVERFLOW)
    return outputs
