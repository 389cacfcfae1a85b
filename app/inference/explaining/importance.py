"""Measures permutation importance: how much worse each metric gets when one column is shuffled."""

from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from app.common.schema import Id, Strict, Threshold
from app.data.dataset import Rows
from app.errors import Refusal
from app.inference.explaining.columns import subsample
from app.inference.explaining.subject import as_arrays
from app.inference.explaining.swapping import places_of, swapped, work_per_sample
from app.inference.held_out import Encode, encoder_for, open_dataset, samples_to_score
from app.inference.predicting import Model
from app.inference.scoring import check_finite
from app.learning.lineage import Lineage
from app.learning.metrics import EvalSet, Outputs
from app.learning.runtime import batch_size_for
from app.learning.samples import Samples
from app.learning.selection import higher_is_better
from engine.train import Examples

_USUAL_ROWS = 5000
_MIN_ROWS = 64
_USUAL_WORK = 2 * 10**11
_MAX_WORK = 10 * _USUAL_WORK
_MAX_VALUES = 1 << 25


class ImportanceRequest(Strict):
    dataset_id: Id
    split: Literal["train", "validation", "test"] | None = Field(None, description="As in `evaluate`.")
    repeats: int = Field(5, ge=1, le=100, description="How many times each column is shuffled.")
    seed: int = Field(0, ge=0, lt=2**32)
    max_rows: int | None = Field(None, ge=2, description="5,000, or less for a large model or many columns.")
    threshold: Threshold = None


def importance(
    model: Model, asked: ImportanceRequest, copies: Lineage, folder: Path, scratch: Path
) -> dict[str, Any]:
    split, samples, warnings = samples_to_score(
        model.recipe, open_dataset(model.recipe, folder), asked.dataset_id, asked.split, copies
    )
    encode = encoder_for(model.recipe, samples.dataset, asked.dataset_id, split)
    return measure_importance(model, samples, asked, scratch, encode) | {"split": split, "warnings": warnings}


def measure_importance(
    model: Model, pool: Samples, asked: ImportanceRequest, scratch: Path, encode: Encode | None = None
) -> dict[str, Any]:
    preprocessing = model.preprocessing(asked.threshold)
    if preprocessing.continues_text:
        raise Refusal("A language model reads only the text that it predicts, so it has no columns to rank.")
    columns = places_of(preprocessing)
    if len(pool) < 2:
        raise Refusal("Shuffling a column takes two rows or more, and there is only one.")
    # RandomState, because its stream is frozen: a seed gives the same figures after NumPy is upgraded.
    random = np.random.RandomState(asked.seed)
    samples = subsample(pool, _row_count(model, asked, len(columns), len(pool)), random)
    orders = [random.permutation(len(samples)) for _ in range(asked.repeats)]
    examples = (encode or preprocessing.examples)(samples, scratch)
    eval_set = EvalSet(preprocessing, model.recipe.objective, samples, scratch, examples=examples)
    inputs = as_arrays(eval_set.examples.inputs)

    def shuffled(column: str, order: Rows, part: slice) -> Outputs:
        own = {name: values[part] for name, values in inputs.items()}
        others = {name: values[order[part]] for name, values in inputs.items()}
        changed = Examples(swapped(preprocessing, own, others, columns[column]))
        outputs = model.predictor.run(changed, batch_size_for(preprocessing))
        return {
            name: target.rebased(outputs[name], samples[part], samples[order[part]], column)
            for name, target in preprocessing.targets.items()
        }

    def intact(part: slice) -> Outputs:
        # As with a shuffled column, a long clip is scored by its loudest window alone.
        own = Examples({name: values[part] for name, values in inputs.items()})
        return model.predictor.run(own, batch_size_for(preprocessing))

    metrics, found = check_finite(eval_set.score(intact)), {}
    for column in columns:
        scores = [check_finite(eval_set.score(partial(shuffled, column, order))) for order in orders]
        found[column] = {
            name: _degradation(name, metrics[name], [each[name] for each in scores]) for name in metrics
        }
    ranked = sorted(found, key=lambda column: -found[column]["loss"]["mean"])
    return {
        "rows": len(samples),
        "total_rows": len(pool),
        "repeats": asked.repeats,
        "metrics": metrics,
        "columns": [{"column": column, "importance": found[column]} for column in ranked],
    }


def _row_count(model: Model, asked: ImportanceRequest, columns: int, rows: int) -> int:
    work = (columns * asked.repeats + 1) * work_per_sample(model.predictor)
    maximum = min(_MAX_WORK // work, _MAX_VALUES // model.preprocessing(None).widest)
    usual = min(_USUAL_ROWS, max(_MIN_ROWS, min(maximum, _USUAL_WORK // work)))
    if (count := min(rows, asked.max_rows or usual)) > maximum:
        raise Refusal(
            f"Shuffling {columns:,} columns {asked.repeats} times in {count:,} rows is too much work for "
            f"this model. Lower `repeats`, or set `max_rows` to {max(maximum, 2):,} or less."
        )
    return count


def _degradation(metric: str, intact: float, scores: list[float]) -> dict[str, float]:
    changes = intact - np.array(scores) if higher_is_better(metric) else np.array(scores) - intact
    return {"mean": float(changes.mean()), "std": float(changes.std())}
