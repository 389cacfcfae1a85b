"""An evaluation's own process. It encodes, predicts and writes one part of the samples at a time."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from shutil import rmtree
from typing import Any

import numpy as np

from app.background.process import Channel
from app.common.disk import disk_full_behind
from app.data.scanning import release_pages
from app.errors import Refusal
from app.evaluations.arrays import ArrayWriter
from app.evaluations.results import head_folder, keep_samples
from app.inference.evaluating import OVERFLOW, Evaluating, finite, rows_to_evaluate
from app.inference.predicting import predictor_for
from app.learning.baselines import baseline_name, naive_outputs
from app.learning.intervals import IntervalEstimator
from app.learning.metrics import Baseline, MetricAccumulator, Outputs
from app.learning.recipe import Recipe
from app.learning.runtime import batch_size_for, parts
from app.learning.tasks.base import Array
from engine.errors import EngineError
from engine.train import Examples, Predictor

_REPORT_SECONDS = 0.2
_BATCHES_BETWEEN_REPORTS = 8


@dataclass(frozen=True)
class Assignment:
    asked: Evaluating
    graph: Any
    recipe: Recipe
    weights: dict[str, Array]
    dataset: Path
    folder: Path
    threads: int | None


def run_evaluation(channel: Channel) -> None:
    """A child's main function. It sends the share that is done, then the scores or a refusal."""
    reported = 0.0

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_SECONDS:
            reported = time.monotonic()
            channel.send(share)

    try:
        channel.send(evaluate(channel.receive(), report))
    except (Refusal, EngineError) as refusal:
        channel.send(Refusal(str(refusal)))
    except MemoryError:
        channel.send(Refusal("There is not enough memory for this on the server. Lower `batch_size`."))
    except OSError as error:
        channel.send(
            disk_full_behind(error) or Refusal(f"The results could not be written: {error.strerror}.")
        )


@np.errstate(over="ignore", invalid="ignore")  # What overflows is refused.
def evaluate(work: Assignment, report: Callable[[float], None]) -> dict[str, Any]:
    """Fill the folder, and give the `metrics` and the `baseline`. They are exactly those of an `EvalSet`."""
    preprocessing, objective = work.recipe.for_rows(work.asked.threshold), work.recipe.objective
    _, samples, _ = rows_to_evaluate(work.recipe, work.dataset, work.asked)
    network = work.recipe.stored_network(work.graph)
    network.set_states(work.weights)
    predictor = predictor_for(network, work.threads)
    batch_size = work.asked.batch_size or batch_size_for(preprocessing)
    intervals = IntervalEstimator(preprocessing, objective, samples, work.recipe.holdout)
    tally, naive_tally = (
        MetricAccumulator(preprocessing, objective, intervals),
        MetricAccumulator(preprocessing, objective),
    )
    spools, naive_spools = (
        {name: ArrayWriter(head_folder(folder, place)) for place, name in enumerate(preprocessing.targets)}
        for folder in (work.folder, work.folder / "baseline")
    )
    for part in parts(preprocessing, len(samples)):
        some, runs = samples[part], []
        examples = preprocessing.examples(some)
        for rows in _runs(len(some), batch_size):
            runs.append(_predicted(predictor, replace(examples, rows=rows), batch_size))
            report(float(part.start + rows[-1] + 1) / len(samples))
        outputs = {name: np.concatenate([each[name] for each in runs]) for name in spools}
        targets = {name: np.asarray(each) for name, each in examples.targets.items()}
        summaries = tally.add(outputs, targets, some)
        naive_summaries = naive_tally.add(naive_outputs(preprocessing, objective, some), targets, some)
        for name, target in preprocessing.targets.items():
            kept = target.view().keep(target, outputs[name], targets[name], summaries[name])
            spools[name].append({"summary": summaries[name], **kept})
            naive_spools[name].append({"summary": naive_summaries[name]})
        release_pages(samples.dataset.columns[0].values)  # All columns are in one file.
    for spool in spools.values():
        spool.append({"worst": np.argsort(-spool.finish(durable=False)["error"], kind="stable")})
    keep_samples(samples, work.folder)
    metrics = finite(tally.close({name: each.finish()["summary"] for name, each in spools.items()}))
    naive = naive_tally.close(
        {name: each.finish(durable=False)["summary"] for name, each in naive_spools.items()}
    )
    rmtree(work.folder / "baseline")
    return {
        "metrics": metrics,
        "baseline": asdict(Baseline(baseline_name(preprocessing, work.recipe.objective), finite(naive))),
    }


def _runs(count: int, batch_size: int) -> list[Array]:
    """Of whole batches. A short last batch on its own would get another plan, and maybe other last digits."""
    step = batch_size * _BATCHES_BETWEEN_REPORTS
    return np.split(np.arange(count), range(step, count - batch_size + 1, step))


def _predicted(predictor: Predictor, examples: Examples, batch_size: int) -> Outputs:
    outputs = predictor.run(examples, batch_size)
    if not all(np.isfinite(each).all() for each in outputs.values()):
        raise Refusal(OVERFLOW)
    return outputs
