"""Running a loaded checkpoint on samples, and on raw tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.checkpoints.recipe import Recipe
from app.errors import Refusal, listing
from app.learning import runtime
from app.learning.features.arrays import to_integers
from app.learning.nested import to_array
from app.learning.preprocessing import Preprocessing
from app.learning.raw import Reader
from app.learning.samples import Samples
from engine.errors import show_shape, suggest
from engine.train import Examples, Predictor


def reader_for(recipe: Recipe) -> Reader:
    return Reader(recipe.for_rows(None), recipe.gap_rules, recipe.spellings)


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    predictor: Predictor

    def preprocessing(self, threshold: float | None) -> Preprocessing:
        return self.recipe.for_rows(threshold)

    @property
    def reader(self) -> Reader:
        return reader_for(self.recipe)

    def predict(
        self, preprocessing: Preprocessing, samples: Samples, layers: Sequence[str] = ()
    ) -> dict[str, Any]:
        run = partial(self.predictor.run, layers=tuple(layers))
        predictions, activations = runtime.predict(preprocessing, samples, run, layers)
        return {"predictions": predictions, "activations": activations or None}

    def run_tensors(self, tensors: dict[str, Any], layers: Sequence[str]) -> dict[str, Any]:
        examples = Examples(self._batches(tensors))
        results = runtime.checked(examples, self.predictor.run(examples, layers=tuple(layers)))
        outputs = {name: results[name].tolist() for name in self.predictor.network.output_shapes}
        activations = {path: results[path].tolist() for path in layers}
        return {"outputs": outputs, "warnings": [], "activations": activations or None}

    def _batches(self, tensors: dict[str, Any]) -> dict[str, NDArray[Any]]:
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


def _batch(nested: Any, name: str, dtype: str) -> NDArray[Any]:
    values = to_array(nested, where := f"`tensors.{name}`")
    return to_integers(values, where) if dtype == "int64" else values.astype(np.float32)
