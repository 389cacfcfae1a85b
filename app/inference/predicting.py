"""Runs a loaded checkpoint on samples, and on raw tensors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.images import check_pixels
from app.errors import Refusal, listing
from app.learning import runtime
from app.learning.features.arrays import to_integers
from app.learning.long_clips import listed_windows
from app.learning.nested import to_array
from app.learning.preprocessing import Preprocessing
from app.learning.raw import InputReader
from app.learning.recipe import Recipe
from app.learning.samples import Samples
from app.learning.tasks.base import Prediction
from app.limits import REPLY_VALUES
from engine.errors import show_shape, suggest
from engine.train import Examples, Predictor
from engine.train.generation import Generator

Predicted = tuple[Samples, runtime.Arrays]

_SPAN_VALUES = 3
_FEWER_ROWS = "Send fewer rows at a time, or send them as a file with `download`."


def reader_for(recipe: Recipe) -> InputReader:
    return InputReader(recipe.for_rows(None), rules=recipe.gap_rules, spellings=recipe.spellings)


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    predictor: Predictor
    generator: Generator | None = None
    """Only a language model has one."""

    def preprocessing(self, threshold: float | None) -> Preprocessing:
        return self.recipe.for_rows(threshold)

    @property
    def reader(self) -> InputReader:
        return reader_for(self.recipe)

    def samples(self, rows: list[dict[str, Any]]) -> Samples:
        return self.preprocessing(None).to_predict(self.reader.rows(rows, check_pixels))

    def predict(
        self, preprocessing: Preprocessing, samples: Samples, layers: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Returns the `predictions` and `activations` of a few samples."""
        reply = self.reply(preprocessing, samples, layers)
        predictions = [each for block in reply["predictions"] for each in block]
        activations = {
            path: np.concatenate(list(reply["activations"][path])) for path in dict.fromkeys(layers)
        }
        return {"predictions": predictions, "activations": activations}

    def run_in_blocks(
        self, preprocessing: Preprocessing, samples: Samples, layers: Sequence[str] = ()
    ) -> Iterator[Predicted]:
        """Yields a few samples at a time, with their outputs and the activations of the `layers`."""

        def run(examples: Examples, batch_size: int) -> runtime.Arrays:
            size = self.predictor.batch_size_for(len(samples), batch_size)
            return self.predictor.run(examples, size, tuple(layers))

        return runtime.run_in_blocks(preprocessing, samples, run, self.activation_count(layers))

    def reply(self, preprocessing: Preprocessing, samples: Samples, layers: Sequence[str]) -> dict[str, Any]:
        """Returns `predictions`, and any `activations`, as iterators for `json_chunks` to take in order."""
        values = sum(each.reply_size for each in preprocessing.targets.values())
        check_reply_size(len(samples), values + self.activation_count(layers), _FEWER_ROWS, _smaller(layers))
        if (windows := listed_windows(preprocessing, samples)) * (
            values + _SPAN_VALUES
        ) > REPLY_VALUES.maximum:
            raise Refusal(
                REPLY_VALUES.passed(f"The answers for {windows:,} windows of sound are", _FEWER_ROWS)
            )
        activations = {path: list[NDArray[Any]]() for path in layers}

        def predictions() -> Iterator[list[Prediction]]:
            for some, results in self.run_in_blocks(preprocessing, samples, layers):
                for path, batches in activations.items():
                    batches.append(results[path])
                yield preprocessing.decode(results, some)

        later = {path: iter(batches) for path, batches in activations.items()}
        return {"predictions": predictions()} | ({"activations": later} if layers else {})

    def activation_count(self, layers: Sequence[str]) -> int:
        """Returns how many values the layers give for one sample."""
        return sum(math.prod(self.predictor.shape_of(path)) for path in set(layers))

    def run_tensors(self, tensors: dict[str, Any], layers: Sequence[str]) -> dict[str, Any]:
        examples, shapes = Examples(self.batches(tensors)), self.predictor.network.output_shapes
        values = sum(map(math.prod, shapes.values())) + self.activation_count(layers)
        check_reply_size(
            len(examples.row_numbers()), values, "Send fewer samples at a time.", _smaller(layers)
        )
        results = runtime.checked(examples, self.predictor.run(examples, layers=tuple(layers)))
        activations = {"activations": {path: results[path] for path in layers}} if layers else {}
        return {"outputs": {name: results[name] for name in shapes}, **activations, "warnings": []}

    def batches(self, tensors: dict[str, Any]) -> dict[str, NDArray[Any]]:
        network = self.predictor.network
        shapes = network.input_shapes
        for name in tensors.keys() - shapes.keys():
            raise Refusal(f"`tensors` names `{name}`, which is no Input. {suggest(name, shapes)}")
        if missing := [name for name in shapes if name not in tensors]:
            raise Refusal(f"`tensors` has no batch for the Input {listing(missing)}.")
        batches = {name: _batch(tensors[name], name, port.dtype) for name, port in network.inputs.items()}
        for name, batch in batches.items():
            if batch.shape[1:] != shapes[name] or not batch.size:
                raise Refusal(
                    f"`tensors.{name}` must be a list of samples, each {show_shape(shapes[name])}, but it is "
                    f"{show_shape(batch.shape)}."
                )
        if len({len(batch) for batch in batches.values()}) > 1:
            raise Refusal("Every batch in `tensors` must have the same number of samples.")
        return batches


def _smaller(layers: Sequence[str]) -> str:
    return "Choose smaller `layers`." if layers else ""


def check_reply_size(count: int, each: int, advice: str, advice_for_one: str) -> None:
    if each > REPLY_VALUES.maximum:
        subject = f"The reply would have {each:,} values for one sample,"
        raise Refusal(REPLY_VALUES.passed(subject, advice_for_one))
    if count * each > REPLY_VALUES.maximum:
        subject = f"The reply would have {each:,} values for each of {count:,} samples,"
        raise Refusal(
            REPLY_VALUES.passed(subject, f"It has room for {REPLY_VALUES.maximum // each:,}. {advice}")
        )


def _batch(nested: Any, name: str, dtype: str) -> NDArray[Any]:
    values = to_array(nested, where := f"`tensors.{name}`")
    return to_integers(values, where) if dtype == "int64" else values.astype(np.float32)
